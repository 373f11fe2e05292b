package loginstate

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

// Filtering is tested before mapping, because the mapping test sends to the
// very addresses that the filter must not know yet.

// minGrace is the least time that an Echo is given to arrive after its control.
const minGrace = 100 * time.Millisecond

type detection struct {
	seen     nat.Evidence
	endAt    time.Time // set once enough controls are in: when the filtering test ends
	alone    bool      // some probe got no Echo from a second address because none was sent
	restarts int       // of the filtering test's schedule

	target netip.AddrPort  // of the present mapping probe
	result *netip.AddrPort // the field of seen that its answer fills
}

// other returns the first port of the server's second address, if it has one.
func (s *session) other() netip.AddrPort {
	other := wire.ParseAddress(s.terms.Other)
	if other.Addr().Is4() != s.server.Addr().Is4() {
		return netip.AddrPort{} // the login went out in both families, and the other came first
	}
	return other
}

func (m *Machine) detect(now time.Time) {
	m.detection, m.status.NAT = detection{}, nat.Verdict{}
	m.enter(DetectingFirewall, now)
}

func (m *Machine) tickFirewall(now time.Time) {
	seen := &m.detection.seen
	switch {
	case m.try(now):
		m.ask(now, &wire.Pulse{Purpose: wire.Purpose_PURPOSE_FILTERING})
	case reached(m.detection.endAt, now): // the controls got in, so what is missing was kept out
		seen.FromOtherPort = cmp.Or(seen.FromOtherPort, nat.No)
		if !m.detection.alone {
			seen.FromOtherAddress = nat.No
		}
		m.detectNAT(now)
	case !m.runOut(now):
	case m.detection.restarts < m.session.asked.controls: // a burst of loss; each control earns one more round
		m.detection.restarts++
		m.start(&m.timer, DetectingFirewall, now)
	default: // not even controls get in, which says nothing about a filter
		m.detectNAT(now)
	}
}

// onFirewallControl sends the next try at once: this one has had its chance.
func (m *Machine) onFirewallControl(now time.Time, echo *wire.Echo) {
	m.detection.alone = m.detection.alone || echo.Alone
	if !m.session.asked.conclusive(m.cfg.Schedule.DetectingFirewall.Tries) {
		m.start(&m.timer, DetectingFirewall, now)
		return
	}
	m.timer.Stop()
	m.detection.endAt = now.Add(m.grace() + millis(m.session.terms.OtherLagMillis))
}

func (m *Machine) grace() time.Duration { return max(m.status.RTT, minGrace) }

// onStranger takes an Echo from an address that the socket has not sent to.
// Its source is checked, since a proxy before the server may have rewritten it.
func (m *Machine) onStranger(now time.Time, path socket.Path, echo *wire.Echo) bool {
	seen, server := &m.detection.seen, m.session.server
	switch {
	case echo.Kind == wire.EchoKind_ECHO_KIND_OTHER_ADDRESS && path.Remote.Addr() != server.Addr():
		seen.FromOtherAddress = nat.Yes
	case echo.Kind == wire.EchoKind_ECHO_KIND_OTHER_PORT && path.Remote != server:
		seen.FromOtherPort = nat.Yes
	default:
		return false
	}
	if seen.FromOtherAddress == nat.Yes || !m.session.other().IsValid() {
		m.detectNAT(now)
	}
	return true
}

func (m *Machine) detectNAT(now time.Time) {
	s, seen := &m.session, &m.detection.seen
	seen.Local, seen.Public = m.status.Local, m.status.Public
	if other := s.other(); other.IsValid() {
		m.probeMapping(now, other, &seen.AtOtherAddress)
	} else {
		m.probeMapping(now, netip.AddrPortFrom(s.server.Addr(), uint16(s.terms.SecondPort)), &seen.AtOtherPort)
	}
}

func (m *Machine) probeMapping(now time.Time, target netip.AddrPort, result *netip.AddrPort) {
	m.detection.target, m.detection.result = target, result
	m.enter(DetectingNAT, now)
}

func (m *Machine) tickNAT(now time.Time) {
	switch {
	case m.try(now):
		m.ask(now, &wire.Pulse{Purpose: wire.Purpose_PURPOSE_MAPPING})
		m.send(Datagram{Socket: m.main, To: m.detection.target, Data: wire.NewDatagram(wire.DatagramReflect, m.nonce, nil, wire.EchoSize)})
	case !m.runOut(now):
	case m.session.asked.controls > 0:
		m.conclude(now)
	default:
		m.locate(now)
	}
}

func (m *Machine) onReflection(now time.Time, d wire.Datagram) bool {
	var reflection wire.Reflection
	if wire.UnmarshalPadded(d.Body, &reflection) != nil {
		return false
	}
	seen := &m.detection.seen
	*m.detection.result = wire.ParseAddress(reflection.Public)
	if m.detection.result == &seen.AtOtherAddress && seen.AtOtherAddress != seen.Public {
		m.probeMapping(now, netip.AddrPortFrom(m.session.other().Addr(), uint16(m.session.terms.OtherSecondPort)), &seen.AtOtherBoth)
	} else {
		m.conclude(now)
	}
	return true
}

func (m *Machine) conclude(now time.Time) {
	seen := m.detection.seen
	if seen.Public != m.status.Public { // the mapping changed under the test
		seen = nat.Evidence{Local: m.status.Local, Public: m.status.Public}
	}
	seen.Server = m.session.server.Addr()
	m.status.NAT = seen.Verdict()
	m.beat = beat{first: true}
	m.enter(Heartbeating, now) // the first heartbeat reports the verdict
	m.resumeFit(now)
}
