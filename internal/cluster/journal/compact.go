package journal

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/await"
)

const (
	// slack is how much obsolete data a log may hold beyond twice the size of its live data.
	slack = 4 << 20
	// recordCost is the overhead of storing and reading a record, in bytes.
	recordCost = 256
	// minSlice is the least that a rewrite appends between two commits.
	minSlice = 256 << 10
)

// Size returns about how many bytes the log takes on each replica.
func (j *Journal) Size() int64 { return j.size.Load() }

// mayBeBloated reports whether the log may have outgrown its live data. The caller holds the lock.
func (j *Journal) mayBeBloated() bool {
	size := j.Size()
	return size > j.limit+slack || size > slack && j.freed > size/4
}

// Compact holds the log's size in proportion to its live data, until ctx ends or a write fails.
//
// When over half of the log is obsolete, Compact appends the live data again, in slices between
// the commits, and then purges all earlier records. A write has the same effect whatever precedes
// it, so this needs no snapshot and no pause, and can be abandoned at any point.
func (j *Journal) Compact(ctx context.Context) error {
	j.grown.Notify() // The previous owner may have left a long log.
	for await.Receive(ctx, j.grown) {
		worth, err := j.measure(ctx)
		if err == nil && worth {
			err = j.rewrite(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// measure adds up the live data if the log may have outgrown it, and reports whether a rewrite is worthwhile.
func (j *Journal) measure(ctx context.Context) (worth bool, err error) {
	j.mu.Lock()
	size, freed := j.Size(), j.freed
	due := j.mayBeBloated()
	j.mu.Unlock()
	if !due {
		return false, nil
	}
	var live int64
	err = j.Scan(nil, nil, func(key, value []byte) bool {
		live += int64(len(key) + len(value) + 4)
		return ctx.Err() == nil
	})
	j.mu.Lock()
	defer j.mu.Unlock()
	j.freed -= freed
	j.limit = max(2*live, size+size/4)
	worth = size > 2*live+slack/2
	if worth {
		j.limit = 2 * live
	}
	return worth, err
}

func (j *Journal) rewrite(ctx context.Context) error {
	j.mu.Lock()
	base := j.last + 1
	history := j.Size()
	j.mu.Unlock()
	for at := (progress{key: []byte{}, size: history}); at.key != nil; {
		if err := j.rewriteSlice(&at); err != nil || ctx.Err() != nil {
			return err
		}
	}
	j.mu.Lock()
	j.base = base
	j.size.Add(-history)
	err := j.appendCommit(0, nil) // Readers must learn of the new base before the old records go.
	j.mu.Unlock()
	if err != nil {
		return err
	}
	// The purge needs no fence, because what it removes is obsolete for any later owner too.
	for {
		stream, err := j.lookUp(ctx)
		if err == nil {
			err = stream.Purge(ctx, jetstream.WithPurgeSequence(base))
		}
		if err == nil || !await.Sleep(ctx, time.Second) {
			return nil
		}
	}
}

// progress is how far a rewrite has come.
type progress struct {
	key  []byte // the next key to rewrite, or nil at the end
	size int64  // of the log after the last slice
}

// rewriteSlice appends the next slice of live data. A slice is larger than all that was committed
// since the previous one. Otherwise new keys could stay ahead of the rewrite for ever.
func (j *Journal) rewriteSlice(at *progress) error {
	j.mu.Lock() // No commit may come between reading a value and appending it.
	defer j.mu.Unlock()
	from := at.key
	limit := minSlice + 2*int(j.Size()-at.size)
	encoded := make([]byte, 0, minSlice+minSlice/4)
	var flags byte
	at.key = nil
	err := j.Scan(nil, from, func(key, value []byte) bool {
		if len(encoded) >= limit {
			at.key = slices.Clone(key)
			return false
		}
		w := queue.Write{Key: key, Value: value}
		encoded = appendWrite(encoded, w)
		flags |= flagsFor(w)
		return true
	})
	if err == nil {
		err = j.appendCommit(flags, encoded)
	}
	at.size = j.Size()
	return err
}
