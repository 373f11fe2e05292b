package loginstate

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/retry"
	"github.com/mooring/mooring/pkg/wire"
)

// A fit makes the heartbeat suit the path, by trials on a side socket:
//
//	marking   the side socket sends a Pulse, and the server notes its address
//	silent    the side socket stays idle for the time on trial
//	knocking  the main socket asks the server to send to that address
//
// Only inbound traffic can tell: many NATs give a forgotten mapping the same port again.
type fit struct {
	search nat.Search
	fresh  nat.Search // as the search began
	public netip.Addr // the network that the search is about

	phase phase
	side  Socket
	at    time.Time // when the phase ends
	timer retry.Timer
	asked exchange
}

type phase int

const (
	paused phase = iota
	resting
	marking
	silent
	knocking
)

func (f *fit) enter(p phase, until time.Time) {
	f.phase, f.at, f.asked = p, until, exchange{}
	f.timer.Stop()
	if p <= resting {
		f.side = 0
	}
}

func (f *fit) pause() { f.enter(paused, time.Time{}) }

// chooseHeartbeat keeps what was learned of the path, unless the network or the server's terms have changed.
func (m *Machine) chooseHeartbeat() {
	f, s, terms := &m.fit, &m.cfg.Schedule, m.session.terms
	longest := max(millis(terms.MaxHeartbeatMillis), minWait)
	usual := min(cmp.Or(s.Heartbeat, max(millis(terms.HeartbeatMillis), minWait)), longest)
	fresh := nat.NewSearch(usual, s.MinHeartbeat, min(s.MaxHeartbeat, longest))
	if public := m.status.Public.Addr(); public != f.public || fresh != f.fresh {
		*f = fit{search: fresh, fresh: fresh, public: public}
	}
	m.status.Heartbeat = f.search.Heartbeat()
}

func (m *Machine) resumeFit(now time.Time) {
	nothingForgets := m.status.NAT.Kind == nat.Open && m.cfg.Schedule.MaxHeartbeat == 0
	if m.fit.phase == paused && !m.fit.search.Fixed() && !nothingForgets {
		m.nextTrial(now)
	}
}

func (m *Machine) nextTrial(now time.Time) {
	f := &m.fit
	if f.search.Silence() == 0 {
		m.rest(now)
		return
	}
	if f.side == 0 {
		f.side = m.newSocket()
	}
	f.enter(marking, time.Time{})
	m.start(&f.timer, DetectingFirewall, now)
}

func (m *Machine) rest(now time.Time) {
	m.fit.enter(resting, now.Add(m.jittered(m.cfg.Schedule.Recheck)))
}

func (m *Machine) tickFit(now time.Time) {
	f := &m.fit
	switch {
	case f.timer.Try(now):
		from, purpose := f.side, wire.Purpose_PURPOSE_MARK
		if f.phase == knocking {
			from, purpose = m.main, wire.Purpose_PURPOSE_KNOCK
		}
		m.pulse(now, from, &wire.Pulse{Purpose: purpose, Try: uint32(f.timer.Tries())}, &f.asked)
	case f.timer.RunOut(now): // the server is silent, which says nothing about the mapping
		m.rest(now)
	case !reached(f.at, now):
	case f.phase == resting:
		if f.search.Silence() == 0 {
			f.search.Reopen()
		}
		m.nextTrial(now)
	case f.phase == silent:
		f.enter(knocking, time.Time{})
		m.start(&f.timer, DetectingFirewall, now)
	case f.phase == knocking:
		m.endTrial(now, false)
	}
}

func (m *Machine) onFitEcho(now time.Time, on Socket, echo *wire.Echo) bool {
	f := &m.fit
	switch control := echo.Kind == wire.EchoKind_ECHO_KIND_CONTROL; {
	case f.phase == marking && control:
		f.enter(silent, now.Add(f.search.Silence()))
	case f.phase == knocking && control:
		f.asked.controls++
		if !f.asked.conclusive(m.cfg.Schedule.DetectingFirewall.Tries) {
			m.start(&f.timer, DetectingFirewall, now)
		} else {
			f.timer.Stop()
			f.at = now.Add(m.grace())
		}
	case f.phase == knocking && on == f.side:
		m.endTrial(now, true)
	default:
		return false
	}
	return true
}

func (m *Machine) endTrial(now time.Time, survived bool) {
	m.fit.search.Record(survived)
	was := m.status.Heartbeat
	m.status.Heartbeat = m.fit.search.Heartbeat()
	if m.status.Heartbeat < was {
		m.Beat(now)
	}
	m.nextTrial(now)
}
