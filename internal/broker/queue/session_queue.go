package queue

import (
	"maps"
	"slices"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// The queue of a session never refuses a publisher. When it is full, its sessions end, which their
// clients see. Or, if the settings say so, it drops its oldest messages. It is full in two cases:
//
//   - It is at its own limits.
//   - Room is short, and its client is away or far behind. Room is short when the sessions of its token
//     name hold half of the limits on all queues together, or when all queues hold three quarters.
//
// A queue whose sessions have ended is retired. It gets no more messages, drops those that it has
// over several turns, and is then destroyed. Until then no session can have its name.

// A client that is connected is far behind if its queue holds more than this.
var farBehind = size{messages: 4 * wire.MaxPrefetch, bytes: 32 << 20}

// A sessionQueue is the part of a queue that says which sessions it belongs to.
type sessionQueue struct {
	owner   *session            // nil unless it is that session's own queue
	members map[*session]uint32 // of a shared queue, each with the QoS of its subscription
	backlog *size               // the sum that its messages are counted in
	dropped string              // once it is retired, the reason under which its messages are counted
}

func (q *queue) isRetired() bool { return q.sessions != nil && q.sessions.dropped != "" }

// ownSession returns the session whose own queue q is, or nil.
func (q *queue) ownSession() *session {
	if q.sessions == nil {
		return nil
	}
	return q.sessions.owner
}

// belongsTo reports whether a session's queue is that of s, or is shared by s. s may be nil.
func (q *queue) belongsTo(s *session) bool {
	_, member := q.sessions.members[s]
	return s != nil && (member || q.sessions.owner == s)
}

// countBacklogIn moves the messages of a session's queue from one sum to another.
func (q *queue) countBacklogIn(sum *size) {
	*q.sessions.backlog = q.sessions.backlog.plus(size{messages: -q.size.messages, bytes: -q.chargedBytes})
	*sum = sum.plus(size{messages: q.size.messages, bytes: q.chargedBytes})
	q.sessions.backlog = sum
}

// findSessionQueue returns one of the queues of a client's session, for the client to consume.
func (e *Engine) findSessionQueue(c *client, dest string) (*queue, *wire.Failure) {
	q := e.queues[dest]
	switch {
	case q != nil && q.belongsTo(c.session):
		return q, nil
	case q != nil && !q.isRetired() && name.Base(c.name) != name.Base(name.Owner(dest)):
		return nil, wire.Fail(wire.Code_CODE_FORBIDDEN, "only its MQTT clients consume %q; browse it instead", dest)
	}
	return nil, ErrSessionEnded
}

// insertForSession is insert for a session's queue. That delivers in the order of arrival, whatever a message's priority and group.
func (e *Engine) insertForSession(p placement) {
	q := p.queue
	if q.isRetired() {
		e.metrics.dropped.WithLabelValues(q.sessions.dropped).Inc()
		return
	}
	limit := e.limitOfSessionQueue(q)
	full := q.size.plus(size{messages: 1, bytes: int64(len(p.message.Content))}).exceeds(limit.messages, limit.bytes)
	if full && !q.policy.DropOldest {
		e.metrics.dropped.WithLabelValues(endedByOverflow.dropped).Inc()
		e.endSessionsOf(q, endedByOverflow)
		return
	}
	added := p.message.newEntry(p.body)
	added.priority = defaultPriority
	e.addEntry(q, added, p.message.encoded(), 0)
	e.metrics.enqueued.Inc()
	for !added.removed() && q.size.exceeds(limit.messages, limit.bytes) {
		e.turn.work++
		e.discard(earlier(e.ready.first(q.start()), added), endedByOverflow.dropped) // A leased message has a packet id, and must stay.
		e.addMissed(q, 1)
	}
}

// limitOfSessionQueue returns how much a session's queue may hold now. While room is short, that is what it holds already.
func (e *Engine) limitOfSessionQueue(q *queue) size {
	limit := size{messages: q.policy.MaxMessages, bytes: q.policy.MaxBytes}
	messages, bytes := e.settings.TotalMessages, e.settings.TotalBytes
	staying := e.clusterTotal().plus(size{messages: -e.sessions.unowned.messages, bytes: -e.sessions.unowned.bytes})
	if !q.sessions.backlog.exceeds(messages/2, bytes/2) && !staying.exceeds(messages-messages/4, bytes-bytes/4) {
		return limit
	}
	var least size
	if q.inUse() {
		least = farBehind
	}
	return size{
		messages: min(limit.messages, max(q.size.messages, least.messages)),
		bytes:    min(limit.bytes, max(q.size.bytes, least.bytes)),
	}
}

// endSessionsOf ends the sessions that a queue belongs to, and so retires the queue.
func (e *Engine) endSessionsOf(q *queue, cause sessionEnd) {
	if s := q.sessions.owner; s != nil {
		e.endSession(s, cause)
	}
	for _, s := range slices.Collect(maps.Keys(q.sessions.members)) {
		e.endSession(s, cause)
	}
}

// retire starts the end of a queue that no session has any more. Its consumers' messages are dropped now, so that none is requeued.
func (e *Engine) retire(q *queue, cause sessionEnd) {
	q.sessions.owner = nil
	q.sessions.dropped = cause.dropped
	q.countBacklogIn(&e.sessions.unowned)
	e.changeBinding(q, nil)
	for len(q.consumers) > 0 {
		c := q.consumers[0]
		e.turn.work += len(c.held)
		for _, m := range c.held {
			e.discard(m, cause.dropped)
		}
		e.removeConsumer(c)
	}
	if q.size.messages == 0 {
		e.destroyQueue(q)
	} else {
		e.sessions.retired = append(e.sessions.retired, q)
	}
}

// retireUnowned is called after the load, for the queues whose sessions had ended before their last messages were dropped.
func (e *Engine) retireUnowned() {
	for _, q := range e.queues {
		if q.sessions != nil && q.sessions.owner == nil && len(q.sessions.members) == 0 {
			e.retire(q, endedByClient)
		}
	}
}

// purgeRetired drops one turn's worth of the retired queues' messages.
func (e *Engine) purgeRetired() {
	limit := e.turn.work + e.queueBudget()
	for len(e.sessions.retired) > 0 && e.turn.work < limit {
		q := e.sessions.retired[0]
		if e.queues[q.name] != q || e.clearRetired(q.name) {
			popFront(&e.sessions.retired)
		}
	}
}

// clearRetired takes one step towards the end of the retired queue with a name, if there is one. It reports whether that has gone.
func (e *Engine) clearRetired(dest string) (gone bool) {
	q := e.queues[dest]
	if q == nil || !q.isRetired() {
		return true
	}
	e.purge(q, int64(e.turnBudget()), q.sessions.dropped)
	if q.size.messages > 0 {
		return false
	}
	e.destroyQueue(q)
	return true
}
