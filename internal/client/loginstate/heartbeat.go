package loginstate

import (
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// heartbeat holds the data of the state Heartbeating.
//
// Each heartbeat is a request of its own: the machine enters Heartbeating anew with the timer
// set to the heartbeat's time, sends a Pulse, and repeats that until a control Echo arrives.
type heartbeat struct {
	began     time.Time     // when the latest heartbeat was first sent
	first     bool          // no heartbeat has been answered since NAT detection
	announced time.Duration // the interval that the latest try announced to the server
	totals    totals        // the totals that the latest try reported
}

// minBeatGap limits the rate of the heartbeats that HeartbeatNow causes.
const minBeatGap = time.Second

// HeartbeatNow brings the next heartbeat forward, for a caller who suspects that the public address has changed.
func (m *Machine) HeartbeatNow(now time.Time) {
	at := m.heartbeat.began.Add(minBeatGap)
	if at.Before(now) {
		at = now
	}
	betweenHeartbeats := m.status.State == Heartbeating && m.timer.Tries() == 0
	if betweenHeartbeats && at.Before(m.timer.Next()) {
		m.enter(Heartbeating, at)
	}
}

// tickHeartbeat sends a heartbeat, or a repeat of one, if that is due. When the tries run out,
// the session counts as lost and the terminal asks the balancer for another server.
func (m *Machine) tickHeartbeat(now time.Time) {
	switch {
	case m.try(now):
		if m.timer.Tries() == 1 {
			m.heartbeat.began = now
		}
		m.heartbeat.totals = m.totals
		m.heartbeat.announced = m.status.Heartbeat
		verdict := m.status.NAT
		m.sendStatePulse(now, &wire.Pulse{
			Purpose:   wire.Purpose_PURPOSE_HEARTBEAT,
			Kind:      wire.NatKind(verdict.Kind),
			Mapping:   wire.NatBehavior(verdict.Mapping),
			Filtering: wire.NatBehavior(verdict.Filtering),
			Retries:   trimZeros(m.totals.retries[:]),
			Timeouts:  trimZeros(m.totals.timeouts[:]),
			Ignored:   m.totals.ignored,
		})
	case m.timedOut(now):
		m.startLocating(now)
	}
}

// onHeartbeatAnswer schedules the next heartbeat. If the Echo showed that the terminal's public
// address has moved, it repeats NAT detection instead.
func (m *Machine) onHeartbeatAnswer(now time.Time, moved bool) {
	m.session.acknowledged = m.heartbeat.totals
	if moved {
		// The filtering test needs a new socket: behind two NATs, the inner one may still
		// remember the last test. The server moves the session to the new socket's address.
		m.main = m.allocateSocket()
		m.chooseHeartbeat()
		m.startDetection(now)
		return
	}
	interval := min(m.status.Heartbeat, m.heartbeat.announced) // the server waits no longer than was announced
	if m.heartbeat.first {
		// Spread out the heartbeats of terminals that logged in at the same moment.
		interval = m.jittered(interval)
		m.heartbeat.first = false
	}
	next := m.heartbeat.began.Add(interval)
	if next.Before(now) {
		next = now.Add(interval) // after retries, or if the round trip is longer than the interval
	}
	m.enter(Heartbeating, next)
}
