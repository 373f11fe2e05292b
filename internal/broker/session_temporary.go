package broker

import (
	"sync"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A session with DeclaresTemporary reserves each of its temporary destinations, so that other sessions can learn of them.

// maxTemporary limits what one session has every gateway remember. The queues have a lower limit on temporary queues.
const maxTemporary = 1024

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
			s.postReserved(size, func() { changed(dest, reserved) })
		}
	})
}
