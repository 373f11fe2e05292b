package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/vehicle"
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

	sent, received, astray atomic.Int64
	delays                 histogram
}

type account struct {
	first    atomic.Pointer[time.Time] // when its first report was due
	sent     int                       // the pacer's
	received int                       // the consumer's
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
	if a.sent == 0 {
		a.first.Store(new(p.Time))
	}
	p.Course, p.Valid = a.sent%360, false // which tells it from the answer to a locate
	a.sent++
	l.sent.Add(1)
	return true
}

func (l *ledger) consume(ctx context.Context, positions *agent.Subscription, fleet *vehicle.Fleet) error {
	accounts := make(map[string]*account, len(l.accounts))
	for i := range l.accounts {
		accounts[fleet.Name(i)] = &l.accounts[i]
	}
	for {
		m, err := positions.Receive(ctx)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		switch a := accounts[m.From]; {
		case m.Properties["valid"] == true: // the answer to a locate, which is published too
		case a == nil || m.Properties["course"] != int64(a.received%360):
			l.astray.Add(1)
		default:
			l.delays.add(time.Since(a.first.Load().Add(time.Duration(a.received) * l.period)))
			a.received++
			l.received.Add(1)
		}
	}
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

func (h *histogram) at(quantile float64) time.Duration {
	left := quantile * float64(h.count())
	for i := range h {
		if left -= float64(h[i].Load()); left <= 0 {
			return time.Duration(i) * time.Millisecond
		}
	}
	return time.Minute
}

func (h *histogram) String() string {
	return fmt.Sprintf("p50 %v, p99 %v, p99.9 %v, most %v", h.at(0.5), h.at(0.99), h.at(0.999), h.at(1))
}
