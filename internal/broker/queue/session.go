package queue

import (
	"math/rand/v2"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A session is what the Engine remembers for an MQTT client, so that the client can resume on any gateway:
//
//   - its subscriptions, and a queue with their messages (session_subscribe.go, session_queue.go, session_shared.go);
//   - the packet ids and the stages of the deliveries that it has yet to settle (session_lease.go);
//   - the packet ids of the messages that it has sent exactly once, and has yet to release (session_received.go).
//
// All sessions of a token name are in that name's partition, as are its mailboxes and the queues that
// its sessions share. So a session's deliveries all come from one Engine, which gives out the packet ids.
type session struct {
	client  *client
	record  *storepb.SessionRecord
	queue   *queue
	account *sessionAccount
	endsAt  int64 // when its timer is due, or 0

	exactlyOnce  *topic.Filter // of its own subscriptions with QoS 2, or nil
	lastPacketID uint16
	received     map[uint16]struct{} // nil while there are none
}

// A sessionAccount is what the sessions of one token name use. It exists while there are any.
type sessionAccount struct {
	sessions, subscriptions int64
	sharedQueues            int64
	received                int64 // packet ids that have yet to be released
	backlog                 size
}

// sessions are those of one Engine.
type sessions struct {
	count    int64
	accounts map[string]*sessionAccount // by token name
	timers   deadlines[*session]
	policy   Declared // of all their queues
	retired  []*queue // see session_queue.go
	unowned  size     // of the messages in those
}

func newSessions(settings Settings) sessions {
	limits := settings.Sessions
	policy := Declared{MaxMessages: limits.MaxMessages, MaxBytes: limits.MaxBytes, DropOldest: limits.DropOldest, Tries: settings.Tries}
	return sessions{accounts: make(map[string]*sessionAccount), policy: policy}
}

// A sessionEnd is a cause for which a session ends.
type sessionEnd struct {
	label   string // for the count of sessions, or "" if the client has asked for the end
	dropped string // for the count of the messages that are dropped
	failure *wire.Failure
}

// ErrSessionEnded is how a connection learns that its session no longer exists, if the cause is not known any more.
var ErrSessionEnded = wire.Fail(wire.Code_CODE_QUEUE_FULL,
	"the session has ended, because it was full, or expired, or an operator deleted it; connect and subscribe again")

var (
	endedByClient   = sessionEnd{dropped: "purged"}
	endedByOperator = sessionEnd{label: "deleted", dropped: "purged", failure: ErrSessionEnded}
	endedByExpiry   = sessionEnd{label: "expired", dropped: "expired", failure: ErrSessionEnded}
	endedByOverflow = sessionEnd{label: "full", dropped: "overflow", failure: wire.Fail(wire.Code_CODE_QUEUE_FULL,
		"the session was full, and has ended; acknowledge sooner, or see queues.sessions and queues.total-messages")}
)

// ChangeSession applies a change to the session of a client that has joined. It calls done once that has taken effect in all partitions.
func (e *Engine) ChangeSession(client string, change *storepb.SessionChange, done func(*storepb.SessionAnswer, *wire.Failure)) {
	e.calls.submit(client, inFlow, func() {
		e.confirmOwnership()
		answer := new(storepb.SessionAnswer)
		c := e.clients[client]
		failure := e.changeSession(c, change, answer)
		answer.Stored = c != nil && c.session != nil
		var replicas []int
		if failure == nil && change.Kind != storepb.SessionChange_KIND_UNSUBSCRIBE {
			replicas = e.partitionsOfSubscriptions(client, change.Subscriptions)
		}
		e.afterDelivery(func() { done(answer, failure) }, replicas...)
	})
}

func (e *Engine) changeSession(c *client, change *storepb.SessionChange, answer *storepb.SessionAnswer) *wire.Failure {
	if c == nil {
		return ErrSessionEnded
	}
	s := c.session
	switch kind := change.Kind; {
	case kind == storepb.SessionChange_KIND_OPEN:
		return e.openSession(c, change, answer)
	case kind == storepb.SessionChange_KIND_CREATE:
		if failure := e.createSession(c, change, answer); c.session == nil {
			return failure
		}
		return e.addSubscriptions(c.session, change.Subscriptions, answer)
	case s == nil:
		return ErrSessionEnded
	case kind == storepb.SessionChange_KIND_SUBSCRIBE:
		return e.addSubscriptions(s, change.Subscriptions, answer)
	case kind == storepb.SessionChange_KIND_UNSUBSCRIBE:
		e.removeSubscriptions(s, change.Subscriptions)
	case kind == storepb.SessionChange_KIND_RELEASE:
		e.releasePacketIDs(s, change.PacketIds)
	case kind == storepb.SessionChange_KIND_CLOSE:
		s.record.Expiry = change.Expiry
		e.markSessionUnused(s, e.now)
	}
	return nil
}

// openSession resumes a client's session for its new connection, or else starts afresh.
func (e *Engine) openSession(c *client, change *storepb.SessionChange, answer *storepb.SessionAnswer) *wire.Failure {
	switch s := c.session; {
	case s == nil, s.record.Connection == change.Connection:
	case change.Resume && s.record.Expiry != 0:
		s.record.Connection = change.Connection
		s.record.Resumed = true
		s.record.Expiry = change.Expiry
		if !slices.Equal(s.record.Grants, change.Grants) {
			s.record.Grants = change.Grants
			e.bindSession(s, s.record.Subscriptions)
		}
		e.writeSession(s)
	default:
		e.endSession(s, endedByClient)
		e.destroyTemporaryQueues(c)
	}
	if s := c.session; s != nil {
		answer.Resumed = s.record.Resumed
		answer.Subscriptions = slices.Clone(s.record.Subscriptions)
		for id := range s.received {
			answer.Received = append(answer.Received, uint32(id))
		}
		e.turn.work += (len(answer.Subscriptions) + len(answer.Received)) / tagsPerUnit
		return nil
	}
	if change.Expiry == 0 {
		return nil
	}
	return e.createSession(c, change, answer)
}

// createSession gives a client a session without subscriptions, unless it has one.
func (e *Engine) createSession(c *client, change *storepb.SessionChange, answer *storepb.SessionAnswer) *wire.Failure {
	if c.session != nil {
		return nil
	}
	answer.Again = !e.clearRetired(name.SessionQueue(c.name))
	if answer.Again {
		return nil
	}
	if failure := e.checkNewSession(name.Base(c.name)); failure != nil {
		return failure
	}
	e.writeSession(e.registerSession(c, &storepb.SessionRecord{Connection: change.Connection, Expiry: change.Expiry, Grants: change.Grants}))
	return nil
}

func (e *Engine) checkNewSession(tokenName string) *wire.Failure {
	if limit := e.settings.Sessions.Max; e.sessions.count+e.otherPartitions.Sessions >= limit {
		return wire.Fail(wire.Code_CODE_QUEUE_FULL, "%d sessions are stored, which is the limit; give them shorter expiries, or raise queues.sessions.max", limit)
	}
	if a, quota := e.sessions.accounts[tokenName], e.settings.Quota.Sessions; a != nil && a.sessions >= quota {
		e.metrics.quotas.WithLabelValues("sessions").Inc()
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"%q has %d stored sessions, which is its quota; keep each client's id the same, or raise queues.quota.sessions", tokenName, quota)
	}
	return e.checkSpace()
}

