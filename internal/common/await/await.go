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

// A Bell tells the one goroutine that receives from it to look for work.
type Bell chan struct{}

// NewBell returns one that has not rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never waits. Rings that come before the goroutine has looked count as one.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
