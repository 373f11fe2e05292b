package agent

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// closeTimeout is how long Close waits for handlers, and for the gateway to read the last frames.
const closeTimeout = 2 * time.Second

// Drain ends the Agent gracefully. It stops taking new messages, lets running handlers finish,
// waits until the gateway has everything that was sent, and then calls Close. If ctx ends first,
// it closes the Agent at that point and returns an error. A handler must not call Drain.
func (a *Agent) Drain(ctx context.Context) error {
	defer a.Close()
	a.mu.Lock()
	defer a.mu.Unlock()
	subs := a.stopDeliveries()
	// Close idle subscriptions first, so that their prefetched messages are handed back without
	// waiting for another subscription's handlers.
	slices.SortFunc(subs, func(x, y *Subscription) int { return x.handling - y.handling })
	for _, s := range append(subs, a.inbox) { // the inbox goes last, since running handlers may still be called back
		if err := s.close(ctx); err != nil {
			return err
		}
	}
	if err := a.await(ctx, "the gateway's receipts", func() bool { return len(a.calls.open) == 0 && a.outbox.empty() }); err != nil {
		return err
	}
	return a.closeConnection(ctx)
}

// Close ends the Agent now. It cancels the handlers' context and waits for them to return, so a
// handler must not call it. Persistent messages that were not acknowledged will be delivered
// again. Receipts that are still open resolve with [ErrClosed].
func (a *Agent) Close() {
	a.mu.Lock()
	subs := a.stopDeliveries()
	a.stopHandlers()
	a.pool.resume() // after a failed Connect; with their context ended, the tasks call no handler
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	// Errors are ignored from here on. A gateway that is not told of the end merely waits until its
	// grace period is over.
	_ = a.await(ctx, "handlers", func() bool {
		return !slices.ContainsFunc(subs, func(s *Subscription) bool { return s.handling > 0 })
	})
	for _, s := range subs {
		s.cancel()
	}
	_ = a.closeConnection(ctx)
	a.mu.Unlock()
	a.stop(ErrClosed)
	<-a.done
}

// stopDeliveries stops every subscription but the inbox, and returns them. The caller holds a.mu.
func (a *Agent) stopDeliveries() []*Subscription {
	subs := slices.Collect(maps.Values(a.subs))
	for _, s := range subs {
		s.stopDeliveries()
	}
	return subs
}

// closeConnection sends a Close frame and waits for the gateway to close the connection, which
// shows that it has read everything. The caller holds a.mu.
func (a *Agent) closeConnection(ctx context.Context) error {
	a.mu.Unlock()
	a.peers.close() // first, while the connection can still relay that to the peers
	a.mu.Lock()
	a.closing = true
	if conn := a.conn; conn != nil {
		conn.send(wire.KindClose, &wire.Close{})
		conn.out.Close()
	}
	return a.await(ctx, "the gateway to take the last messages", func() bool { return a.conn == nil })
}
