package loginstate

import (
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

type beat struct {
	began    time.Time     // the latest heartbeat's first try
	first    bool          // no heartbeat has been answered since detection
	promised time.Duration // the interval that the latest try announced
	totals   totals        // as the latest try reported them
}

// minBeatGap bounds the heartbeats that Beat can cause.
const minBeatGap = time.Second

// Beat brings the next heartbeat forward, for a caller who suspects that the public address has changed.
func (m *Machine) Beat(now time.Time) {
	at := m.beat.began.Add(minBeatGap)
	if at.Before(now) {
		at = now
	}
	if m.status.State == Heartbeating && m.timer.Tries() == 0 && at.Before(m.timer.Next()) {
		m.enter(Heartbeating, at)
	}
}

func (m *Machine) tickHeartbeat(now time.Time) {
	switch {
	case m.try(now):
		if m.timer.Tries() == 1 {
			m.beat.began = now
		}
		m.beat.totals, m.beat.promised = m.totals, m.status.Heartbeat
		verdict := m.status.NAT
		m.ask(now, &wire.Pulse{
			Purpose:   wire.Purpose_PURPOSE_HEARTBEAT,
			Kind:      wire.NatKind(verdict.Kind),
			Mapping:   wire.NatBehavior(verdict.Mapping),
			Filtering: wire.NatBehavior(verdict.Filtering),
			Retries:   trimZeros(m.totals.retries[:]),
			Timeouts:  trimZeros(m.totals.timeouts[:]),
			Ignored:   m.totals.ignored,
		})
	case m.runOut(now):
		m.locate(now)
	}
}

func (m *Machine) onHeartbeatAnswer(now time.Time, moved bool) {
	m.session.acknowledged = m.beat.totals
	if moved {
		// The filtering test needs a new socket: behind two NATs, the inner one may
		// still remember the last test. The session follows.
		m.main = m.newSocket()
		m.chooseHeartbeat()
		m.detect(now)
		return
	}
	interval := min(m.status.Heartbeat, m.beat.promised)
	if m.beat.first { // terminals that logged in together part here
		interval, m.beat.first = m.jittered(interval), false
	}
	next := m.beat.began.Add(interval)
	if next.Before(now) {
		next = now.Add(interval) // after retries, or on a path slower than the beat
	}
	m.enter(Heartbeating, next)
}
