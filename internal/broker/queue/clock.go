package queue

import (
	"slices"
	"time"
)

// UseClock has the Engine read the time from clock, unless that is nil. Call it before Run.
func (e *Engine) UseClock(clock func() time.Time) {
	if clock != nil {
		e.clock = clock
	}
}

// readClock fixes the time for a turn. Expiries and delays are dates, which outlive a restart
// and follow the wall clock wherever it is set. Graces and the resend window are lengths of
// time, which a setting of the clock must neither cut short nor stretch.
//
// The resend window also spans restarts, during which the wall clock may be set unnoticed.
// So it is measured in uptime, which advances only while an Engine runs on the store.
func (e *Engine) readClock() {
	last, now := e.reading, e.clock()
	e.reading, e.now = now, now.UnixMilli()
	e.uptime = time.Since(e.upSince).Milliseconds()
	if step := now.Round(0).Sub(last.Round(0)) - now.Sub(last); step.Abs() >= time.Second { // Round drops the monotonic reading
		e.followStep(step.Milliseconds())
	}
}

func (e *Engine) followStep(step int64) {
	for i := range e.graces {
		e.graces[i].ends += step
	}
	for _, c := range e.clients {
		c.cutAt += step
		for _, consumer := range c.consumers {
			if consumer.cutAt != 0 {
				consumer.cutAt += step
			}
		}
	}
	e.marks.sweepAt += step
	if step < 0 {
		e.capRedeliveryWaits()
	}
}

// capRedeliveryWaits brings forward the rejected messages that a clock which was ahead has put off
// for too long. A sender's delay is stored in the same field and must stay as it is. A rejected
// message is told apart by having had a delivery.
func (e *Engine) capRedeliveryWaits() {
	latest := e.now + slices.Max(e.settings.Redelivery).Milliseconds()
	var late []*entry
	e.aside.Ascend(func(m *entry) bool {
		if m.deliveries > 0 && m.due > latest {
			late = append(late, m)
		}
		return true
	})
	for _, m := range late {
		e.lift(m)
		m.due = latest
		e.place(m)
	}
}