// registerSession puts a new or loaded session into memory.
func (e *Engine) registerSession(c *client, record *storepb.SessionRecord) *session {
	tokenName := name.Base(c.name)
	a := e.sessions.accounts[tokenName]
	if a == nil {
		a = new(sessionAccount)
		e.sessions.accounts[tokenName] = a
	}
	a.sessions++
	a.subscriptions += int64(len(record.Subscriptions))
	e.sessions.count++

	// The packet ids continue at a random place, so that one which was freed just before a restart is unlikely to come next.
	s := &session{client: c, record: record, account: a, lastPacketID: uint16(rand.Uint32())}
	c.session = s
	s.queue = e.ensureQueue(name.SessionQueue(c.name), "")
	s.queue.sessions.owner = s
	s.queue.countBacklogIn(&a.backlog)
	e.bindOwnQueue(s)
	// A shared queue keeps its stored binding. That also covers the grants of the members that have yet to be loaded.
	for _, sub := range record.Subscriptions {
		if sub.Group != "" {
			e.joinSharedQueue(s, sub)
		}
	}
	return s
}

func (e *Engine) loadSession(key, value []byte) error {
	record := new(storepb.SessionRecord)
	if err := proto.Unmarshal(value, record); err != nil {
		return err
	}
	e.registerSession(e.ensureClient(string(key)), record)
	return nil
}

