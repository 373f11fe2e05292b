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
//   - Room is short, and its client is away or far behind; see limitOfSessionQueue.
//
// A queue whose sessions have ended is retired. It gets no more messages, drops those that it has
// over several turns, and is then destroyed. Until then no session can have its name.

// A client that is connected is far behind if its queue holds more than this.
var farBehind = size{messages: 4 * wire.MaxPrefetch, bytes: 32 << 20}

// A sessionQueue is the part of a queue that says which sessions it belongs to.
type sessionQueue struct {
	owner   *session     // nil unless it is that session's own queue
	shared  *sharedQueue // nil unless it has members
	backlog *size        // the sum that its messages are counted in
	dropped string       // once it is retired, the reason under which its messages are counted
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
	return s != nil && (q.sessions.owner == s || q.sessions.shared.has(s))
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
	if int64(len(p.message.Content)) > q.policy.MaxBytes { // Dropping all the others would not make room for it.
		e.countOverflow(q)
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
//
// Room is short for a token name whose sessions hold half of the totals, and for all once the queues hold three quarters.
// A name that holds little is spared for longer, since ending its sessions would free nothing. A connected client may still
// fall a little behind. That allowance ends too, or else many connections could together use up the totals.
func (e *Engine) limitOfSessionQueue(q *queue) size {
	limit := size{messages: q.policy.MaxMessages, bytes: q.policy.MaxBytes}
	ofName := *q.sessions.backlog
	ofAll := e.clusterTotal().plus(size{messages: -e.sessions.unowned.messages, bytes: -e.sessions.unowned.bytes})
	holdsLittle := !e.exceedsPart(ofName, 1, 1024)
	short := e.exceedsPart(ofName, 1, 2) || e.exceedsPart(ofAll, 3, 4) && !holdsLittle || e.exceedsPart(ofAll, 7, 8)
	if !short {
		return limit
	}
	var least size
	if q.inUse() && !e.exceedsPart(ofName, 5, 8) && !e.exceedsPart(ofAll, 9, 8) {
		least = farBehind
	}
	return size{
		messages: min(limit.messages, max(q.size.messages, least.messages)),
		bytes:    min(limit.bytes, max(q.size.bytes, least.bytes)),
	}
}

// exceedsPart reports whether an amount is over a fraction of the limits on all queues together.
func (e *Engine) exceedsPart(amount size, numerator, denominator int64) bool {
	part := func(limit int64) float64 { return float64(limit) * float64(numerator) / float64(denominator) }
	return float64(amount.messages) > part(e.settings.TotalMessages) || float64(amount.bytes) > part(e.settings.TotalBytes)
}

// mayDeadLetter reports whether a message that a session's queue gives up is to be kept. Any client that may read a topic
// could fill the dead letters with its copies. So only a shared queue's are kept, and only while there is ample room.
func (e *Engine) mayDeadLetter(q *queue) bool {
	return q.sessions.shared != nil && !e.exceedsPart(e.clusterTotal(), 1, 2)
}

// endSessionsOf ends the sessions that a queue belongs to, and so retires the queue.
func (e *Engine) endSessionsOf(q *queue, cause sessionEnd) {
	if s := q.sessions.owner; s != nil {
		e.endSession(s, cause)
	}
	if shared := q.sessions.shared; shared != nil {
		for _, s := range slices.Collect(maps.Keys(shared.members)) {
			e.endSession(s, cause)
		}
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
		if q.sessions != nil && q.sessions.owner == nil && q.sessions.shared == nil {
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
