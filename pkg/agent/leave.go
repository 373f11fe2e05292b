package agent

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// farewell is how long Close waits for the gateway to take the last frames.
const farewell = 2 * time.Second

// Drain ends the Agent in good order, unless ctx ends first: it takes no new
// messages, lets handlers finish, and waits until the gateway has all that was
// sent. Then it closes. A handler must not call it.
func (a *Agent) Drain(ctx context.Context) error {
	defer a.Close()
	a.mu.Lock()
	defer a.mu.Unlock()
	subs := a.stopTaking()
	// The idle ones first, so that what they have prefetched waits for no other's handler.
	slices.SortFunc(subs, func(x, y *Subscription) int { return x.handling - y.handling })
	for _, s := range append(subs, a.inbox) { // the inbox last: the others' handlers may be called back
		if err := s.close(ctx); err != nil {
			return err
		}
	}
	if err := a.await(ctx, "the gateway's receipts", func() bool { return len(a.calls.open) == 0 }); err != nil {
		return err
	}
	return a.sayBye(ctx)
}

// Close ends the Agent now. It cancels the handlers' context and waits for them,
// so a handler must not call it. Kept messages that were not acknowledged will be
// delivered again; receipts that are still open resolve with ErrClosed.
func (a *Agent) Close() {
	a.mu.Lock()
	subs := a.stopTaking()
	a.stopHandlers()
	a.pool.resume() // after a failed Connect; with their context ended, the tasks call no handler
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	// The farewell is a courtesy: without it the gateway merely waits out its grace.
	_ = a.await(ctx, "handlers", func() bool {
		return !slices.ContainsFunc(subs, func(s *Subscription) bool { return s.handling > 0 })
	})
	for _, s := range subs {
		s.cancel()
	}
	_ = a.sayBye(ctx)
	a.mu.Unlock()
	a.stop(ErrClosed)
	<-a.done
}

func (a *Agent) stopTaking() []*Subscription {
	subs := slices.Collect(maps.Values(a.subs))
	for _, s := range subs {
		s.stopTaking()
	}
	return subs
}

// sayBye waits for the gateway to close the link, which shows that it has read everything.
func (a *Agent) sayBye(ctx context.Context) error {
	a.mu.Unlock()
	a.peers.close() // while the link can still tell them
	a.mu.Lock()
	a.leaving = true
	if l := a.link; l != nil {
		l.send(wire.KindClose, &wire.Close{})
		l.out.Close()
	}
	return a.await(ctx, "the gateway to take the last messages", func() bool { return a.link == nil })
}
