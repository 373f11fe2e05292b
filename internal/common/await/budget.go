package await

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// A Budget is a semaphore that limits the work that waits for a store. While the store makes
// progress, callers wait in order of arrival. Once the store has stalled, callers are refused at once.
type Budget struct {
	size         int64
	stallTimeout time.Duration
	free         *semaphore.Weighted
	releases     atomic.Uint64
	// stalledAt is one more than the number of releases at the time when a caller last
	// gave up. The store still counts as stalled while that number has not changed.
	stalledAt atomic.Uint64
}

// NewBudget returns a Budget of the given size. The store counts as stalled when nothing
// has been released for as long as stallTimeout.
func NewBudget(size int64, stallTimeout time.Duration) *Budget {
	return &Budget{size: size, stallTimeout: stallTimeout, free: semaphore.NewWeighted(size)}
}

// TryAcquire takes n from the Budget if that needs no waiting. An n larger than the whole Budget takes all of it.
func (b *Budget) TryAcquire(n int64) bool { return b.free.TryAcquire(min(n, b.size)) }

// Acquire is TryAcquire that waits if necessary. It gives up when the store has stalled, or when
// wanted returns false. It calls wanted twenty times in each stallTimeout, from another goroutine.
func (b *Budget) Acquire(n int64, wanted func() bool) bool {
	if b.TryAcquire(n) {
		return true
	}
	if b.stalledAt.Load() == b.releases.Load()+1 {
		return false
	}
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	watcher.Go(func() {
		b.watch(ctx, wanted)
		cancel()
	})
	return b.free.Acquire(ctx, min(n, b.size)) == nil
}

// watch returns when ctx ends, when wanted returns false, or when the store has stalled.
func (b *Budget) watch(ctx context.Context, wanted func() bool) {
	const polls = 20
	releases := b.releases.Load()
	for idle := 0; Sleep(ctx, b.stallTimeout/polls) && wanted(); {
		idle++
		if now := b.releases.Load(); now != releases {
			releases = now
			idle = 0
		}
		if idle == polls {
			b.stalledAt.Store(releases + 1)
			return
		}
	}
}

// Release gives back what Acquire or TryAcquire took.
func (b *Budget) Release(n int64) {
	b.releases.Add(1)
	b.free.Release(min(n, b.size))
}
