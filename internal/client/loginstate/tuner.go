package loginstate

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/retry"
	"github.com/mooring/mooring/pkg/wire"
)

// A tuner fits the heartbeat interval to the time for which the NAT remembers an idle mapping.
// It tries each candidate interval on a side socket, so the session's own mapping is never at
// risk. A trial has three phases:
//
//	marking   the side socket sends a MARK Pulse, and the server records its address
//	idling    the side socket stays idle for the interval on trial
//	knocking  the main socket sends a KNOCK Pulse, and the server sends an Echo to that address
//
// If that Echo arrives, the mapping has survived. The test has to use inbound traffic, because
// many NATs give outbound traffic the same port again after they have forgotten the mapping.
type tuner struct {
	search  nat.Search
	initial nat.Search // the search as it began, to notice when its limits change
	public  netip.Addr // the public IP address that the search applies to

	phase    phase
	side     Socket
	phaseEnd time.Time   // zero if the phase ends only with an Echo or with the timer
	timer    retry.Timer // paces the phase's Pulses
	pending  exchange
}

type phase int

const (
	paused            phase = iota // until a session has finished NAT detection
	waitingForRecheck              // between trials, without a side socket
	marking
	idling
	knocking
)

func (t *tuner) enter(p phase, until time.Time) {
	t.phase = p
	t.phaseEnd = until
	t.pending = exchange{}
	t.timer.Stop()
	if p == paused || p == waitingForRecheck {
		t.side = 0
	}
}

func (t *tuner) pause() { t.enter(paused, time.Time{}) }

// chooseHeartbeat sets the heartbeat interval after a login or a change of address. It keeps
// the result of earlier trials, unless the public IP address or the server's limits have changed.
func (m *Machine) chooseHeartbeat() {
	t := &m.tuner
	s := &m.cfg.Schedule
	granted := m.session.granted
	longest := max(millis(granted.MaxHeartbeatMillis), minWait)
	usual := min(cmp.Or(s.Heartbeat, max(millis(granted.HeartbeatMillis), minWait)), longest)
	initial := nat.NewSearch(usual, s.MinHeartbeat, min(s.MaxHeartbeat, longest))
	if public := m.status.Public.Addr(); public != t.public || initial != t.initial {
		*t = tuner{search: initial, initial: initial, public: public}
	}
	m.status.Heartbeat = t.search.Heartbeat()
}

// resumeTuner starts the trials after NAT detection, unless they could not change the interval.
func (m *Machine) resumeTuner(now time.Time) {
	// An open path has no mapping to lose, so trials would only serve to slow the heartbeat down.
	needless := m.status.NAT.Kind == nat.Open && m.cfg.Schedule.MaxHeartbeat == 0
	if m.tuner.phase == paused && !m.tuner.search.Fixed() && !needless {
		m.nextTrial(now)
	}
}

// nextTrial starts a trial of the search's next candidate, or waits if the search has finished.
func (m *Machine) nextTrial(now time.Time) {
	t := &m.tuner
	if t.search.Silence() == 0 {
		m.waitForRecheck(now)
		return
	}
	if t.side == 0 {
		t.side = m.allocateSocket()
	}
	t.enter(marking, time.Time{})
	m.startTimer(&t.timer, DetectingFirewall, now) // trials use the same waits as the filtering test
}

func (m *Machine) waitForRecheck(now time.Time) {
	m.tuner.enter(waitingForRecheck, now.Add(m.jittered(m.cfg.Schedule.Recheck)))
}

// tickTuner sends the phase's Pulse if that is due, and moves on when the phase has ended.
func (m *Machine) tickTuner(now time.Time) {
	t := &m.tuner
	switch {
	case t.timer.Try(now):
		from, purpose := t.side, wire.Purpose_PURPOSE_MARK
		if t.phase == knocking {
			from, purpose = m.main, wire.Purpose_PURPOSE_KNOCK
		}
		m.sendPulse(now, from, &wire.Pulse{Purpose: purpose, Try: uint32(t.timer.Tries())}, &t.pending)
	case t.timer.RunOut(now): // the server is silent, which says nothing about the mapping
		m.waitForRecheck(now)
	case !reached(t.phaseEnd, now): // the cases below handle the end of a phase
	case t.phase == waitingForRecheck:
		if t.search.Silence() == 0 {
			t.search.Reopen()
		}
		m.nextTrial(now)
	case t.phase == idling:
		t.enter(knocking, time.Time{})
		m.startTimer(&t.timer, DetectingFirewall, now)
	case t.phase == knocking:
		m.endTrial(now, false)
	}
}

// onTunerEcho handles an answer to a MARK or a KNOCK. A knock fails only after enough control Echoes
// have arrived without any Echo on the side socket.
func (m *Machine) onTunerEcho(now time.Time, on Socket, echo *wire.Echo) bool {
	t := &m.tuner
	control := echo.Kind == wire.EchoKind_ECHO_KIND_CONTROL
	switch {
	case t.phase == marking && control:
		t.enter(idling, now.Add(t.search.Silence()))
	case t.phase == knocking && control:
		t.pending.controlEchoes++
		if !t.pending.conclusive(m.cfg.Schedule.DetectingFirewall.Tries) {
			m.startTimer(&t.timer, DetectingFirewall, now)
		} else {
			t.timer.Stop()
			t.phaseEnd = now.Add(m.echoGrace())
		}
	case t.phase == knocking && on == t.side:
		m.endTrial(now, true)
	default:
		return false
	}
	return true
}

// endTrial records whether the mapping survived, and takes the resulting interval into use.
func (m *Machine) endTrial(now time.Time, survived bool) {
	m.tuner.search.Record(survived)
	was := m.status.Heartbeat
	m.status.Heartbeat = m.tuner.search.Heartbeat()
	if m.status.Heartbeat < was {
		m.HeartbeatNow(now)
	}
	m.nextTrial(now)
}
