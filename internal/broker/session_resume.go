package broker

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// A session with an Expiry outlives its connection, in this gateway's memory. The session that
// resumes it has the same instance name and the same consumers. It is given the unsettled messages
// again, marked as redelivered. The queues hold those for it, and its temporary destinations, for
// no longer than queues.grace. Only durable subscriptions collect a topic's messages meanwhile.

// maxResumable limits the sessions that a gateway keeps, connected or not.
const maxResumable = 100_000

type sessionKey struct{ tokenName, clientID string }

// resumableSessions holds the latest session of each client that asks for an Expiry or to Resume.
type resumableSessions struct {
	mu     sync.Mutex
	latest map[sessionKey]*Session
	ends   map[*Session]time.Time // of those among them that are closed
}

func (s *Session) key() sessionKey { return sessionKey{s.client.claims.Name, s.options.ClientID} }

// replace makes s the latest session of its client. It closes the one before, and waits
// for that to end. It returns that one if s is to resume it, and otherwise discards it.
func (r *resumableSessions) replace(s *Session) (previous *Session, _ *wire.Failure) {
	if !s.options.Resume && s.options.Expiry == 0 {
		return nil, nil
	}
	key := s.key()
	r.mu.Lock()
	previous = r.latest[key]
	if previous == nil && len(r.latest) >= maxResumable {
		r.mu.Unlock()
		return nil, wire.Fail(wire.Code_CODE_BUSY, "this gateway keeps %d sessions, which is the limit; connect without one, or use shorter expiries", maxResumable)
	}
	if r.latest == nil {
		r.latest = make(map[sessionKey]*Session)
		r.ends = make(map[*Session]time.Time)
	}
	s.closed = make(chan struct{})
	r.latest[key] = s
	delete(r.ends, previous)
	r.mu.Unlock()
	if previous == nil {
		return nil, nil
	}

	previous.conn.Close(wire.Fail(wire.Code_CODE_REPLACED, "the client %.64q has connected again; give each program its own client id", key.clientID))
	<-previous.closed
	if !s.options.Resume || previous.options.Expiry == 0 {
		previous.client.Leave()
		return nil, nil
	}
	return previous, nil
}

// suspend starts the expiry of a session that has closed.
func (r *resumableSessions) suspend(s *Session) {
	if s.closed == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.latest[s.key()] == s {
		r.ends[s] = time.Now().Add(s.options.Expiry)
	}
	close(s.closed)
}

// expire discards the sessions that have not been resumed in time. The Monitor calls it.
func (r *resumableSessions) expire(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for s, end := range r.ends {
		if !now.Before(end) {
			delete(r.ends, s)
			delete(r.latest, s.key())
			s.client.Leave()
		}
	}
}

// resume takes over the counters and the consumers of a session that has closed.
func (s *Session) resume(previous *Session) {
	s.lastCallID = previous.lastCallID
	s.lastDelivery = previous.lastDelivery
	for _, id := range slices.Sorted(maps.Keys(previous.consumers)) {
		old := previous.consumers[id]
		if !old.options.Browse {
			s.client.resumeDeliveries(&wire.Subscribe{Id: id, After: old.lastTag})
			c := &Consumer{session: s, id: id, options: old.options, lastTag: old.lastTag}
			c.start(s.reportFailure)
		}
	}
}
