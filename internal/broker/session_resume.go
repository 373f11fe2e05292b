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
// queues.grace, whatever the Expiry. Only durable subscriptions collect a topic's messages meanwhile.

// maxStoredSessions limits the exclusive sessions that a gateway knows, connected or not.
const maxStoredSessions = 100_000

type sessionKey struct{ tokenName, clientID string }

// A storedSession is what outlives an exclusive Session. It holds on to neither the connection nor the front end.
type storedSession struct {
	key    sessionKey
	closed chan struct{}
	conn   SessionConn // nil once closed; guarded by storedSessions.mu

	// These are set when the Session closes.
	resumable                bool
	instance                 uint64
	lastCallID, lastDelivery uint64
	consumers                []Consumer // with only their ids, options and last tags
}

// storedSessions has the latest exclusive session of each client.
type storedSessions struct {
	mu     sync.Mutex
	latest map[sessionKey]*storedSession
	ends   map[*storedSession]time.Time // of those among them that are closed
}

// replace makes s the latest session of its client. It closes the one before, and waits
// for that to end. It returns that one if s is to resume it, and otherwise discards it.
func (all *storedSessions) replace(s *Session) (previous *storedSession, _ *wire.Failure) {
	if !s.options.Exclusive && !s.options.Resume && s.options.Expiry == 0 {
		return nil, nil
	}
	key := sessionKey{s.client.claims.Name, s.options.ClientID}
	all.mu.Lock()
	previous = all.latest[key]
	if previous == nil && len(all.latest) >= maxStoredSessions {
		all.mu.Unlock()
		return nil, wire.Fail(wire.Code_CODE_BUSY, "this gateway has %d sessions with a client id, which is the limit; use shorter expiries", maxStoredSessions)
	}
	if all.latest == nil {
		all.latest = make(map[sessionKey]*storedSession)
		all.ends = make(map[*storedSession]time.Time)
	}
	s.stored = &storedSession{key: key, closed: make(chan struct{}), conn: s.conn}
	all.latest[key] = s.stored
	delete(all.ends, previous)
	if previous != nil && previous.conn != nil {
		previous.conn.Close(wire.Fail(wire.Code_CODE_REPLACED, "the client %.64q has connected again; give each program its own client id", key.clientID))
	}
	all.mu.Unlock()
	if previous == nil {
		return nil, nil
	}
	<-previous.closed
	if !s.options.Resume || !previous.resumable {
		return nil, nil
	}
	return previous, nil
}

// suspend stores what a closed session leaves behind, and starts its expiry.
func (all *storedSessions) suspend(s *Session) {
	stored := s.stored
	if stored == nil {
		return
	}
	stored.resumable = s.options.Expiry > 0
	stored.instance = s.client.instance
	stored.lastCallID = s.lastCallID
	stored.lastDelivery = s.lastDelivery
	for _, id := range slices.Sorted(maps.Keys(s.consumers)) {
		if c := s.consumers[id]; !c.options.Browse {
			stored.consumers = append(stored.consumers, Consumer{id: id, options: c.options, lastTag: c.lastTag})
		}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	stored.conn = nil
	if all.latest[stored.key] == stored {
		all.ends[stored] = time.Now().Add(s.options.Expiry)
	}
	close(stored.closed)
}

// expire discards the sessions that have not been resumed in time. The Monitor calls it.
func (all *storedSessions) expire(now time.Time) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for stored, end := range all.ends {
		if !now.Before(end) {
			delete(all.ends, stored)
			delete(all.latest, stored.key)
		}
	}
}

// resume takes over the counters and the consumers of a session that has closed.
func (s *Session) resume(previous *storedSession) {
	s.lastCallID = previous.lastCallID
	s.lastDelivery = previous.lastDelivery
	for _, c := range previous.consumers {
		c.session = s
		s.client.resumeDeliveries(&wire.Subscribe{Id: c.id, After: c.lastTag})
		c.start(s.reportFailure)
	}
}
