package loginstate

import (
	"net/netip"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

// A session is the terminal's side of a login session.
type session struct {
	channel      *noise.Channel    // encrypts Pulses and decrypts Echoes
	server       netip.AddrPort    // the address that the login's answer came from
	granted      *wire.LoginResult // the login server's answer: its intervals, ports and addresses
	pending      exchange          // the current state's request
	acknowledged totals            // the totals in the last heartbeat that was answered
}

// An exchange records the tries of one request. An Echo counts only if it answers one of them.
type exchange struct {
	tries         []sentPulse
	controlEchoes int // how many control Echoes have come back
}

type sentPulse struct {
	counter uint32
	at      time.Time
}

// sentAt returns when the Pulse that echo answers was sent, if it is one of this exchange.
func (e *exchange) sentAt(echo *wire.Echo) (time.Time, bool) {
	i := slices.IndexFunc(e.tries, func(s sentPulse) bool { return s.counter == echo.Pulse })
	if i < 0 {
		return time.Time{}, false
	}
	return e.tries[i].at, true
}

// conclusive reports whether enough control Echoes have arrived to conclude that a missing
// Echo of another kind was filtered and not just lost. That takes the usual number, plus one
// for each try that went unanswered, up to twice the usual number.
func (e *exchange) conclusive(usual int) bool {
	return e.controlEchoes >= usual+min(len(e.tries)-e.controlEchoes, usual)
}

// sendPulse encrypts p, sends it to the login server, and records it as a try of the exchange.
func (m *Machine) sendPulse(now time.Time, from Socket, p *wire.Pulse, of *exchange) {
	s := &m.session
	// Tell the server how long the next Pulse may take, so that it keeps the session until then.
	p.WithinMillis = uint32(max(m.status.Heartbeat, m.timer.Next().Sub(now)).Milliseconds())
	p.RttMicros = uint32(m.status.RTT.Microseconds())
	of.tries = append(of.tries, sentPulse{counter: uint32(s.channel.Counter()), at: now})
	// The server never answers with more bytes than it received, so pad to the size of the Echoes.
	m.send(Datagram{Socket: from, To: s.server, Data: s.channel.Seal(nil, p, p.Purpose.Echoes()*wire.EchoSize)})
}

// sendStatePulse sends p from the main socket, as a try of the current state's request.
func (m *Machine) sendStatePulse(now time.Time, p *wire.Pulse) {
	p.Try = uint32(m.timer.Tries())
	m.sendPulse(now, m.main, p, &m.session.pending)
}

// onSealed decrypts an Echo and passes it to the part of the machine that asked for it.
func (m *Machine) onSealed(now time.Time, on Socket, path socket.Path, b []byte) bool {
	var echo wire.Echo
	if _, err := m.session.channel.Open(b, &echo); err != nil {
		return false
	}
	if echo.Kind == wire.EchoKind_ECHO_KIND_FAREWELL {
		// The server has ended the session. Start again at a random time within the period it gives.
		delay := time.Duration(m.random.Float64() * float64(millis(echo.SpreadMillis)))
		m.startLocating(now.Add(delay))
		return true
	}
	if _, ok := m.tuner.pending.sentAt(&echo); ok {
		return m.onTunerEcho(now, on, &echo)
	}
	at, ok := m.session.pending.sentAt(&echo)
	control := echo.Kind == wire.EchoKind_ECHO_KIND_CONTROL
	expected := control || m.status.State == DetectingFirewall // only the filtering test asks for other Echoes
	if !ok || on != m.main || !expected {
		return false
	}
	public := wire.ParseAddress(echo.Public)
	moved := public != m.status.Public
	m.status.RTT = now.Sub(at)
	m.status.Local = path.Local
	m.status.Public = public
	if !control {
		return m.onUnsolicitedEcho(now, path, &echo)
	}
	m.session.pending.controlEchoes++
	switch m.status.State {
	case DetectingFirewall:
		m.onFirewallControl(now, &echo)
	case Heartbeating:
		m.onHeartbeatAnswer(now, moved)
	}
	return true
}

// totals counts what has gone wrong. Heartbeats carry the counts to the login server's metrics.
type totals struct {
	retries, timeouts [Heartbeating]uint32 // by state; index 0 is Locating
	ignored           uint32               // datagrams that were not expected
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
