package login

import (
	"net/netip"
	"time"

	"github.com/mooring/mooring/internal/edge/stun"
	"github.com/mooring/mooring/internal/transport/socket"
)

// onSTUN answers a STUN Binding request, from another port or address if the request asks for that.
func (s *Server) onSTUN(now time.Time, request []byte, path socket.Path) dropReason {
	if s.stunLimit == nil || !s.stunLimit.Allow(now, path.Remote.Addr()) {
		return dropSTUNRate
	}
	// RFC 5780 needs the same two ports on both addresses.
	var otherAddress netip.AddrPort
	other, ok := s.secondAddressFor(path)
	if ok && other.first.Port() == s.ports.first && other.secondPort == s.ports.second {
		otherAddress = netip.AddrPortFrom(other.first.Addr(), s.ports.otherPort(path).Local.Port())
	}
	answer, err := stun.Respond(request, path.Remote, s.ports.public(path.Local), otherAddress)
	if err != nil {
		return dropMalformed
	}
	s.metrics.stun.Inc()
	if answer.ChangePort {
		path = s.ports.otherPort(path)
	}
	if answer.ChangeIP {
		s.sendFrom(now, other, answer.Data, path)
	} else {
		s.send(answer.Data, path)
	}
	return served
}