func (e *Engine) writeSession(s *session) {
	e.putRecord([]byte(sessionPrefix+s.client.name), s.record)
	e.turn.work += 1 + len(s.record.Subscriptions)/tagsPerUnit
	e.turn.sync = true
}

// suspendSession is called when a client whose session has an expiry has not come back within the grace period.
func (e *Engine) suspendSession(s *session) {
	c := s.client
	if c.sink != nil {
		e.disconnect(c)
	}
	for _, consumer := range slices.Clone(c.consumers) {
		e.abandon(consumer)
	}
	if s.record.UnusedSince == 0 { // Its gateway has not been able to say that the connection has ended.
		e.markSessionUnused(s, e.now-(e.uptime-c.disconnectedAt))
	}
}

// markSessionUnused records since when a session's client has been away, and starts the expiry.
func (e *Engine) markSessionUnused(s *session, since int64) {
	s.record.UnusedSince = since
	e.writeSession(s)
	e.startSessionTimer(s, 0)
}

// startSessionTimer has an unused session end after its expiry, but not before a given time. One without an expiry ends with its client.
func (e *Engine) startSessionTimer(s *session, notBefore int64) {
	e.sessions.timers.remove(s.endsAt, s.queue.number)
	if s.record.Expiry != 0 {
		s.endsAt = max(s.record.UnusedSince+int64(min(s.record.Expiry, maxWait)), notBefore)
		e.sessions.timers.add(s.endsAt, s.queue.number, s)
	}
}

// resumeSessionTimers starts the timers of the sessions that were loaded. Their clients could not
// come back while the gateway was down, so they get the grace period for that.
func (e *Engine) resumeSessionTimers() {
	for _, c := range e.clients {
		if s := c.session; s != nil && s.record.UnusedSince != 0 {
			e.startSessionTimer(s, e.now+e.settings.Grace.Milliseconds())
		}
	}
}

// stopSessionTimer is called when a session's client has connected. s may be nil.
func (e *Engine) stopSessionTimer(s *session) {
	if s != nil && s.record.UnusedSince != 0 {
		e.sessions.timers.remove(s.endsAt, s.queue.number)
		s.record.UnusedSince = 0
		e.writeSession(s)
	}
}

func (e *Engine) expireSession(s *session) { e.endSession(s, endedByExpiry) }

// endSession deletes a session, and drops the messages that only it was to get. If its client has not asked
// for that, the client is told so or, if it is away, is forgotten.
func (e *Engine) endSession(s *session, cause sessionEnd) {
	c := s.client
	e.tellSessionEnded(s, cause.failure)
	e.sessions.timers.remove(s.endsAt, s.queue.number)
	e.retire(s.queue, cause)
	e.leaveSharedQueues(s, s.record.Subscriptions, cause)
	for len(c.consumers) > 0 {
		e.removeConsumer(c.consumers[0])
	}
	var received []uint32
	for id := range s.received {
		received = append(received, uint32(id))
	}
	e.releasePacketIDs(s, received)
	e.deleteRecord([]byte(sessionPrefix + c.name))
	e.turn.work++
	e.turn.sync = true

	c.session = nil
	e.sessions.count--
	s.account.sessions--
	s.account.subscriptions -= int64(len(s.record.Subscriptions))
	if s.account.sessions == 0 {
		delete(e.sessions.accounts, name.Base(c.name))
	}
	if cause == endedByClient { // After a clean start, the will belongs to the new connection, and keeps its delay.
		return
	}
	e.hastenWill(c.name)
	e.metrics.sessionsEnded.WithLabelValues(cause.label).Inc()
	if c.sink == nil {
		e.removeClient(c)
	}
}

// tellSessionEnded sends a session's connection, if it has one, a delivery that holds a failure in place of a message.
func (e *Engine) tellSessionEnded(s *session, failure *wire.Failure) {
	sink := s.client.sink
	if failure == nil || sink == nil || !s.queue.inUse() { // A connection that has yet to subscribe will be refused that.
		return
	}
	notice, err := proto.Marshal(&wire.Envelope{Id: e.nextNumber(), Subscription: s.queue.consumers[0].id, Failure: failure})
	e.failTurn(err)
	e.afterCommit(func() { sink(notice) })
	e.flushAfterCommit(s.client)
}
