package tracker

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/internal/fleet/geofence"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// historyWait limits how long the answer to an alarm waits for history. The alarm's event is stored on its topic by then.
	historyWait = 2 * time.Second
	// releaseWait limits how long a publisher that nobody uses waits for its state to be stored.
	releaseWait = 10 * time.Minute
)

// A publisher turns one tracker's reports into positions, events, history and state. It knows no socket, so it
// serves a tracker's own connection and a bridge alike. It is safe for concurrent use.
type publisher struct {
	host     *Host
	name     string
	metrics  *metrics
	recorded fleet.Tracker
	users    int // guarded by the Host's publishers

	mu      sync.Mutex
	state   state
	stored  *state // what a partial state is to be completed with, or nil
	labels  map[string]string
	fences  *geofence.Set       // the set from which applied was selected
	applied *geofence.Selection // the fences that apply to the tracker
	waiting []batch             // The first is being stored.
}

// A batch is reports that are stored and answered together.
type batch struct {
	reports []device.Report
	done    func(stored bool)
}

// publish stores reports after those of earlier calls. It then calls done, on any goroutine, which must not block.
func (p *publisher) publish(reports []device.Report, done func(stored bool)) {
	p.mu.Lock()
	p.waiting = append(p.waiting, batch{reports: reports, done: done})
	first := len(p.waiting) == 1
	p.mu.Unlock()
	if first {
		p.storeFirst()
	}
}

// storeFirst starts to store the first waiting batch.
func (p *publisher) storeFirst() {
	p.mu.Lock()
	reports := p.waiting[0].reports
	if set := p.host.fences.Load(); set != p.fences {
		p.fences = set
		p.applied = set.For(p.name, p.labels)
	}
	if p.stored != nil {
		p.state.complete(*p.stored)
		p.stored = nil
	}
	fences := p.applied
	if p.state.partial { // The first fix after the state has been read continues from the stored side of each fence.
		fences = nil
	}
	events, after := p.state.edges.raise(reports, fences)
	alarmsChanged := after.alarms != p.state.edges.alarms
	if len(events) == 0 {
		p.state.edges = after
	}
	positions, err := positionMessages(reports, &p.state)
	p.mu.Unlock()

	if len(reports) > 0 {
		p.host.broker.Recorder().Track(&p.recorded)
	}
	if len(events) == 0 {
		done := p.finish
		if alarmsChanged { // Unless the end of an alarm is stored, the next gateway would take a new one for the same.
			done = func(stored bool) { p.afterStateStored(historyWait, func() { p.finish(stored) }) }
		}
		p.storePositions(reports, positions, err, done)
		return
	}

	// The two topics may be in different partitions, so they are stored separately. The tracker is answered only if both are.
	var unfinished atomic.Int32
	var refused atomic.Bool
	unfinished.Store(2)
	join := func(stored bool) {
		refused.CompareAndSwap(false, !stored)
		if unfinished.Add(-1) == 0 {
			p.finish(!refused.Load())
		}
	}
	p.storeEvents(events, after, join)
	p.storePositions(reports, positions, err, join)
}

// storePositions publishes the messages that positionMessages has made of the reports, unless that has failed with err.
func (p *publisher) storePositions(reports []device.Report, positions []*queue.Message, err error, done func(stored bool)) {
	switch {
	case err != nil:
		p.countRefused(p.metrics.unpublished, len(reports), err)
		done(false)
	case len(positions) == 0:
		done(true)
	default:
		p.host.broker.Report(positions, func(failure *wire.Failure) {
			if failure != nil {
				p.countRefused(p.metrics.unpublished, len(positions), failure)
			} else {
				p.metrics.published.Add(float64(len(positions)))
				recordPositions(p.host.broker.Recorder(), reports)
				p.host.broker.Recorder().Track(&p.recorded)
			}
			done(failure == nil)
		})
	}
}

