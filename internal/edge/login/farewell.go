package login

import (
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// sendFarewellToAll ends every session when the server stops. The terminals are told to spread
// their next logins over the time that a server with these settings needs to take them all.
func (s *Server) sendFarewellToAll() {
	all := s.sessions.removeAll()
	spread := time.Duration(len(all)) * time.Second / time.Duration(s.settings.Rate)
	for _, state := range all {
		s.sendFarewell(state, spread)
	}
}

// sendFarewell tells a terminal that its session has been removed. If the datagram is lost, the
// terminal finds out when its heartbeats go unanswered.
func (s *Server) sendFarewell(state *sessionState, spread time.Duration) {
	farewell := &wire.Echo{Kind: wire.EchoKind_ECHO_KIND_FAREWELL, SpreadMillis: uint32(spread.Milliseconds())}
	s.send(state.channel.Seal(nil, farewell, 0), state.path)
}
