package store

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/common/await"
)

const (
	reclaimInterval = 2 * time.Second
	minReclaimBytes = 4 << 20
	// The store counts as draining if consumers, at their present pace, would empty it within this many intervals.
	drainIntervals = 16
)

// garbage is how many bytes have been freed since space was last reclaimed, and the range of their keys.
type garbage struct {
	mu          sync.Mutex
	first, last []byte
	bytes       int64
	recent      int64 // bytes freed since the last call of takeGarbageRange
}

func (g *garbage) add(key []byte, size int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.bytes == 0 || bytes.Compare(key, g.first) < 0 {
		g.first = key
	}
	if g.bytes == 0 || bytes.Compare(key, g.last) > 0 {
		g.last = key
	}
	g.bytes += int64(size)
	g.recent += int64(size)
}

// keyRange returns the range with an exclusive end. The caller holds the lock.
func (g *garbage) keyRange() (start, end []byte) { return g.first, append(slices.Clip(g.last), 0) }

// reclaim gives the space of consumed messages back. By itself Pebble compacts
// only in response to new writes.
func (s *Store) reclaim(ctx context.Context) {
	ticks := time.Tick(reclaimInterval)
	var start, end []byte
	var err error
	for await.Receive(ctx, ticks) {
		if end == nil || !isShortage(err) { // After a shortage, the same range is tried again.
			start, end, err = s.takeGarbageRange()
		}
		if end != nil {
			err = s.db.Compact(ctx, start, end, false)
		}
		if err != nil && !isShortage(err) && ctx.Err() == nil {
			s.options.Logger.Warn("the store could not reclaim space", "cause", err)
		}
	}
}

// takeGarbageRange returns the range of keys that is worth compacting now, if any, and resets the count.
// Waiting until a quarter of the tables is garbage keeps the cost in proportion to what was freed.
// A message that is consumed at once never reaches a table, so garbage counts only as far as tables hold it.
func (s *Store) takeGarbageRange() (start, end []byte, err error) {
	g := &s.garbage
	tables := s.db.Metrics().Total().TablesSize
	g.mu.Lock()
	start, end = g.keyRange()
	freed := g.bytes
	draining := g.recent > tables/drainIntervals
	g.recent = 0
	g.mu.Unlock()
	if freed < max(minReclaimBytes, tables/4) {
		return nil, nil, nil
	}
	// During a drain, a compaction would mostly copy messages that are about to go, and delay the commits.
	// So the compaction waits, provided that the disk has space for the store to double.
	if space := s.Space(); draining && space.Free-space.Reserve > tables {
		return nil, nil, nil
	}
	inTables, err := s.db.EstimateDiskUsage(start, end)
	if err != nil || inTables < minReclaimBytes {
		return nil, nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.bytes = 0
	start, end = g.keyRange() // It may have grown meanwhile.
	return start, end, nil
}
