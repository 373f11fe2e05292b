package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet/history"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// positionWait is how long positions are collected. Fewer and larger commits make history cheap.
	positionWait = time.Second
	// auditPause is the least time between two rounds that audit records cause. The first record does not wait.
	auditPause = 100 * time.Millisecond
	// lastRoundTimeout is how long a gateway that is stopping waits for its records to be stored.
	lastRoundTimeout = 2 * time.Second
	// maxAppendBytes keeps a call within a frame.
	maxAppendBytes = 192 << 10
	// chunkOverhead is about what a chunk takes in a call, beside its name and its records.
	chunkOverhead = 40
)

// A Recorder takes the records that arise on one gateway to the partitions of their names, in rounds.
// Adding a record never blocks. One that cannot be stored is counted and logged.
type Recorder struct {
	host      *Host
	directory *Directory
	buffer    history.Buffer
	audited   await.Signal
	added     await.Signal
	awaited   await.Signal

	mu      sync.Mutex
	waiting []func() // Each is called after the next round.
}

// NewRecorder returns a Recorder that is ready to Run.
func (h *Host) NewRecorder(directory *Directory) *Recorder {
	return &Recorder{host: h, directory: directory, audited: await.NewSignal(), added: await.NewSignal(), awaited: await.NewSignal()}
}

// AuditRecord returns the record that a token name has done something to a terminal, a queue or a topic.
func AuditRecord(now time.Time, actor, action, subject, detail string) *wire.HistoryRecord {
	return &wire.HistoryRecord{Kind: wire.HistoryKind_HISTORY_KIND_AUDIT, Time: now.UnixMilli(), Name: subject, Actor: actor, Type: action, Detail: detail}
}

// Audit adds an AuditRecord to its subject's history, and to the whole audit trail.
func (r *Recorder) Audit(actor, action, subject, detail string) {
	r.host.add(&r.buffer, subject, AuditRecord(time.Now(), actor, action, subject, detail))
	r.AuditTrail(actor, action, subject, detail)
}

// AuditTrail is Audit for a record that is for the whole audit trail alone.
func (r *Recorder) AuditTrail(actor, action, subject, detail string) {
	if r.host.add(&r.buffer, name.AuditTrail, AuditRecord(time.Now(), actor, action, subject, detail)) {
		r.audited.Notify()
	}
}

// Add takes a record that can wait for a second.
func (r *Recorder) Add(record *wire.HistoryRecord) {
	if r.host.add(&r.buffer, record.Name, record) {
		r.added.Notify()
	}
}

// AfterStored calls done once the records that were added before have been stored or dropped, or
// else when the limit has passed. All who wait at one time share a round. done must not block.
func (r *Recorder) AfterStored(limit time.Duration, done func()) {
	timeout := time.AfterFunc(limit, done)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = append(r.waiting, func() {
		if timeout.Stop() {
			done()
		}
	})
	r.awaited.Notify()
}

// Run stores the records until ctx ends, and then those that are left.
func (r *Recorder) Run(ctx context.Context) error {
	storing, stopStoring := context.WithCancel(context.Background())
	defer stopStoring()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastRoundTimeout, stopStoring) })()
	directory := r.directory.Within(storing)

	var positionsDue, paused <-chan time.Time
	added, audited := r.added, r.audited
	for {
		select {
		case <-added:
			added = nil
			positionsDue = time.After(positionWait)
			continue
		case <-positionsDue:
			added = r.added
		case <-audited:
			audited = nil
			paused = time.After(auditPause)
		case <-paused:
			audited = r.audited
			continue
		case <-r.awaited:
		case <-ctx.Done():
			r.store(directory)
			return nil
		}
		r.store(directory)
	}
}

// store is one round. It asks all partitions at once, so that one without an owner delays the others only once.
func (r *Recorder) store(directory *Directory) {
	r.mu.Lock()
	waiting := r.waiting
	r.waiting = nil
	r.mu.Unlock()

	byPartition := make(map[int][]*registrypb.HistoryChunk)
	for _, chunk := range r.buffer.Take() {
		partition := directory.router.PartitionOf(chunk.Name)
		byPartition[partition] = append(byPartition[partition], chunk)
	}
	var storing sync.WaitGroup
	for partition, chunks := range byPartition {
		storing.Go(func() {
			if left := appendChunks(directory, partition, chunks); len(left) > 0 {
				r.host.countDropped(causeUnavailable, countRecords(left))
			}
		})
	}
	storing.Wait()
	for _, done := range waiting {
		done()
	}
}

// appendChunks stores chunks in a partition, and returns those that it has given up on.
func appendChunks(directory *Directory, partition int, chunks []*registrypb.HistoryChunk) []*registrypb.HistoryChunk {
	for len(chunks) > 0 {
		n, size := 0, 0
		for n < len(chunks) && (n == 0 || size+len(chunks[n].Records) < maxAppendBytes) {
			size += len(chunks[n].Name) + len(chunks[n].Records) + chunkOverhead
			n++
		}
		call := &registrypb.RegistryCall{Verb: &registrypb.RegistryCall_Append{Append: &registrypb.HistoryChunks{Chunks: chunks[:n]}}}
		if _, failure := directory.askPartition(partition, call); failure != nil {
			break
		}
		chunks = chunks[n:]
	}
	return chunks
}
