package broker

import (
	"strings"
	"sync"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A session claims its identity, if it is Unique, and the temporary destinations that it declares.

// maxTemporary limits what one session has every gateway remember. The queues have a lower limit on temporary queues.
const maxTemporary = 1024

// claimGroup returns the name of a group that only sessions with the same token name use.
func (s *Session) claimGroup(parts ...string) string {
	return s.client.claims.Name + "\x00" + strings.Join(parts, "\x00")
}

func (s *Session) claim(c claim) {
	if s.claims[c] {
		return
	}
	if s.claims == nil {
		s.claims = make(map[claim]bool)
	}
	s.claims[c] = true
	s.client.broker.claims.add(c)
}

func (s *Session) release(c claim) {
	if s.claims[c] {
		delete(s.claims, c)
		s.client.broker.claims.remove(c)
	}
}

func (s *Session) releaseClaims() {
	s.WatchTemporary(nil)
	for c := range s.claims {
		s.release(c)
	}
}

// claimIdentity refuses the session if another instance has its client id, or its token if that is not shared.
//
// It claims first, and looks for rivals once all gateways have its claims. By then any rival's claim has come back
// the same way. So of two sessions that open at the same moment, at least one is refused.
func (s *Session) claimIdentity() *wire.Failure {
	clientID := claim{group: s.claimGroup("client id", s.options.ClientID), value: s.InstanceName()}
	token := claim{group: s.claimGroup("token"), value: s.InstanceName()}
	s.claim(clientID)
	sole := !name.IsTemporary(s.Name())
	if sole {
		s.claim(token)
	}
	s.identityClaims = len(s.claims)
	s.client.AwaitCluster()
	switch claims := s.client.broker.claims; {
	case sole && claims.contested(token):
		return wire.Fail(wire.Code_CODE_REFUSED,
			"the token of %q is in use, and holds one connection; for a connection pool or several processes, issue it with `mooring token --shared`", s.Name())
	case claims.contested(clientID):
		return wire.Fail(wire.Code_CODE_REPLACED, "the client id %q is in use; close the other connection, or give each its own", s.options.ClientID)
	}
	return nil
}

func (s *Session) temporaryClaim(dest string) claim {
	return claim{group: s.claimGroup("temporary"), value: dest}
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
	if failure == nil && !s.claims[s.temporaryClaim(dest)] && len(s.claims)-s.identityClaims >= maxTemporary {
		failure = wire.Fail(wire.Code_CODE_QUEUE_FULL, "a connection has at most %d temporary destinations; delete some", maxTemporary)
	}
	if failure != nil {
		done(failure)
		return
	}
	s.claim(s.temporaryClaim(dest))
	if name.KindOf(dest) == name.Topic {
		done(nil)
		return
	}
	answer := s.postDone(func(failure *wire.Failure) {
		if failure != nil {
			s.release(s.temporaryClaim(dest))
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
			s.release(s.temporaryClaim(dest))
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
	s.unwatch = s.client.broker.claims.watch(s.temporaryClaim("").group, func(dest string, claimed bool) {
		if name.Owner(dest) != s.InstanceName() {
			s.post(func() { changed(dest, claimed) })
		}
	})
}
