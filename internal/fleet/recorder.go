package fleet

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet/history"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// roundPause is the least time between two rounds of urgent records, and between two of trackers. The first does not wait.
	roundPause = 100 * time.Millisecond
	// A round takes 1/trackerRounds of the waiting trackers, and at least minRoundTrackers. The store's cost depends on
	// the trackers in a round, not on their positions, so storing every tracker in every round would be expensive.
	// Storing all of them once every few seconds would be cheap, but would hold up other work meanwhile.
	trackerRounds    = 100
	minRoundTrackers = 200
	// crowdedRounds takes the place of trackerRounds while the positions are about to fill their buffer.
	crowdedRounds = 4
	// lastRoundTimeout is how long a gateway that is stopping waits for its records to be stored.
	lastRoundTimeout = 2 * time.Second
)

// A Tracker gives a Recorder access to one tracker's state.
type Tracker struct {
	Name string
	// State returns what is known of the tracker by now. The Recorder calls it once in a round, on its own goroutine.
	State func() *registrypb.TrackerUpdate

	changed atomic.Bool // It is in Recorder.changed. This spares most reports the lock.
}

// A waiter waits for the partition of a name, or for all if that is "".
type waiter struct {
	name string
	done func()
}

// A Recorder takes the records that arise on one gateway to the partitions of their names, in rounds.
// Adding a record never blocks. One that cannot be stored is counted and logged.
//
// Audit records and events are urgent. Positions, and the state of their trackers, are collected for longer.
type Recorder struct {
	host      *Host
	directory *Directory

	urgent, positions history.Buffer
	hasUrgent         await.Signal
	hasTrackers       await.Signal
	awaited           await.Signal

	mu        sync.Mutex
	changed   map[string]*Tracker
	order     []string // the names in changed, the oldest change first. It may also have names that were stored early.
	expedited []string
	waiters   []waiter
}

// NewRecorder returns a Recorder that is ready to Run.
func (h *Host) NewRecorder(directory *Directory) *Recorder {
	return &Recorder{
		host: h, directory: directory, changed: make(map[string]*Tracker),
		hasUrgent: await.NewSignal(), hasTrackers: await.NewSignal(), awaited: await.NewSignal(),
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

// Add takes a record for its name's history, and may change it. It does not keep a position, which is stored only after a call of Track.
func (r *Recorder) Add(record *wire.HistoryRecord) {
	if record.Kind == wire.HistoryKind_HISTORY_KIND_POSITION {
		r.host.add(&r.positions, record.Name, record)
		return
	}
	r.host.add(&r.urgent, record.Name, record)
	r.hasUrgent.Notify()
}

// Track notes that a tracker's state has changed, or that it has new positions.
func (r *Recorder) Track(t *Tracker) {
	if t.changed.Load() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if other := r.changed[t.Name]; other != nil {
		other.changed.Store(false)
	}
	r.changed[t.Name] = t
	t.changed.Store(true)
	r.order = append(r.order, t.Name)
	r.hasTrackers.Notify()
}

// Expedite makes a name's waiting positions and state urgent.
func (r *Recorder) Expedite(tracker string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.changed[tracker] != nil {
		r.expedited = append(r.expedited, tracker)
		r.hasUrgent.Notify()
	}
}

// AfterStored calls done once the urgent records that were added before have been stored or dropped, or else when the limit has
// passed. With a name, it waits only for that name's partition. All who wait at one time share a round. done must not block.
func (r *Recorder) AfterStored(subject string, limit time.Duration, done func()) {
	timeout := time.AfterFunc(limit, done)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiters = append(r.waiters, waiter{name: subject, done: func() {
		if timeout.Stop() {
			done()
		}
	}})
	r.awaited.Notify()
}

// Run stores the records until ctx ends, and then those that are left.
func (r *Recorder) Run(ctx context.Context) error {
	storing, stopStoring := context.WithCancel(context.Background())
	defer stopStoring()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastRoundTimeout, stopStoring) })()
	a := newAppender(storing, r.host, r.directory)
	defer a.senders.Wait()

	// A signal is nil while its pause runs.
	hasUrgent, hasTrackers := r.hasUrgent, r.hasTrackers
	var urgentPaused, trackersPaused <-chan time.Time
	for {
		select {
		case <-hasTrackers:
			r.runRound(a, r.trackersDue())
			hasTrackers = nil
			trackersPaused = time.After(roundPause)
		case <-trackersPaused:
			hasTrackers = r.hasTrackers
		case <-hasUrgent:
			r.runRound(a, 0)
			hasUrgent = nil
			urgentPaused = time.After(roundPause)
		case <-urgentPaused:
			hasUrgent = r.hasUrgent
		case <-r.awaited:
			r.runRound(a, 0)
		case <-ctx.Done():
			r.runRound(a, math.MaxInt)
			return nil
		}
	}
}

// trackersDue returns how many trackers the next round of them takes.
func (r *Recorder) trackersDue() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	rounds := trackerRounds
	if r.positions.IsCrowded() {
		rounds = crowdedRounds
	}
	return max(len(r.order)/rounds, minRoundTrackers)
}

// runRound passes on the urgent records, the expedited trackers, and up to n of the trackers that have waited longest.
func (r *Recorder) runRound(a *appender, n int) {
	r.mu.Lock()
	n = min(n, len(r.order))
	var trackers []*Tracker
	for _, tracker := range append(r.expedited, r.order[:n]...) {
		if t := r.changed[tracker]; t != nil {
			trackers = append(trackers, t)
			delete(r.changed, tracker)
			t.changed.Store(false)
		}
	}
	r.expedited = nil
	r.order = r.order[n:]
	if len(r.order) > 0 {
		r.hasTrackers.Notify()
	}
	waiters := r.waiters
	r.waiters = nil
	r.mu.Unlock()

	chunks := r.urgent.Take()
	updates := make([]*registrypb.TrackerUpdate, len(trackers))
	for i, t := range trackers {
		updates[i] = t.State()
		chunks = append(chunks, r.positions.TakeSeries(wire.HistoryKind_HISTORY_KIND_POSITION, history.StoredUnder(t.Name))...)
	}
	a.add(chunks, updates, waiters)
}
