// Package await has the ways in which goroutines wait: for a time, for work, and for room.
package await

import (
	"context"
	"time"
)

// Sleep reports whether ctx has outlasted d.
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

// NewSignal returns one that has not rung.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never waits. Rings that come before the goroutine has looked count as one.
func (b Signal) Notify() {
	select {
	case b <- struct{}{}:
	default:
	}
}
