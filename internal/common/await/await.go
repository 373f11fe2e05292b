// Package await has the small tools with which goroutines wait: for a time (Sleep), for
// work (Signal and Queue), and for capacity (Budget).
package await

import (
	"context"
	"time"
)

// Sleep waits for d and returns true, or returns false as soon as ctx ends.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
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
