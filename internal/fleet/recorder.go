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
	// urgentPause is the least time between two rounds that urgent records cause. The first record does not wait.
	urgentPause = 100 * time.Millisecond
	// After a round of positions, the next waits for pausePerTracker for each tracker in it, within these bounds. The store's
	// cost is for each tracker in a round, and not for each position, so a large fleet's history would otherwise be dear.
	pausePerTracker  = 500 * time.Microsecond
	minPositionPause = 50 * time.Millisecond
	maxPositionPause = 5 * time.Second
	// lastRoundTimeout is how long a gateway that is stopping waits for its records to be stored.
	lastRoundTimeout = 2 * time.Second
)

// A TrackerFunc returns what is known of a tracker by now. The Recorder calls it once in a round, on its own goroutine.
type TrackerFunc func() *registrypb.TrackerUpdate

// A Recorder takes the records that arise on one gateway to the partitions of their names, in rounds.
// Adding a record never blocks. One that cannot be stored is counted and logged.
//
// Audit records and events are urgent. Positions, and the state of their trackers, are collected for longer.
type Recorder struct {
	host      *Host
	directory *Directory

	urgent, positions history.Buffer
	hasUrgent         await.Signal
	hasPositions      await.Signal
	crowded           await.Signal // The positions must not wait any longer.
	awaited           await.Signal

	mu        sync.Mutex
	trackers  map[string]TrackerFunc // those that have changed
	expedited map[string]bool        // the names whose positions and state count as urgent
	waiting   []func()               // Each is called after the next round.
}

// NewRecorder returns a Recorder that is ready to Run.
func (h *Host) NewRecorder(directory *Directory) *Recorder {
	return &Recorder{
		host: h, directory: directory, trackers: make(map[string]TrackerFunc), expedited: make(map[string]bool),
		hasUrgent: await.NewSignal(), hasPositions: await.NewSignal(), crowded: await.NewSignal(), awaited: await.NewSignal(),
	}
}

// AuditRecord returns the record that a token name has done something to a terminal, a queue or a topic.
func AuditRecord(now time.Time, actor, action, subject, detail string) *wire.HistoryRecord {
	return &wire.HistoryRecord{Kind: wire.HistoryKind_HISTORY_KIND_AUDIT, Time: now.UnixMilli(), Name: subject, Actor: actor, Type: action, Detail: detail}
}

// Audit adds an AuditRecord to its subject's history, and to the whole audit trail.
func (r *Recorder) Audit(actor, action, subject, detail string) {
	r.Add(AuditRecord(time.Now(), actor, action, subject, detail))
	r.AuditTrail(actor, action, subject, detail)
}

// AuditTrail is Audit for a record that is for the whole audit trail alone.
func (r *Recorder) AuditTrail(actor, action, subject, detail string) {
	if r.host.add(&r.urgent, name.AuditTrail, AuditRecord(time.Now(), actor, action, subject, detail)) {
		r.hasUrgent.Notify()
	}
}

// Add takes a record for its name's history, and may change it.
func (r *Recorder) Add(record *wire.HistoryRecord) {
	if record.Kind != wire.HistoryKind_HISTORY_KIND_POSITION {
		r.host.add(&r.urgent, record.Name, record)
		r.hasUrgent.Notify()
		return
	}
	r.host.add(&r.positions, record.Name, record)
	r.hasPositions.Notify()
	if r.positions.IsCrowded() {
		r.crowded.Notify()
	}
}

// Track notes that a tracker's state has changed. It is stored with the positions.
func (r *Recorder) Track(tracker string, state TrackerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trackers[tracker] = state
	r.hasPositions.Notify()
}

// Expedite makes a name's waiting positions and state urgent.
func (r *Recorder) Expedite(tracker string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.trackers[tracker] != nil {
		r.expedited[tracker] = true
		r.hasUrgent.Notify()
	}
}

// AfterStored calls done once the urgent records that were added before have been stored or dropped, or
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

	// A signal is nil while its pause runs.
	hasUrgent, hasPositions := r.hasUrgent, r.hasPositions
	var urgentPaused, positionsPaused <-chan time.Time
	storeAll := func() {
		trackers := r.store(directory, true)
		hasPositions = nil
		positionsPaused = time.After(min(max(time.Duration(trackers)*pausePerTracker, minPositionPause), maxPositionPause))
	}
	for {
		select {
		case <-hasPositions:
			storeAll()
		case <-r.crowded:
			storeAll()
		case <-positionsPaused:
			hasPositions = r.hasPositions
		case <-hasUrgent:
			r.store(directory, false)
			hasUrgent = nil
			urgentPaused = time.After(urgentPause)
		case <-urgentPaused:
			hasUrgent = r.hasUrgent
		case <-r.awaited:
			r.store(directory, false)
		case <-ctx.Done():
			r.store(directory, true)
			return nil
		}
	}
}

// store is one round, of the urgent records or of all. It returns how many trackers were in it.
func (r *Recorder) store(directory *Directory, all bool) int {
	r.mu.Lock()
	waiting := r.waiting
	r.waiting = nil
	trackers := make(map[string]TrackerFunc)
	if all {
		trackers, r.trackers = r.trackers, make(map[string]TrackerFunc, len(r.trackers))
	} else {
		for tracker := range r.expedited {
			trackers[tracker] = r.trackers[tracker]
			delete(r.trackers, tracker)
		}
	}
	clear(r.expedited)
	r.mu.Unlock()

	chunks := r.urgent.Take()
	if all {
		chunks = append(chunks, r.positions.Take()...)
	}
	updates := make([]*registrypb.TrackerUpdate, 0, len(trackers))
	for tracker, state := range trackers {
		updates = append(updates, state())
		if !all {
			chunks = append(chunks, r.positions.TakeSeries(wire.HistoryKind_HISTORY_KIND_POSITION, tracker)...)
		}
	}
	if dropped := directory.append(chunks, updates); dropped > 0 {
		r.host.countDropped(causeUnavailable, dropped)
	}
	for _, done := range waiting {
		done()
	}
	return len(trackers)
}
