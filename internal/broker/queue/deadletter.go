package queue

import (
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// NotifyUndelivered makes the Engine tell a sender that no consumer will answer its message.
// When a message with a reply-to expires or becomes a dead letter in a queue that covers accepts,
// the Engine enqueues what notice returns, in the same commit. A notice that is nil or is refused
// is left out, and a nil covers accepts no queue. Call NotifyUndelivered before Run.
func (e *Engine) NotifyUndelivered(covers func(queue string) bool, notice func(m *Message, expired bool) *Message) {
	e.wantsNotice = covers
	e.notice = notice
}

// outOfTries reports whether m has had all the deliveries that its queue allows.
func (m *entry) outOfTries() bool {
	return int(m.deliveries) >= m.queue.policy.Tries && m.queue.name != name.DeadLetters
}

// expireOrDeadLetter takes a message out of its queue because it has expired or is out of tries.
func (e *Engine) expireOrDeadLetter(m *entry) {
	expired := m.expired(e.now)
	var notice *Message
	if e.wantsNotice != nil && e.wantsNotice(m.queue.name) {
		message := e.readMessage(m)
		if message.Decoded.ReplyTo != "" {
			notice = e.notice(message, expired)
		}
	}
	if expired {
		e.discard(m, "expired")
	} else {
		e.deadLetter(m)
	}
	if notice != nil {
		e.enqueueBestEffort(notice)
	}
}

// deadLetter moves a message to the dead-letter queue, and records the queue that it came from.
func (e *Engine) deadLetter(m *entry) {
	envelope := appendFields(e.readEnvelope(m), &wire.Envelope{Origin: m.queue.name})
	if e.isLocal(name.DeadLetters) {
		e.addDeadLetter(m, envelope)
	} else {
		e.forward(name.DeadLetters, storepb.Errand_ERRAND_BURY, envelope)
	}
	e.restoreMissed(m)
	e.removeEntry(m)
	e.metrics.deadLettered.Inc()
}

// addDeadLetter stores an envelope in the dead-letter queue, where it does not expire.
func (e *Engine) addDeadLetter(original *entry, envelope []byte) {
	m := &entry{deliveryState: defaultState, size: original.size, priority: original.priority, transient: original.transient}
	e.addEntry(e.queues[name.DeadLetters], m, envelope)
}

// Replay moves the matching dead letters to the end of the queues that they came from, with
// their tries and their time to live restored. If query.Queue is set, it moves only those that came
// from that queue. A dead letter stays if its origin has gone for good, or if a consumer holds it.
func (e *Engine) Replay(query Query) {
	e.runQuery(query, func(page *wire.QueuePage) (failure *wire.Failure) {
		e.confirmOwnership()
		anyOrigin := query.Queue == "" || query.Queue == name.DeadLetters
		page.Cursor = e.walk(e.queues[name.DeadLetters], query, func(dead *entry, m *Message) bool {
			if dead.leased() || !anyOrigin && m.Origin != query.Queue {
				return true
			}
			moved := true
			if origin := m.originAddress(); e.isLocal(origin) {
				moved, failure = e.returnToOrigin(m, dead)
			} else {
				e.forward(origin, storepb.Errand_ERRAND_REPLAY, e.readEnvelope(dead))
			}
			if moved {
				e.removeEntry(dead)
				page.Count++
			}
			return failure == nil
		})
		return failure
	})
}

// originAddress returns a destination in the partition that a dead letter came from. A durable
// subscription is in the partition of its topic.
func (m *Message) originAddress() string {
	if name.KindOf(m.Origin) == name.Durable {
		return m.To
	}
	return m.Origin
}

// returnToOrigin puts a dead letter's message into the queue that it came from, unless that has gone
// or is full. The limits are checked as if the entries in removed were gone already.
func (e *Engine) returnToOrigin(m *Message, removed ...*entry) (moved bool, failure *wire.Failure) {
	origin := e.findQueue(m.Origin)
	if origin == nil && name.KindOf(m.Origin) == name.Queue {
		origin, _ = e.findOrCreateQueue(m.Origin, m.From)
	}
	if origin == nil {
		return false, nil
	}
	p := placement{message: m, queue: origin}
	if failure := e.checkCapacity([]placement{p}, removed...); failure != nil {
		return false, failure
	}
	m.Origin = ""
	m.Deliveries = 0
	if m.Decoded.Ttl != 0 {
		m.Expires = e.now + int64(m.Decoded.Ttl)
	}
	e.insert(p)
	return true, nil
}
