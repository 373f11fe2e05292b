package store

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"
)

const (
	reclaimEvery = 2 * time.Second
	reclaimLeast = 4 << 20
)

// waste is what has been freed since space was last reclaimed, and between which keys.
type waste struct {
	mu          sync.Mutex
	first, last []byte
	bytes       int64
}

func (w *waste) add(key []byte, size int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.bytes == 0 || bytes.Compare(key, w.first) < 0 {
		w.first = key
	}
	if w.bytes == 0 || bytes.Compare(key, w.last) > 0 {
		w.last = key
	}
	w.bytes += int64(size)
}

// reclaim gives the space of consumed messages back. Pebble does that by itself
// only while new writes push it along.
func (s *Store) reclaim(ctx context.Context) {
	tick := time.NewTicker(reclaimEvery)
	defer tick.Stop()
	var start, end []byte
	var err error
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		if end == nil || !isShortage(err) { // after a shortage, the same range is tried again
			start, end, err = s.wasted()
		}
		if end != nil {
			err = s.db.Compact(ctx, start, end, false)
		}
		if err != nil && !isShortage(err) && ctx.Err() == nil {
			s.options.Logger.Warn("the store could not reclaim space", "cause", err)
		}
	}
}

// wasted takes the range that is worth compacting now, if any. Waiting until a quarter
// is waste keeps the cost in proportion to what was freed. A message that is consumed
// at once never reaches a table, so what was freed counts only as far as tables hold it.
func (s *Store) wasted() (start, end []byte, err error) {
	w, least := &s.waste, max(reclaimLeast, s.db.Metrics().Total().TablesSize/4)
	w.mu.Lock()
	start, end, freed := w.first, append(slices.Clip(w.last), 0), w.bytes
	w.mu.Unlock()
	if freed < least {
		return nil, nil, nil
	}
	if held, err := s.db.EstimateDiskUsage(start, end); err != nil || held < reclaimLeast {
		return nil, nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bytes = 0
	return w.first, append(slices.Clip(w.last), 0), nil
}
