package fleet

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxAppendBytes keeps a call within a frame.
	maxAppendBytes = 192 << 10
	// chunkOverhead is about what a chunk takes in a call, beside its name and its records.
	chunkOverhead = 40
	// maxUnsentBytes limits what waits for one partition.
	maxUnsentBytes = 16 << 20
	// appendRetry is the wait after a partition has failed.
	appendRetry = time.Second
)

// An appender takes a Recorder's rounds to their partitions. Each partition has its own
// queue, so that one without an owner delays no other. It is safe for concurrent use.
type appender struct {
	host      *Host
	directory *Directory
	lifetime  context.Context
	senders   sync.WaitGroup

	mu     sync.Mutex
	queues map[int]*appendQueue // A partition has one for as long as its sender runs.
}

// An appendQueue is what waits for one partition.
type appendQueue struct {
	chunks   []*registrypb.HistoryChunk
	trackers map[string]*registrypb.TrackerUpdate // A tracker's latest update replaces the earlier ones.
	bytes    int
	waiting  []func()
}

func newAppender(lifetime context.Context, host *Host, directory *Directory) *appender {
	return &appender{host: host, directory: directory.Within(lifetime), lifetime: lifetime, queues: make(map[int]*appendQueue)}
}

// add queues a round. It calls each waiter once what it waits for has been stored or dropped.
func (a *appender) add(chunks []*registrypb.HistoryChunk, trackers []*registrypb.TrackerUpdate, waiters []waiter) {
	a.mu.Lock()
	for _, chunk := range chunks {
		a.addChunk(a.queueOf(chunk.Name), chunk)
	}
	for _, update := range trackers {
		a.addTracker(a.queueOf(update.Name), update)
	}
	var ready []func()
	for _, w := range waiters {
		if !a.await(w) {
			ready = append(ready, w.done)
		}
	}
	a.mu.Unlock()
	for _, done := range ready {
		done()
	}
}

// await has the waiter called after the queues that it waits for. It reports false if there are none.
func (a *appender) await(w waiter) bool {
	remaining := 0
	countDown := func() {
		a.mu.Lock()
		remaining--
		last := remaining == 0
		a.mu.Unlock()
		if last {
			w.done()
		}
	}
	for partition, q := range a.queues {
		if w.name == "" || partition == a.directory.router.PartitionOf(w.name) {
			remaining++
			q.waiting = append(q.waiting, countDown)
		}
	}
	return remaining > 0
}

func (a *appender) queueOf(name string) *appendQueue {
	partition := a.directory.router.PartitionOf(name)
	q := a.queues[partition]
	if q == nil {
		q = &appendQueue{trackers: make(map[string]*registrypb.TrackerUpdate)}
		a.queues[partition] = q
		a.senders.Go(func() { a.send(partition, q) })
	}
	return q
}

func (a *appender) addChunk(q *appendQueue, chunk *registrypb.HistoryChunk) {
	limit := maxUnsentBytes
	if chunk.Kind == wire.HistoryKind_HISTORY_KIND_POSITION { // They must not crowd out the rest.
		limit /= 2
	}
	if q.bytes > limit {
		a.host.countDropped(causeOverflow, chunk.Count)
		return
	}
	q.chunks = append(q.chunks, chunk)
	q.bytes += chunkSize(chunk)
}

func (a *appender) addTracker(q *appendQueue, update *registrypb.TrackerUpdate) {
	if q.trackers[update.Name] == nil {
		if q.bytes > maxUnsentBytes {
			a.host.countDropped(causeOverflow, 1)
			return
		}
		q.bytes += proto.Size(update)
	}
	q.trackers[update.Name] = update
}

func chunkSize(chunk *registrypb.HistoryChunk) int {
	return len(chunk.Name) + len(chunk.Records) + chunkOverhead
}

// send empties a partition's queue, again and again, until it stays empty.
func (a *appender) send(partition int, q *appendQueue) {
	for {
		a.mu.Lock()
		taken := *q
		*q = appendQueue{trackers: make(map[string]*registrypb.TrackerUpdate)}
		idle := taken.bytes == 0 && len(taken.waiting) == 0
		if idle {
			delete(a.queues, partition)
		}
		a.mu.Unlock()
		if idle {
			return
		}

		calls := taken.pack()
		for len(calls) > 0 {
			call := &registrypb.RegistryCall{Verb: &registrypb.RegistryCall_Append{Append: calls[0]}}
			if _, failure := a.directory.askPartition(partition, call); failure != nil {
				break
			}
			calls = calls[1:]
		}
		// A cluster that is being upgraded stores none of this, and may stay so for days.
		again := len(calls) > 0 && a.directory.router.CheckUpgraded() == nil && await.Sleep(a.lifetime, appendRetry)
		if a.giveUpOrRequeue(q, calls, again, taken.waiting) {
			continue
		}
		for _, done := range taken.waiting {
			done()
		}
	}
}

// giveUpOrRequeue deals with the calls that have failed. If again is set, it puts their events and trackers back
// into the queue, since a tracker may never repeat an SOS. It reports whether there were any, for which the waiters then wait on.
func (a *appender) giveUpOrRequeue(q *appendQueue, failed []*registrypb.HistoryChunks, again bool, waiting []func()) (requeued bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, call := range failed {
		for _, chunk := range call.Chunks {
			if again && chunk.Kind == wire.HistoryKind_HISTORY_KIND_EVENT {
				a.addChunk(q, chunk)
				requeued = true
			} else {
				a.host.countDropped(causeUnavailable, chunk.Count)
			}
		}
		for _, update := range call.Trackers {
			if again && q.trackers[update.Name] == nil {
				a.addTracker(q, update)
			}
			requeued = again
		}
	}
	if requeued {
		q.waiting = append(waiting, q.waiting...)
	}
	return requeued
}

// pack divides what is in the queue into calls.
func (q *appendQueue) pack() (calls []*registrypb.HistoryChunks) {
	bytes := 0
	callFor := func(size int) *registrypb.HistoryChunks {
		bytes += size
		if len(calls) == 0 || bytes > maxAppendBytes {
			calls = append(calls, new(registrypb.HistoryChunks))
			bytes = size
		}
		return calls[len(calls)-1]
	}
	for _, chunk := range q.chunks {
		call := callFor(chunkSize(chunk))
		call.Chunks = append(call.Chunks, chunk)
	}
	for _, tracker := range slices.Sorted(maps.Keys(q.trackers)) {
		call := callFor(proto.Size(q.trackers[tracker]))
		call.Trackers = append(call.Trackers, q.trackers[tracker])
	}
	return calls
}
