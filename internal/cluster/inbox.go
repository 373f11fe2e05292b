package cluster

import (
	"context"

	"github.com/mooring/mooring/internal/common/await"
)

// ServeInbox runs the functions in an Inbox until ctx ends, including those that are waiting then.
// A trunk's handler must never wait for JetStream, so it passes such work to an Inbox.
func ServeInbox(ctx context.Context, inbox *await.Inbox) {
	defer inbox.Close()
	for ctx.Err() == nil && await.Receive(ctx, inbox.Ready) {
		RunWaiting(inbox)
	}
	RunWaiting(inbox)
}

// RunWaiting runs the functions that are in an Inbox now. If more arrive meanwhile, it rings
// Ready again and returns, so that the caller can attend to its other work in between.
func RunWaiting(inbox *await.Inbox) {
	for range inbox.Len() {
		inbox.Take()()
	}
	if inbox.Len() > 0 {
		inbox.Ready.Notify()
	}
}
