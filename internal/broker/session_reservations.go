package broker

import (
	"strings"
	"sync"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A session reserves its identity, if it is Unique, and the temporary destinations that it declares.

// maxTemporary limits what one session has every gateway remember. The queues have a lower limit on temporary queues.
const maxTemporary = 1024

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

func (s *Session) temporaryReservation(dest string) reservation {
	return reservation{group: s.reservationGroup("temporary"), value: dest}
}

func (s *Session) checkOwnsTemporary(dest string) *wire.Failure {
	if name.KindOf(dest) == name.Agent || name.Owner(dest) != s.InstanceName() {
		return invalid("%.200q is not a temporary destination of this connection; only its own connection creates and deletes one", dest)
	}
	return nil
}

// CreateTemporary declares one of the session's temporary queues or topics. Repeating it is harmless.
func (s *Session) CreateTemporary(dest string, done Done) {
	failure := s.checkOwnsTemporary(dest)
	if failure == nil && !s.reservations[s.temporaryReservation(dest)] && len(s.reservations)-s.identityReservations >= maxTemporary {
		failure = wire.Fail(wire.Code_CODE_QUEUE_FULL, "a connection has at most %d temporary destinations; delete some", maxTemporary)
	}
	if failure != nil {
		done(failure)
		return
	}
	s.reserve(s.temporaryReservation(dest))
	if name.KindOf(dest) == name.Topic {
		s.client.AwaitCluster() // Nothing else would keep a client from flooding the trunks with these.
		done(nil)
		return
	}
	answer := s.postDone(func(failure *wire.Failure) {
		if failure != nil {
			s.release(s.temporaryReservation(dest))
		}
		done(failure)
	})
	s.conn.Fail(s.client.createQueue(dest, s.nextCallID(), answer))
}

// createQueue has the queues create dest, by way of a consumer without credit that ends at once. The id must be unused.
func (c *Client) createQueue(dest string, id uint64, done func(*wire.Failure)) error {
	cost := unwindowedCost(2)
	if err := c.beginCall(cost); err != nil {
		return err
	}
	queues := c.broker.queues
	var first sync.Once // A cluster may answer again.
	queues.Subscribe(c.instanceKey, &wire.Subscribe{Id: id, To: dest}, nil, func(a *wire.Answer) {
		first.Do(func() {
			queues.Cancel(c.instanceKey, &wire.Cancel{Subscription: id}, func() { c.endCall(cost) })
			done(a.Failure)
		})
	})
	return nil
}

// DeleteTemporary deletes one of the session's temporary destinations, with its messages. A queue must have no consumer.
func (s *Session) DeleteTemporary(dest string, done Done) {
	if failure := s.checkOwnsTemporary(dest); failure != nil {
		done(failure)
		return
	}
	deleted := ignoringGone(func(failure *wire.Failure) {
		if failure == nil {
			s.release(s.temporaryReservation(dest))
		}
		done(failure)
	})
	if name.KindOf(dest) == name.Topic {
		deleted(nil)
		return
	}
	query := func(page PageFunc) {
		s.client.Query(s.client.broker.queues.Delete, &wire.QueueQuery{Queue: dest}, page)
	}
	s.afterCommits(func() { s.queryToEnd(query, deleted) })
}

// WatchTemporary calls changed for each temporary destination that another session with the same token name has
// declared, on any gateway, and later for each that comes or goes. It replaces any earlier function; nil ends the calls.
func (s *Session) WatchTemporary(changed func(dest string, exists bool)) {
	if s.unwatch != nil {
		s.unwatch()
		s.unwatch = nil
	}
	if changed == nil {
		return
	}
	s.unwatch = s.client.broker.reservations.watch(s.temporaryReservation("").group, func(dest string, reserved bool) {
		if size := wire.LiveCost(len(dest)); name.Owner(dest) != s.InstanceName() && s.conn.Reserve(size) {
			sessionOutbound{s}.postReserved(size, func() { changed(dest, reserved) })
		}
	})
}
