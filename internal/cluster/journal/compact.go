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
	// slack is how much history a log may hold beyond twice its state.
	slack = 4 << 20
	// recordCost is what a record costs to store and to read, beyond its bytes.
	recordCost = 256
	// slice is how much is rewritten between two commits, at the least.
	slice = 256 << 10
)

// growth decides when it is worth measuring how much of the log is history.
type growth struct {
	size  int64 // of the log
	freed int64 // by the commits since it was last measured
	limit int64 // the size at which to measure again, less the slack
}

func (g *growth) suspect() bool {
	return g.size > g.limit+slack || g.size > slack && g.freed > g.size/4
}

// Size returns about how many bytes the log takes on each replica.
func (j *Journal) Size() int64 { return j.size.Load() }

func (j *Journal) grow(bytes int64) {
	j.growth.size += bytes
	j.size.Store(j.growth.size)
}

// Compact keeps the log in proportion to the state, until ctx ends or a write fails.
//
// When over half is history, it appends the state again, slice by slice among the
// commits, and then purges all that came before. A write means the same whatever
// precedes it, so that needs no snapshot and no pause, and can be given up anywhere.
func (j *Journal) Compact(ctx context.Context) error {
	for j.grown.Notify(); ; { // the owner before may have left a long log
		select {
		case <-ctx.Done():
			return nil
		case <-j.grown:
		}
		worth, err := j.measure(ctx)
		if err == nil && worth {
			err = j.rewrite(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (j *Journal) measure(ctx context.Context) (worth bool, err error) {
	j.mu.Lock()
	before := j.growth
	j.mu.Unlock()
	if !before.suspect() {
		return false, nil
	}
	var state int64
	err = j.Scan(nil, nil, func(key, value []byte) bool {
		state += int64(len(key) + len(value) + 4)
		return ctx.Err() == nil
	})
	j.mu.Lock()
	defer j.mu.Unlock()
	j.growth.freed -= before.freed
	j.growth.limit = max(2*state, before.size+before.size/4)
	worth = before.size > 2*state+slack/2
	if worth {
		j.growth.limit = 2 * state
	}
	return worth, err
}

func (j *Journal) rewrite(ctx context.Context) error {
	j.mu.Lock()
	base, history := j.last+1, j.growth.size
	j.mu.Unlock()
	for at := (progress{[]byte{}, history}); at.key != nil; {
		if err := j.rewriteSlice(&at); err != nil || ctx.Err() != nil {
			return err
		}
	}
	j.mu.Lock()
	j.base = base
	j.grow(-history)
	err := j.appendCommit(0, nil) // readers must hear of the new base before the old one goes
	j.mu.Unlock()
	if err != nil {
		return err
	}
	// This needs no fence: what it removes is history for any later owner too.
	for {
		if j.purge(ctx, base) == nil || !await.Sleep(ctx, time.Second) {
			return nil
		}
	}
}

// progress is how far a rewrite has come.
type progress struct {
	key  []byte // to go on from, or nil at the end
	size int64  // of the log after the last slice
}

// rewriteSlice takes more than has been committed since the last, or new keys could keep ahead of it for ever.
func (j *Journal) rewriteSlice(at *progress) error {
	j.mu.Lock() // no commit may come between reading a value and appending it
	defer j.mu.Unlock()
	from, limit := at.key, slice+2*int(j.growth.size-at.size)
	encoded := make([]byte, 0, slice+slice/4)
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
	at.size = j.growth.size
	return err
}

func (j *Journal) purge(ctx context.Context, base uint64) error {
	stream, err := j.lookUp(ctx)
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSequence(base))
}
