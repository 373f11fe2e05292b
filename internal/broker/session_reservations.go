package broker

import (
	"strings"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A session reserves its identity, if it is Unique, and the temporary destinations that it declares.

// reservationGroup returns the name of a group that only sessions with the same token name use.
func (s *Session) reservationGroup(parts ...string) string {
	return s.client.claims.Name + "\x00" + strings.Join(parts, "\x00")
}

func (s *Session) reserve(res reservation) {
	if s.reservations[res] {
		return
	}
	if s.reservations == nil {
		s.reservations = make(map[reservation]bool)
	}
	s.reservations[res] = true
	s.client.broker.reservations.add(res)
}

func (s *Session) release(res reservation) {
	if s.reservations[res] {
		delete(s.reservations, res)
		s.client.broker.reservations.remove(res)
	}
}

func (s *Session) releaseReservations() {
	s.WatchTemporary(nil)
	for res := range s.reservations {
		s.release(res)
	}
}

// reserveIdentity refuses the session if another instance has its client id, or its token if that is not shared.
//
// It reserves first, and looks for rivals once all gateways have its reservations. By then any rival's reservation has come back
// the same way. So of two sessions that open at the same moment, at least one is refused.
func (s *Session) reserveIdentity() *wire.Failure {
	clientID := reservation{group: s.reservationGroup("client id", s.options.ClientID), value: s.InstanceName()}
	token := reservation{group: s.reservationGroup("token"), value: s.InstanceName()}
	s.reserve(clientID)
	sole := !name.IsTemporary(s.Name())
	if sole {
		s.reserve(token)
	}
	s.identityReservations = len(s.reservations)
	s.client.AwaitCluster()
	switch reservations := s.client.broker.reservations; {
	case sole && reservations.contested(token):
		return wire.Fail(wire.Code_CODE_REFUSED,
			"the token of %q is in use, and holds one connection; for a connection pool or several processes, issue it with `mooring token --shared`", s.Name())
	case reservations.contested(clientID):
		return wire.Fail(wire.Code_CODE_REPLACED, "the client id %q is in use; close the other connection, or give each its own", s.options.ClientID)
	}
	return nil
}
