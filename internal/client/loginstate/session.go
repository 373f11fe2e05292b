package loginstate

import (
	"net/netip"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

type session struct {
	channel      *noise.Channel
	server       netip.AddrPort
	terms        *wire.LoginResult
	asked        exchange // of the present state
	acknowledged totals   // as of the last heartbeat that was answered
}

// An exchange is the tries of one question, and so the Echoes that still count.
type exchange struct {
	tries    []sent
	controls int // how many came back
}

type sent struct {
	counter uint32
	at      time.Time
}

// sentAt returns when the Pulse that echo answers was sent, if it is one of this exchange.
func (e *exchange) sentAt(echo *wire.Echo) (time.Time, bool) {
	i := slices.IndexFunc(e.tries, func(s sent) bool { return s.counter == echo.Pulse })
	if i < 0 {
		return time.Time{}, false
	}
	return e.tries[i].at, true
}

// conclusive reports whether enough controls have come for the lack of another
// Echo to mean something: the usual number, and up to as many again if some were lost.
func (e *exchange) conclusive(usual int) bool {
	return e.controls >= usual+min(len(e.tries)-e.controls, usual)
}

// pulse sends p to the login server, as a try of the given exchange.
func (m *Machine) pulse(now time.Time, from Socket, p *wire.Pulse, of *exchange) {
	s := &m.session
	p.WithinMillis = uint32(max(m.status.Heartbeat, m.timer.Next().Sub(now)).Milliseconds())
	p.RttMicros = uint32(m.status.RTT.Microseconds())
	of.tries = append(of.tries, sent{uint32(s.channel.Counter()), now})
	m.send(Datagram{Socket: from, To: s.server, Data: s.channel.Seal(nil, p, p.Purpose.Echoes()*wire.EchoSize)})
}

// ask sends a try of the present state's question.
func (m *Machine) ask(now time.Time, p *wire.Pulse) {
	p.Try = uint32(m.timer.Tries())
	m.pulse(now, m.main, p, &m.session.asked)
}

func (m *Machine) onSealed(now time.Time, on Socket, path socket.Path, b []byte) bool {
	var echo wire.Echo
	if _, err := m.session.channel.Open(b, &echo); err != nil {
		return false
	}
	if echo.Kind == wire.EchoKind_ECHO_KIND_FAREWELL {
		m.locate(now.Add(time.Duration(m.random.Float64() * float64(millis(echo.SpreadMillis)))))
		return true
	}
	if _, ok := m.fit.asked.sentAt(&echo); ok {
		return m.onFitEcho(now, on, &echo)
	}
	at, ok := m.session.asked.sentAt(&echo)
	control := echo.Kind == wire.EchoKind_ECHO_KIND_CONTROL
	if !ok || on != m.main || !control && m.status.State != DetectingFirewall {
		return false
	}
	public := wire.ParseAddress(echo.Public)
	moved := public != m.status.Public
	m.status.RTT, m.status.Local, m.status.Public = now.Sub(at), path.Local, public
	if !control {
		return m.onStranger(now, path, &echo)
	}
	m.session.asked.controls++
	switch m.status.State {
	case DetectingFirewall:
		m.onFirewallControl(now, &echo)
	case Heartbeating:
		m.onHeartbeatAnswer(now, moved)
	}
	return true
}

// totals count what went wrong, for the login server's metrics.
type totals struct {
	retries, timeouts [Heartbeating]uint32 // by state, from Locating on
	ignored           uint32
}

func (t *totals) subtract(u totals) {
	for i := range t.retries {
		t.retries[i] -= u.retries[i]
		t.timeouts[i] -= u.timeouts[i]
	}
	t.ignored -= u.ignored
}

func trimZeros(counts []uint32) []uint32 {
	for len(counts) > 0 && counts[len(counts)-1] == 0 {
		counts = counts[:len(counts)-1]
	}
	return counts
}

func millis(n uint32) time.Duration { return time.Duration(n) * time.Millisecond }
