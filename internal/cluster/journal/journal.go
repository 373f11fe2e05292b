// Package journal stores one partition of a cluster. The durable part is a log of commits in
// a JetStream stream. Reads are served from a working copy of the resulting keys and values,
// on this gateway's disk. A Journal is used in this order:
//
//	Load → Claim → Commit, Commit… → Release
//
// Each record is appended on the condition that the stream still ends where its writer last
// saw it end. That condition fences out former owners. A claim is a record too, so it succeeds
// only if the claimant has read the whole log, and no write of the earlier owner can follow it.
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
	// requestTimeout limits the wait for one answer from JetStream.
	requestTimeout = time.Second
	// appendTimeout is how long an append is retried. It outlasts two elections of a stream's leader.
	appendTimeout = 20 * time.Second
	retryDelay    = 50 * time.Millisecond
)

// ErrFenced says that another gateway has written to the log.
var ErrFenced = errors.New("another gateway has claimed the partition")

var errUnclaimed = errors.New("the log is not claimed")

// A Copy is the working copy: the keys and values that result from a log. It need not survive a crash.
type Copy interface {
	queue.Store
	Clear() error
}

// A Journal implements queue.Store once it is claimed. Reads come from its Copy, which
// never holds a write that the log lacks.
type Journal struct {
	Copy
	node            *cluster.Node
	stream, subject string
	grown           await.Signal // wakes Compact
	size            atomic.Int64 // of the log; changed under mu, and atomic for readers that must not wait for an append

	mu       chanMutex       // held during an append, because only one may be in flight
	writing  context.Context // given to Claim; appends stop when it ends
	writeErr error           // why nothing can be written, or nil
	owner    string          // the writer of the last record, or "" if that record is a release
	first    uint64          // the Copy reflects the records from first to last
	last     uint64
	base     uint64 // the first record that is still needed
	partial  []byte // the fragments so far of the commit that is being read, or nil

	// With size, these decide when it is worth measuring how much of the log is obsolete.
	freed int64 // by the commits since the last measurement
	limit int64 // the size at which to measure again, less the slack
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
		grown: await.NewSignal(), mu: make(chanMutex, 1), writeErr: errUnclaimed, first: 1, base: 1,
	}
}

// Owner returns the ID of the Node that owned the log at the last record read, or "" if none did.
func (j *Journal) Owner() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.owner
}

// Claim takes ownership of the log, provided that Load has read all of it. Otherwise it fails with
// ErrFenced. Each claim has a higher epoch than all earlier ones. When ctx ends, all writes fail.
func (j *Journal) Claim(ctx context.Context) (epoch uint64, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.writing = ctx
	j.writeErr = nil
	if err := j.append(flagFirst|flagLast, nil); err != nil {
		return 0, err
	}
	j.owner = j.node.ID
	j.partial = nil
	return j.last, nil
}

// Release lets another gateway claim the log without waiting for a lease to run out.
func (j *Journal) Release() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	err := j.append(flagFirst|flagLast|flagRelease, nil)
	j.writeErr = errUnclaimed
	return err
}

// CheckSpace returns an error if the Copy or JetStream is too full for new messages.
func (j *Journal) CheckSpace() error { return cmp.Or(j.Copy.CheckSpace(), j.node.CheckSpace()) }

// Commit returns once a majority of the log's replicas have the writes, even if no sync is asked
// for. After a failure the writes may or may not be in the log, and every later Commit fails.
func (j *Journal) Commit(writes []queue.Write, _ bool) error {
	size, freed := 0, 0
	for _, w := range writes {
		size += len(w.Key) + len(w.Value) + 8 // The 8 bytes are for the lengths and the tag.
		freed += w.Frees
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
	j.freed += int64(freed)
	if j.mayBeBloated() {
		j.grown.Notify()
	}
	j.writeErr = j.Copy.Commit(writes, false)
	return j.writeErr
}

// appendCommit splits a commit into records. The flags go on the first one, which every reader of the commit sees.
func (j *Journal) appendCommit(flags byte, encoded []byte) error {
	flags |= flagFirst
	for ; len(encoded) > maxFragment; encoded = encoded[maxFragment:] {
		if err := j.append(flags, encoded[:maxFragment]); err != nil {
			return err
		}
		flags = 0
	}
	return j.append(flags|flagLast, encoded)
}

// append adds one record. The condition on the append holds for only one position in the
// log, so an attempt whose outcome is unknown can be repeated without duplicating the record.
func (j *Journal) append(flags byte, fragment []byte) error {
	if j.writeErr != nil {
		return j.writeErr
	}
	r := record{flags: flags, writer: j.node.ID, base: j.base, fragment: fragment}
	data := r.append(make([]byte, 0, headerSize+len(fragment)))
	for began := time.Now(); ; {
		err := j.tryAppend(data)
		switch {
		case err == nil:
			j.size.Add(int64(len(data) + recordCost))
			return nil
		case errors.Is(err, ErrFenced), time.Since(began) > appendTimeout, !await.Sleep(j.writing, retryDelay):
			j.writeErr = fmt.Errorf("stream %s: %w", j.stream, err)
			return j.writeErr
		}
	}
}

func (j *Journal) tryAppend(data []byte) error {
	ctx, cancel := context.WithTimeout(j.writing, requestTimeout)
	defer cancel()
	ack, err := j.node.JetStream.Publish(ctx, j.subject, data, jetstream.WithRetryAttempts(0), jetstream.WithExpectLastSequence(j.last))
	if err == nil {
		j.last = ack.Sequence
		return nil
	}
	// Only this code (10071) says that the position is taken. The similar 10164 means that other writes are still in progress.
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	if !ok || refusal.ErrorCode != jetstream.JSErrCodeStreamWrongLastSequence {
		return err
	}
	// An earlier attempt to append this same record may be what took the position.
	next := j.last + 1
	lookup := batch{from: next, count: 1, bytes: maxAnswer}
	readErr := j.fetch(ctx, j.node.LookupBudget, lookup, func(number uint64, found []byte) error {
		if number != next || !bytes.Equal(found, data) {
			return ErrFenced
		}
		j.last = next
		return nil
	})
	if readErr != nil || j.last == next {
		return readErr
	}
	return err
}
