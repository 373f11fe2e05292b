//go:build linux

package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
)

// A reportLog matches each position report that the trackers send with its arrival at a consumer.
// A report carries its number, modulo 360, in its course. Its delay counts from when it was due
// and not from when it was sent, so a stalled sender cannot hide a delay.
type reportLog struct {
	period   time.Duration // between two reports of one tracker
	trackers []trackerLog
	window   atomic.Pointer[[2]time.Time] // the start and the end of the measured time
	closed   atomic.Bool                  // the last report has been sent

	sent, received, repeated atomic.Int64
	delays                   histogram
}

// A trackerLog holds the reports of one tracker.
type trackerLog struct {
	mu    sync.Mutex
	first time.Time // when its first report was due
	seen  []bool    // for each report sent, whether it has arrived
}

func newReportLog(trackers int, every time.Duration) *reportLog {
	n := time.Duration(trackers)
	return &reportLog{period: every / n * n, trackers: make([]trackerLog, trackers)}
}

// open starts the measured time. Trackers send no reports outside it.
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
		return false
	}
	a := &l.trackers[tracker]
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.seen == nil {
		a.first = p.Time
	}
	p.Course = len(a.seen) % 360
	p.Valid = false // this distinguishes a report from the answer to a locate
	a.seen = append(a.seen, false)
	l.sent.Add(1)
	return true
}

// consume records the reports that a subscription receives. numbers maps each tracker's name to its index.
func (l *reportLog) consume(ctx context.Context, positions *agent.Subscription, numbers map[string]int) error {
	for {
		m, err := positions.Receive(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		if m.Properties["valid"] == false {
			course, _ := m.Properties["course"].(int64)
			l.arrive(&l.trackers[numbers[m.From]], int(course))
		}
	}
}

func (l *reportLog) arrive(a *trackerLog, course int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	n := course + (len(a.seen)-1-course)/360*360 // the latest report with this course
	if n >= len(a.seen) || a.seen[n] {
		l.repeated.Add(1)
		return
	}
	a.seen[n] = true
	l.delays.add(time.Since(a.first.Add(time.Duration(n) * l.period)))
	l.received.Add(1)
}

// check returns an error unless the last report has been sent, and each report has arrived exactly once.
func (l *reportLog) check() error {
	closed := l.closed.Load()
	sent := l.sent.Load()
	received := l.received.Load()
	repeated := l.repeated.Load()
	if !closed || received != sent || repeated > 0 {
		return fmt.Errorf("of %d positions, %d were received and %d repeated", sent, received, repeated)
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