// storeEvents publishes events, and records them. Many trackers never send an alarm again,
// so history gets them, and an SOS is opened, even if their topic refuses them.
func (p *publisher) storeEvents(events []event, after edges, done func(stored bool)) {
	messages := make([]*queue.Message, 0, len(events))
	for _, e := range events {
		if m, failure := e.message(); failure == nil { // It fails only for content that does not decode.
			messages = append(messages, m)
		}
	}
	p.host.broker.Report(messages, func(failure *wire.Failure) {
		recorder := p.host.broker.Recorder()
		p.mu.Lock()
		alarmsChanged := after.alarms != p.state.edges.alarms
		if failure == nil {
			p.state.edges = after
		} else { // The alarms that began must be raised again, but those that ended are over.
			p.state.edges.alarms.Active &= after.alarms.Active
		}
		for _, e := range events {
			recorder.Add(e.record())
			if e.alarm == device.SOS { // Each SOS has a time of its own, so that acknowledging one never closes the next.
				p.state.sos = max(e.report.Received.UnixMilli(), p.state.sos+1)
			}
		}
		p.mu.Unlock()
		recorder.Track(&p.recorded)
		if failure != nil {
			p.countRefused(p.metrics.eventsRefused, len(events), failure)
		} else {
			p.metrics.eventsPublished.Add(float64(len(events)))
		}
		if alarmsChanged || slices.ContainsFunc(events, func(e event) bool { return e.fence == "" }) {
			p.afterStateStored(historyWait, func() { done(failure == nil) })
		} else {
			recorder.Expedite(p.name)
			done(failure == nil)
		}
	})
}

// afterStateStored stores the tracker's state and positions without the usual pause, and then calls done, which must not block.
func (p *publisher) afterStateStored(limit time.Duration, done func()) {
	recorder := p.host.broker.Recorder()
	recorder.Expedite(p.name)
	recorder.AfterStored(p.name, limit, done)
}

// finish ends the first waiting batch, and starts the next.
func (p *publisher) finish(stored bool) {
	p.mu.Lock()
	done := p.waiting[0].done
	p.mu.Unlock()
	done(stored) // The batch is still first, so that no later one is answered before it.

	p.mu.Lock()
	p.waiting = slices.Delete(p.waiting, 0, 1)
	more := len(p.waiting) > 0
	p.mu.Unlock()
	if more {
		p.storeFirst()
	}
}

func (p *publisher) countRefused(counter prometheus.Counter, n int, err error) {
	counter.Add(float64(n))
	p.host.warnings.Do(func() {
		p.host.log.Warn("positions or events are being refused, and go unanswered", "name", p.name, "cause", err)
	})
}

// snapshot is the State of the publisher's fleet.Tracker.
func (p *publisher) snapshot() *registrypb.TrackerUpdate {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state.update(p.name)
}

// learn takes in what the registry has answered: the labels, by which the geofences are chosen, and the stored state.
func (p *publisher) learn(known *registrypb.RegistryAnswer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.labels = known.Entry.GetLabels()
	p.fences = p.host.fences.Load()
	p.applied = p.fences.For(p.name, p.labels)
	switch {
	case p.state.partial: // storeFirst completes it, since a batch that is being stored would put its own edges back.
		p.stored = new(restoreState(time.Now(), known.Tracker))
	case known.Tracker.GetTime() > p.state.updated.UnixMilli(): // The tracker has used another gateway meanwhile.
		p.state = restoreState(time.Now(), known.Tracker)
	}
}

// noteUnknown names something in `mooring who` that was not understood.
func (p *publisher) noteUnknown(now time.Time, what string) {
	p.mu.Lock()
	isNew := p.state.noteUnknown(what)
	if isNew {
		p.state.touch(now)
	}
	p.mu.Unlock()
	if isNew {
		p.host.broker.Recorder().Track(&p.recorded)
	}
}

// publishers are those of the trackers that a gateway serves, by name. The zero value has none.
type publishers struct {
	mu     sync.Mutex
	byName map[string]*publisher
}

// acquire returns a tracker's publisher, given what the registry has answered, or nil if it has not.
func (h *Host) acquire(tracker string, known *registrypb.RegistryAnswer, m *metrics) *publisher {
	all := &h.publishers
	all.mu.Lock()
	p := all.byName[tracker]
	if p == nil {
		p = &publisher{host: h, name: tracker, metrics: m, state: restoreState(time.Now(), known.GetTracker())}
		p.state.partial = known == nil
		p.recorded = fleet.Tracker{Name: tracker, State: p.snapshot}
		if all.byName == nil {
			all.byName = make(map[string]*publisher)
		}
		all.byName[tracker] = p
	}
	p.users++
	all.mu.Unlock()
	if known != nil {
		p.learn(known)
	}
	return p
}

// release undoes acquire. The publisher stays until its reports and its state are stored, since the registry is behind until then.
func (p *publisher) release() {
	p.publish(nil, func(bool) {
		p.afterStateStored(releaseWait, func() {
			all := &p.host.publishers
			all.mu.Lock()
			defer all.mu.Unlock()
			p.users--
			if p.users == 0 {
				delete(all.byName, p.name)
			}
		})
	})
}
