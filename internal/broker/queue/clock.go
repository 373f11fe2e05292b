package queue

import (
	"cmp"
	"slices"
	"time"
)

// UseClock makes the Engine read the time from clock, unless that is nil. Call it before Run.
func (e *Engine) UseClock(clock func() time.Time) {
	if clock != nil {
		e.clock = clock
	}
}

// readClock fixes the time for a turn. Expiries and delays are dates: they survive a restart,
// and follow the wall clock wherever it is set. Grace periods and the resend window are durations,
// which a step of the wall clock must neither shorten nor stretch, even unnoticed during a restart.
// So they are measured in uptime, which advances only while an Engine runs on the store.
func (e *Engine) readClock() {
	last, now := e.clockReading, e.clock()
	e.clockReading = now
	e.now = now.UnixMilli()
	e.uptime = time.Since(e.upSince).Milliseconds()

	wallElapsed := now.Round(0).Sub(last.Round(0)) // Round drops the monotonic reading.
	setBackBy := now.Sub(last) - wallElapsed
	if setBackBy >= time.Second {
		e.capRedeliveryWaits()
	}
}

// capRedeliveryWaits shortens the waits of messages that were rejected while the clock was ahead.
// A sender's delay is stored in the same field and must stay as it is. The difference is that a
// rejected message has had a delivery.
func (e *Engine) capRedeliveryWaits() {
	longest := slices.Max(e.settings.Redelivery)
	latestFor := func(m *entry) int64 {
		return e.now + cmp.Or(time.Duration(m.chosenWait)*time.Second, longest).Milliseconds()
	}
	var late []*entry
	e.unavailable.Ascend(func(m *entry) bool {
		if m.deliveries > 0 && m.due > latestFor(m) {
			late = append(late, m)
		}
		return true
	})
	for _, m := range late {
		e.detach(m)
		m.due = latestFor(m)
		e.attach(m)
	}
}
