// Package await has the small tools with which goroutines wait: for a time (Sleep), for work
// (Receive, Signal and Queue), for capacity (Budget), and for another goroutine to end (Start).
package await

import (
	"context"
	"sync"
	"time"
)

// Sleep waits for d and returns true, or returns false as soon as ctx ends.
func Sleep(ctx context.Context, d time.Duration) bool { return Receive(ctx, time.After(d)) }

// Receive waits for a value from a channel and returns true, or returns false as soon as ctx ends.
func Receive[T any](ctx context.Context, from <-chan T) bool {
	select {
	case <-ctx.Done():
		return false
	case <-from:
		return true
	}
}

// Start calls run on a new goroutine. The function stop ends run's context, and waits until run has returned.
func Start(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// A Signal tells the one goroutine that receives from it to look for work.
type Signal chan struct{}

// NewSignal returns a Signal with no notification pending.
func NewSignal() Signal { return make(Signal, 1) }

// Notify wakes the receiver, and never blocks. Several notifications before the receiver looks count as one.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
