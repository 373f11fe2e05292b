// Package journal is the store of one partition of a cluster: a log of commits in a
// JetStream stream, and a working copy of their outcome on this gateway's disk.
//
//	Load → Claim → Commit, Commit… → Release
//
// Every record is appended on the condition that the stream ends where its writer
// believes. That is the fence. A claim is a record too, so it is a compare-and-set on
// all that the claimant has read, and after it no write of the earlier owner can succeed.
package journal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/common/await"
)

const (
	// tryFor bounds the wait for one answer from JetStream.
	tryFor = time.Second
	// patience is how long a record is tried. It outlasts two elections of a stream's leader.
	patience = 20 * time.Second
	pause    = 50 * time.Millisecond
)

// ErrFenced says that another gateway has written to the log.
var ErrFenced = errors.New("another gateway has claimed the partition")

var errUnclaimed = errors.New("the log is not claimed")

// A Copy holds the outcome of a log. It need not survive a crash.
type Copy interface {
	queue.Store
	Clear() error
}

// A Journal implements queue.Store once it is claimed. Reads come from its Copy, which
// has nothing that the log does not.
type Journal struct {
	Copy
	node            *cluster.Node
	stream, subject string
	grown           await.Signal // wakes Compact
	size            atomic.Int64 // that of growth, for those who must not wait for an append

	mu      chanMutex // held across an append, since only one can be on its way
	tenure  context.Context
	broken  error  // why nothing can be written
	owner   string // the last record's writer, unless that has let go
	first   uint64 // the record from which on the Copy has them all
	last    uint64
	base    uint64
	partial []byte // the pieces so far of a commit that is being read, or nil
	growth  growth
}

// A chanMutex is a mutex made of a channel with room for one value. The Journal holds its
// lock while it waits for JetStream. Under testing/synctest, a goroutine that waits for a
// sync.Mutex stops the fake clock, so that wait would never time out in test/simulation.
type chanMutex chan struct{}

func (m chanMutex) Lock()   { m <- struct{}{} }
func (m chanMutex) Unlock() { <-m }

// Open returns a partition's Journal, with nothing read. The Copy must be empty.
func Open(node *cluster.Node, partition int, working Copy) *Journal {
	return &Journal{
		Copy: working, node: node, stream: node.Stream(partition), subject: node.LogSubject(partition),
		grown: await.NewSignal(), mu: make(chanMutex, 1), broken: errUnclaimed, first: 1, base: 1,
	}
}

// Owner returns the ID of the Node that had the log as far as it is read, or "" for none.
func (j *Journal) Owner() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.owner
}

// Claim takes the log, provided that it ends where Load left it; otherwise it fails
// with ErrFenced. Each claim's epoch is above all before. When ctx ends, so do all writes.
func (j *Journal) Claim(ctx context.Context) (epoch uint64, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.tenure, j.broken = ctx, nil
	if err := j.append(flagFirst|flagLast, nil); err != nil {
		return 0, err
	}
	j.owner, j.partial = j.node.ID, nil
	return j.last, nil
}

// Release lets another gateway claim the log without waiting for a lease to run out.
func (j *Journal) Release() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	err := j.append(flagFirst|flagLast|flagRelease, nil)
	j.broken = errUnclaimed
	return err
}

// CheckSpace says why the Copy or JetStream should get no new message, if so.
func (j *Journal) CheckSpace() error { return cmp.Or(j.Copy.CheckSpace(), j.node.CheckSpace()) }

// Commit returns once a majority of the log's replicas have the writes, whatever sync
// says. After a failure they may have them or not, and every later Commit fails.
func (j *Journal) Commit(writes []queue.Write, _ bool) error {
	size, freed := 0, 0
	for _, w := range writes {
		size, freed = size+len(w.Key)+len(w.Value)+8, freed+w.Frees
	}
	encoded := make([]byte, 0, size)
	var flags byte
	for _, w := range writes {
		encoded = appendWrite(encoded, w)
		flags |= flagsFor(w)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.appendCommit(flags, encoded); err != nil {
		return err
	}
	j.growth.freed += int64(freed)
	if j.growth.suspect() {
		j.grown.Notify()
	}
	j.broken = j.Copy.Commit(writes, false)
	return j.broken
}

// appendCommit gives the flags to its first record, which every reader of the commit sees.
func (j *Journal) appendCommit(flags byte, encoded []byte) error {
	flags |= flagFirst
	for ; len(encoded) > maxPiece; encoded, flags = encoded[maxPiece:], 0 {
		if err := j.append(flags, encoded[:maxPiece]); err != nil {
			return err
		}
	}
	return j.append(flags|flagLast, encoded)
}

// append adds one record. Since the condition holds for one place only, a try
// whose outcome is unknown can be repeated, and never doubles it.
func (j *Journal) append(flags byte, piece []byte) error {
	if j.broken != nil {
		return j.broken
	}
	data := record{flags, j.node.ID, j.base, piece}.append(make([]byte, 0, headerSize+len(piece)))
	for began := time.Now(); ; {
		err := j.tryAppend(data)
		switch {
		case err == nil:
			j.grow(int64(len(data) + recordCost))
			return nil
		case errors.Is(err, ErrFenced), time.Since(began) > patience, !await.Sleep(j.tenure, pause):
			j.broken = fmt.Errorf("stream %s: %w", j.stream, err)
			return j.broken
		}
	}
}

func (j *Journal) tryAppend(data []byte) error {
	ctx, cancel := context.WithTimeout(j.tenure, tryFor)
	defer cancel()
	ack, err := j.node.JetStream.Publish(ctx, j.subject, data, jetstream.WithRetryAttempts(0), jetstream.WithExpectLastSequence(j.last))
	if err == nil {
		j.last = ack.Sequence
		return nil
	}
	// Only 10071 says that the place is taken; 10164 is about writes that are still under way.
	if refusal, ok := errors.AsType[*jetstream.APIError](err); !ok || refusal.ErrorCode != jetstream.JSErrCodeStreamWrongLastSequence {
		return err
	}
	// It may be taken by an earlier try of this record.
	next := j.last + 1
	if read := j.fetch(ctx, next, 1, func(number uint64, found []byte) error {
		if number != next || !bytes.Equal(found, data) {
			return ErrFenced
		}
		j.last, err = next, nil
		return nil
	}); read != nil {
		return read
	}
	return err
}
