package queue

import (
	"cmp"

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

// giveUp takes a message out of its queue, and makes it a dead letter with the given cause and its consumer's
// reason. A message that has expired is dropped instead, unless its queue is declared to keep those.
// A message in a session's queue is also dropped, unless mayDeadLetter allows a dead letter.
func (e *Engine) giveUp(m *entry, cause, reason string) {
	expired := cause == wire.CauseExpired
	var notice *Message
	if e.wantsNotice != nil && e.wantsNotice(m.queue.name) {
		message := e.readMessage(m)
		if message.Decoded.ReplyTo != "" {
			notice = e.notice(message, expired)
		}
	}
	switch {
	case expired && !m.queue.policy.DeadLetterExpired:
		e.discard(m, "expired")
	case m.queue.sessions != nil && !e.mayDeadLetter(m.queue):
		e.discard(m, "undeliverable")
	default:
		e.deadLetter(m, &wire.DeadLetter{Cause: cause, Reason: reason, Deliveries: m.deliveries, Time: e.now})
	}
	if notice != nil {
		e.enqueueBestEffort(notice)
	}
}

// deadLetter moves a message to its queue's dead-letter queue, and records where it came from and why. One that
// is a dead letter already goes on to queue:dead-letters as it is, so that declarations cannot form a loop.
func (e *Engine) deadLetter(m *entry, how *wire.DeadLetter) {
	message := e.examine(m)
	message.Deliveries = 0
	dest := name.DeadLetters
	if message.Origin == "" {
		message.Origin = m.queue.name
		message.DeadLetter = how
		if own := m.queue.policy.DeadLetters; own != m.queue.name { // A declaration's pattern may cover the queue that it names.
			dest = cmp.Or(own, dest)
		}
	}
	e.restoreMissed(m)
	e.removeEntry(m)
	e.addDeadLetter(dest, message)
	e.metrics.deadLettered.Inc()
}

// addDeadLetter stores a message in a dead-letter queue, where it does not expire and has no group.
// It has only been moved, so no limit applies.
func (e *Engine) addDeadLetter(dest string, message *Message) {
	if !e.isLocal(dest) {
		e.forward(dest, &storepb.Parcel{Envelope: message.encoded(), Errand: storepb.Errand_ERRAND_BURY, Queue: dest})
		return
	}
	m := message.newEntry(nil)
	m.deliveryState = defaultState
	e.addEntry(e.ensureQueue(dest, ""), m, message.encoded(), 0)
}

// Replay moves the matching dead letters to the end of the queues that they came from, with
// their tries and their time to live restored. If query.Queue is set, it moves only those that came
// from that queue. A dead letter stays if its origin has gone for good, or if a consumer holds it.
// Settings.DeadLettersOf says where it looks.
func (e *Engine) Replay(query Query) {
	e.runQuery(query, func(page *wire.QueuePage) (failure *wire.Failure) {
		e.confirmOwnership()
		q := e.queues[e.settings.DeadLettersOf(query)]
		if q == nil {
			return nil
		}
		anyOrigin := query.Queue == "" || query.Queue == q.name
		page.Cursor = e.walk(q, query, func(dead *entry, m *Message) bool {
			if dead.leased() || m.Origin == "" || !anyOrigin && m.Origin != query.Queue {
				return true
			}
			var moved bool
			moved, failure = e.returnToOrigin(m, q.name, dead)
			if moved {
				page.Count++
			}
			if moved && !dead.removed() { // If its origin is this queue, its return may have pushed it out.
				e.removeEntry(dead)
			}
			return failure == nil
		})
		return failure
	})
}

// originAddress returns a destination in the partition that a dead letter came from. A durable subscription
// is in the partition of its topic, unless it spans partitions, in which case each of them knows it.
func (e *Engine) originAddress(m *Message) string {
	if name.KindOf(m.Origin) != name.Durable || name.IsSessionQueue(m.Origin) || e.outbox == nil || e.outbox.replicas[m.Origin] != nil {
		return m.Origin
	}
	if q := e.queues[m.Origin]; q != nil && q.binding != nil && q.binding.spans() {
		return m.Origin
	}
	return m.To
}

// returnToOrigin puts a message from a dead-letter queue into the queue that it came from, unless that has gone
// or is full, or passes it to that queue's partition. The limits are checked as if the entries in removed were gone already.
func (e *Engine) returnToOrigin(m *Message, deadLetters string, removed ...*entry) (moved bool, failure *wire.Failure) {
	m.Deliveries = 0
	// Only the dead letters' own partition passes one on, so that none can travel in a circle.
	if address := e.originAddress(m); len(removed) > 0 && !e.isLocal(address) {
		e.forward(address, &storepb.Parcel{Envelope: m.encoded(), Errand: storepb.Errand_ERRAND_REPLAY, Queue: deadLetters})
		return true, nil
	}
	origin := e.findQueue(m.Origin)
	if origin == nil && name.KindOf(m.Origin) == name.Queue {
		origin, _ = e.findOrCreateQueue(m.Origin, m.From)
	}
	if origin == nil || origin.isRetired() {
		return false, nil
	}
	p := placement{message: m, queue: origin}
	if failure := e.checkCapacity([]placement{p}, removed...); failure != nil {
		return false, failure
	}
	m.Origin = ""
	m.Replays++
	m.DeadLetter = nil
	if m.Decoded.Ttl != 0 {
		m.Expires = e.now + int64(m.Decoded.Ttl)
	}
	e.insert(p)
	return true, nil
}
