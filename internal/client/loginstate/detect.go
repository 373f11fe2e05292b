package loginstate

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

// NAT detection has two tests. The filtering test (state DetectingFirewall) asks the server to
// send Echoes from its second port and its second address, and sees which get in. The mapping
// test (state DetectingNAT) sends to those addresses, and sees whether the terminal's public
// address stays the same. Filtering comes first, because the mapping test opens the filter to
// the very addresses that the filtering test needs to be unknown.

// minEchoGrace is the shortest time that another Echo is given to arrive after the control Echo.
const minEchoGrace = 100 * time.Millisecond

// detection holds the data of both tests.
type detection struct {
	seen            nat.Evidence
	endAt           time.Time // when the filtering test ends; set once enough control Echoes have arrived
	noSecondAddress bool      // for some probe, the server had no second address to send an Echo from
	restarts        int       // how often the filtering test's schedule has been restarted

	target netip.AddrPort  // where the current mapping probe goes
	result *netip.AddrPort // the field of seen that the probe's answer fills
}

// secondAddress returns the server's second IP address with its first port, if there is one.
func (s *session) secondAddress() netip.AddrPort {
	secondAddress := wire.ParseAddress(s.granted.Other)
	if secondAddress.Addr().Is4() != s.server.Addr().Is4() {
		return netip.AddrPort{} // the login was sent over IPv4 and IPv6, and the other family answered first
	}
	return secondAddress
}

func (m *Machine) startDetection(now time.Time) {
	m.detection = detection{}
	m.status.NAT = nat.Verdict{}
	m.enter(DetectingFirewall, now)
}

func (m *Machine) tickFirewall(now time.Time) {
	seen := &m.detection.seen
	switch {
	case m.try(now):
		m.sendStatePulse(now, &wire.Pulse{Purpose: wire.Purpose_PURPOSE_FILTERING})
	case reached(m.detection.endAt, now): // the control Echoes got in, so the missing ones were filtered
		seen.FromOtherPort = cmp.Or(seen.FromOtherPort, nat.No)
		if !m.detection.noSecondAddress {
			seen.FromOtherAddress = nat.No
		}
		m.startMappingTest(now)
	case !m.timedOut(now): // the cases below handle the end of the tries
	case m.detection.restarts < m.session.pending.controlEchoes: // a burst of loss; each control Echo allows one more round
		m.detection.restarts++
		m.startTimer(&m.timer, DetectingFirewall, now)
	default: // not even control Echoes get in, which says nothing about a filter
		m.startMappingTest(now)
	}
}

// onFirewallControl sends the next probe at once, since the server sent the other Echoes of
// this probe before the control Echo. After enough probes it schedules the end of the test.
func (m *Machine) onFirewallControl(now time.Time, echo *wire.Echo) {
	m.detection.noSecondAddress = m.detection.noSecondAddress || echo.Alone
	if !m.session.pending.conclusive(m.cfg.Schedule.DetectingFirewall.Tries) {
		m.startTimer(&m.timer, DetectingFirewall, now)
		return
	}
	m.timer.Stop()
	m.detection.endAt = now.Add(m.echoGrace() + millis(m.session.granted.OtherLagMillis))
}

// echoGrace returns how long another Echo may lag behind its control Echo.
func (m *Machine) echoGrace() time.Duration { return max(m.status.RTT, minEchoGrace) }

// onUnsolicitedEcho records an Echo from an address that the socket has not sent to. It checks
// the datagram's source, because a proxy in front of the server may have rewritten that.
func (m *Machine) onUnsolicitedEcho(now time.Time, path socket.Path, echo *wire.Echo) bool {
	seen := &m.detection.seen
	server := m.session.server
	switch {
	case echo.Kind == wire.EchoKind_ECHO_KIND_OTHER_ADDRESS && path.Remote.Addr() != server.Addr():
		seen.FromOtherAddress = nat.Yes
	case echo.Kind == wire.EchoKind_ECHO_KIND_OTHER_PORT && path.Remote != server:
		seen.FromOtherPort = nat.Yes
	default:
		return false
	}
	if seen.FromOtherAddress == nat.Yes || !m.session.secondAddress().IsValid() {
		m.startMappingTest(now)
	}
	return true
}

// startMappingTest probes the server's second address, or its second port if it has only one address.
func (m *Machine) startMappingTest(now time.Time) {
	s := &m.session
	seen := &m.detection.seen
	seen.Local, seen.Public = m.status.Local, m.status.Public
	if secondAddress := s.secondAddress(); secondAddress.IsValid() {
		m.probeMapping(now, secondAddress, &seen.AtOtherAddress)
	} else {
		m.probeMapping(now, netip.AddrPortFrom(s.server.Addr(), uint16(s.granted.SecondPort)), &seen.AtOtherPort)
	}
}

func (m *Machine) probeMapping(now time.Time, target netip.AddrPort, result *netip.AddrPort) {
	m.detection.target = target
	m.detection.result = result
	m.enter(DetectingNAT, now)
}

// tickNAT sends a mapping probe if one is due. A Pulse goes to the login port beside each probe,
// so that an unanswered probe can be told from a lost session.
func (m *Machine) tickNAT(now time.Time) {
	switch {
	case m.try(now):
		m.sendStatePulse(now, &wire.Pulse{Purpose: wire.Purpose_PURPOSE_MAPPING})
		probe := wire.NewDatagram(wire.DatagramReflect, m.nonce, nil, wire.EchoSize)
		m.send(Datagram{Socket: m.main, To: m.detection.target, Data: probe})
	case !m.timedOut(now): // the cases below handle the end of the tries
	case m.session.pending.controlEchoes > 0:
		m.finishDetection(now)
	default:
		m.startLocating(now)
	}
}

// onReflection records the answer to a mapping probe. If the second address sees another public
// address than the first, one more probe finds out whether the mapping depends on the port too.
func (m *Machine) onReflection(now time.Time, d wire.Datagram) bool {
	var reflection wire.Reflection
	if wire.UnmarshalPadded(d.Body, &reflection) != nil {
		return false
	}
	seen := &m.detection.seen
	*m.detection.result = wire.ParseAddress(reflection.Public)
	if m.detection.result == &seen.AtOtherAddress && seen.AtOtherAddress != seen.Public {
		target := netip.AddrPortFrom(m.session.secondAddress().Addr(), uint16(m.session.granted.OtherSecondPort))
		m.probeMapping(now, target, &seen.AtOtherBoth)
	} else {
		m.finishDetection(now)
	}
	return true
}

// finishDetection turns the evidence into a verdict and starts the heartbeats.
func (m *Machine) finishDetection(now time.Time) {
	seen := m.detection.seen
	if seen.Public != m.status.Public { // the mapping changed during the test, so the evidence is void
		seen = nat.Evidence{Local: m.status.Local, Public: m.status.Public}
	}
	seen.Server = m.session.server.Addr()
	m.status.NAT = seen.Verdict()
	m.heartbeat = heartbeat{first: true}
	m.enter(Heartbeating, now) // the first heartbeat reports the verdict
	m.resumeTuner(now)
}
