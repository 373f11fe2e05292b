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

// A ledger matches each report with its arrival. A report carries its number in its
// course, and its delay counts from when it was due, so a stalled sender hides nothing.
type ledger struct {
	period   time.Duration
	accounts []account
	window   atomic.Pointer[[2]time.Time]
	closed   atomic.Bool // the last report has been sent

	sent, received, repeated atomic.Int64
	delays                   histogram
}

type account struct {
	mu    sync.Mutex
	first time.Time // when its first report was due
	seen  []bool    // by report
}

func newLedger(trackers int, every time.Duration) *ledger {
	n := time.Duration(trackers)
	return &ledger{period: every / n * n, accounts: make([]account, trackers)}
}

func (l *ledger) open(now time.Time, length time.Duration) {
	l.window.Store(&[2]time.Time{now, now.Add(length)})
}

func (l *ledger) send(tracker int, p *device.Position) bool {
	window := l.window.Load()
	if window == nil || p.Time.Before(window[0]) {
		return false
	} else if !p.Time.Before(window[1]) {
		l.closed.Store(true)
		return false
	}
	a := &l.accounts[tracker]
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.seen == nil {
		a.first = p.Time
	}
	p.Course, p.Valid = len(a.seen)%360, false // which tells it from the answer to a locate
	a.seen = append(a.seen, false)
	l.sent.Add(1)
	return true
}

// consume enters what a subscription receives. numbers gives each name's tracker.
func (l *ledger) consume(ctx context.Context, positions *agent.Subscription, numbers map[string]int) error {
	for {
		m, err := positions.Receive(ctx)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		if course, _ := m.Properties["course"].(int64); m.Properties["valid"] == false {
			l.arrive(&l.accounts[numbers[m.From]], int(course))
		}
	}
}

func (l *ledger) arrive(a *account, course int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	n := course + (len(a.seen)-1-course)/360*360 // the latest with this course
	if n >= len(a.seen) || a.seen[n] {
		l.repeated.Add(1)
		return
	}
	a.seen[n] = true
	l.delays.add(time.Since(a.first.Add(time.Duration(n) * l.period)))
	l.received.Add(1)
}

// check reports whether the last report has been sent, and each has arrived once.
func (l *ledger) check() error {
	closed, sent, received, repeated := l.closed.Load(), l.sent.Load(), l.received.Load(), l.repeated.Load()
	if !closed || received != sent || repeated > 0 {
		return fmt.Errorf("of %d positions, %d were received and %d repeated", sent, received, repeated)
	}
	return nil
}

// A histogram counts times by the millisecond, rounded up. Its last bucket takes all over a minute.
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
