package await

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// A Budget limits the work that waits for a store. While the store makes progress, a
// caller waits for its turn. Once the store has stalled, callers are refused at once.
type Budget struct {
	size     int64
	patience time.Duration
	free     *semaphore.Weighted
	releases atomic.Uint64
	// stalledAt is one more than the number of releases at the time when a caller last
	// gave up. The store still counts as stalled while that number has not changed.
	stalledAt atomic.Uint64
}

// NewBudget returns a Budget of the given size. The store counts as stalled when nothing
// has been released for as long as patience.
func NewBudget(size int64, patience time.Duration) *Budget {
	return &Budget{size: size, patience: patience, free: semaphore.NewWeighted(size)}
}

// Acquire takes n from the Budget, and reports whether it could. An n larger than the
// whole Budget takes all of it.
func (b *Budget) Acquire(n int64) bool {
	n = min(n, b.size)
	if b.free.TryAcquire(n) {
		return true
	}
	for {
		releases := b.releases.Load()
		if b.stalledAt.Load() == releases+1 {
			return false
		}
		ctx, cancel := context.WithTimeout(context.Background(), b.patience)
		err := b.free.Acquire(ctx, n)
		cancel()
		if err == nil {
			return true
		}
		b.stalledAt.Store(releases + 1)
	}
}

// Release gives back what Acquire took.
func (b *Budget) Release(n int64) {
	b.releases.Add(1)
	b.free.Release(min(n, b.size))
}
