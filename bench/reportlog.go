//go:build linux

package main

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
)

// loggedSpeed, in km/h, marks the reports that are logged. No simulated vehicle is that fast,
// so the answer to a locate request is not taken for one.
const loggedSpeed = 200

// A reportLog matches each position report that one fleet's trackers send with its arrival at a consumer.
// A report carries its number, modulo 360, in its course. Its delay counts from when it was due
// and not from when it was sent, so a stalled sender cannot hide a delay.
type reportLog struct {
	period   time.Duration // between two reports of one tracker
	trackers []trackerLog
	window   atomic.Pointer[[2]time.Time] // the start and the end of the measured time
	closed   atomic.Bool                  // the last report has been sent

	sent, received, repeated atomic.Int64
	shuttleCrossings         atomic.Int64 // the fence events that have arrived from the shuttle
	delays                   *histogram
}

// A trackerLog holds the reports of one tracker.
type trackerLog struct {
	mu    sync.Mutex
	first time.Time // when its first report was due
	seen  []bool    // for each report sent, whether it has arrived
}

func newReportLog(trackers int, every time.Duration, delays *histogram) *reportLog {
	n := time.Duration(trackers)
	return &reportLog{period: every / n * n, trackers: make([]trackerLog, trackers), delays: delays}
}

// open starts the measured time. Trackers send no reports before it.
func (l *reportLog) open(now time.Time, length time.Duration) {
	l.window.Store(&[2]time.Time{now, now.Add(length)})
}

// send is called before a tracker reports p. It numbers the report, and returns whether to send it.
func (l *reportLog) send(tracker int, p *device.Position) bool {
	window := l.window.Load()
	if window == nil || p.Time.Before(window[0]) {
		return false
	}
	if !p.Time.Before(window[1]) {
		l.closed.Store(true)
		return tracker != shuttle // The others go on unlogged, because an H02 locate waits for the next report.
	}
	a := &l.trackers[tracker]
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.seen == nil {
		a.first = p.Time
	}
	p.Course = len(a.seen) % 360
	p.Speed = loggedSpeed
	if tracker == shuttle {
		placeShuttle(p, a.first, len(a.seen))
	}
	a.seen = append(a.seen, false)
	l.sent.Add(1)
	return true
}

// arrive records a position that a consumer has received from a tracker.
func (l *reportLog) arrive(tracker int, m *agent.Message) {
	if speed, _ := m.Properties["speed"].(float64); speed < loggedSpeed-1 { // Some protocols round it.
		return
	}
	course, _ := m.Properties["course"].(int64)
	a := &l.trackers[tracker]
	a.mu.Lock()
	defer a.mu.Unlock()
	n := int(course) + (len(a.seen)-1-int(course))/360*360 // the latest report with this course
	if n >= len(a.seen) || a.seen[n] {
		l.repeated.Add(1)
		return
	}
	a.seen[n] = true
	l.delays.add(time.Since(a.first.Add(time.Duration(n) * l.period)))
	l.received.Add(1)
}

// check returns an error unless the last report has been sent, each report has arrived exactly once,
// and so has the fence event of each of the shuttle's steps.
func (l *reportLog) check() error {
	closed := l.closed.Load()
	sent := l.sent.Load()
	received := l.received.Load()
	repeated := l.repeated.Load()
	if !closed || received != sent || repeated > 0 {
		return fmt.Errorf("of %d positions, %d were received and %d repeated", sent, received, repeated)
	}
	a := &l.trackers[shuttle]
	a.mu.Lock()
	defer a.mu.Unlock()
	if steps, crossings := int64(len(a.seen)-1), l.shuttleCrossings.Load(); crossings != steps {
		return fmt.Errorf("%d crossings of a fence gave %d events", steps, crossings)
	}
	return nil
}

// A histogram counts durations by the millisecond, rounded up. Its last bucket takes all that are over a minute.
type histogram [60_001]atomic.Int64

func (h *histogram) add(d time.Duration) { h[min(int(max(d, 0).Milliseconds())+1, len(h)-1)].Add(1) }

func (h *histogram) count() (n int64) {
	for i := range h {
		n += h[i].Load()
	}
	return n
}

// at returns a quantile in milliseconds.
func (h *histogram) at(quantile float64) float64 {
	left := quantile * float64(h.count())
	for i := range h {
		left -= float64(h[i].Load())
		if left <= 0 {
			return float64(i)
		}
	}
	return float64(len(h))
}
