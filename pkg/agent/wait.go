package agent

import (
	"context"
	"errors"
	"fmt"
)

// checkContext returns an error if ctx has ended, so that a call does not begin. It needs no lock.
func (a *Agent) checkContext(ctx context.Context) error {
	err := ctx.Err()
	switch {
	case err == nil:
		return nil
	case a.ctx.Err() != nil: // the Agent's end also ends a handler's context, and is the better explanation
		return context.Cause(a.ctx)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w before the call began, so nothing was done: %w", ErrTimeout, err)
	}
	return fmt.Errorf("the context had ended before the call began, so nothing was done: %w", err)
}

// await waits until ready returns true, ctx ends or the Agent ends. The caller holds a.mu, which
// is released during the wait and held whenever ready is called. An error quotes waitingFor.
func (a *Agent) await(ctx context.Context, waitingFor string, ready func() bool) error {
	return a.awaitSignal(ctx, &a.changed, waitingFor, ready)
}

// awaitSignal is like await, for a condition that can change only when s is broadcast.
func (a *Agent) awaitSignal(ctx context.Context, s *signal, waitingFor string, ready func() bool) error {
	for {
		switch {
		case a.ctx.Err() != nil:
			return context.Cause(a.ctx)
		case ready():
			return nil
		case ctx.Err() != nil && a.conn == nil && a.connErr != nil:
			return interrupted(ctx, "a gateway: "+a.connErr.Error())
		case ctx.Err() != nil:
			return interrupted(ctx, waitingFor)
		}
		changed := s.next()
		a.mu.Unlock()
		reclaimSlot := releaseSlot(ctx)
		select {
		case <-changed:
		case <-ctx.Done():
		case <-a.ctx.Done():
		}
		reclaimSlot()
		a.mu.Lock()
	}
}

// wake makes the callers of await check their conditions again. The caller holds a.mu.
func (a *Agent) wake() { a.changed.broadcast() }

// A signal is a condition variable that can be used in a select. Agent.mu guards it.
type signal struct {
	raised chan struct{} // nil while nobody waits
}

// next returns a channel that the next broadcast closes.
func (s *signal) next() <-chan struct{} {
	if s.raised == nil {
		s.raised = make(chan struct{})
	}
	return s.raised
}

func (s *signal) broadcast() {
	if s.raised != nil {
		close(s.raised)
		s.raised = nil
	}
}
