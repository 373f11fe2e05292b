package agent

import "context"

// A Receipt is the gateway's future answer to [Agent.Send]. It resolves when the gateway has stored
// the message or has refused it.
type Receipt struct {
	id   string
	done chan struct{}
	err  error
}

// ID returns the message's id, which its consumer sees as Message.ID.
func (r *Receipt) ID() string { return r.id }

// Done returns a channel that is closed once the receipt has resolved. Wait then returns at once.
func (r *Receipt) Done() <-chan struct{} { return r.done }

// Wait returns nil once the message is stored, or the reason that it was refused. If ctx ends first,
// Wait returns an error, but the Agent keeps trying. After [ErrTimeout] the message may or may not be stored.
func (r *Receipt) Wait(ctx context.Context) error {
	if r.resolved() {
		return r.err
	}
	defer releaseSlot(ctx)()
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return interrupted(ctx, "the gateway's receipt; the outcome is unknown")
	}
}

func (r *Receipt) resolved() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// noopReceipt is the receipt of an operation that had nothing to send.
var noopReceipt = resolved(nil)

// resolved returns a Receipt that has already resolved with err.
func resolved(err error) *Receipt {
	r := &Receipt{done: make(chan struct{}), err: err}
	close(r.done)
	return r
}
