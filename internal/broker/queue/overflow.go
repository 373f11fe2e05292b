package queue

import (
	"math"

	"github.com/mooring/mooring/internal/common/name"
)

// A full queue does one of three things:
//
//   - By default it refuses the sender.
//   - With drop-oldest it makes room. Only the limits on all queues together refuse the sender.
//   - An isolated subscription makes room too, and never refuses a publisher, so that one
//     that is forgotten cannot stop its topic. It also leaves a quarter of the totals to others.
//
// What a queue drops is counted, and the count goes to its consumer with the next delivery.

// minBacklog is how many messages a subscription keeps when the totals, or its owner's share
// of them, run short. A consumer that keeps up stays below it, and so loses nothing.
const minBacklog = 128

func (q *queue) dropsOldest() bool {
	return q.isolated || q.policy.DropOldest || q.feed != nil && q.feed.dropOldest
}

// admitIsolated makes room among the totals for an isolated subscription's copy of a
// message, and reports whether that copy can be kept.
func (e *Engine) admitIsolated(p placement) bool {
	q, growth := p.queue, size{1, int64(len(p.message.Content))}
	if growth.bytes > q.policy.MaxBytes {
		return false
	}
	if p.body != nil && p.body.number != 0 {
		growth.bytes = 0 // An earlier copy has brought the body.
	}
	if e.largestIsolated == nil || !e.largestIsolated.isolated || e.fill(q) > e.fill(e.largestIsolated) {
		e.largestIsolated = q
	}
	messages, bytes := e.settings.TotalMessages, e.settings.TotalBytes
	if e.clusterTotal().plus(growth).exceeds(messages-messages/4, bytes-bytes/4) {
		// It makes room twice over, so that these subscriptions also give back what other queues have grown into.
		e.makeRoom(e.largestIsolated, growth.bytes)
		e.makeRoom(e.largestIsolated, growth.bytes)
	}
	return !e.clusterTotal().plus(growth).exceeds(messages, bytes)
}

// fill returns the part of the totals that a queue takes.
func (e *Engine) fill(q *queue) float64 {
	return max(float64(q.size.messages)/float64(e.settings.TotalMessages), float64(q.size.bytes)/float64(e.settings.TotalBytes))
}

// trim drops the oldest messages of a queue that does so when full, after m has been added to it.
func (e *Engine) trim(q *queue, m *entry) {
	if !q.dropsOldest() {
		return
	}
	for q.size.exceeds(q.policy.MaxMessages, q.policy.MaxBytes) {
		e.dropOldest(q)
	}
	if e.exceedsShare(q, size{}) {
		e.makeRoom(q, int64(m.size))
	}
}

// makeRoom drops at least one of q's oldest messages, and at least so many bytes, but leaves it minBacklog.
func (e *Engine) makeRoom(q *queue, bytes int64) {
	before := q.size
	for q.size.messages > minBacklog && (q.size == before || before.bytes-q.size.bytes < bytes) {
		e.dropOldest(q)
	}
}

// dropOldest spares the messages that consumers hold if it can, since those have not been missed.
func (e *Engine) dropOldest(q *queue) {
	find := e.next
	if q.ready > 1 && int64(q.ready+q.held) == q.size.messages {
		find = e.ready.first
	}
	var oldest *entry
	for m := find(entry{queue: q, priority: priorities}); m != nil; m = find(entry{queue: q, priority: m.priority - 1}) {
		if oldest == nil || m.number < oldest.number {
			oldest = m
		}
		if m.priority == 0 {
			break
		}
	}
	e.turn.spent++
	e.keepMissed(oldest)
	e.remove(oldest)
	e.miss(q)
}

// keepMissed gives a queue back the count that a message carries, before that ends unacknowledged.
func (e *Engine) keepMissed(m *entry) {
	if m.missed > 0 {
		e.addMissed(m.queue, uint64(m.missed))
	}
}

// miss notes that a queue has lost a message for want of room.
func (e *Engine) miss(q *queue) {
	e.metrics.dropped.WithLabelValues("overflow").Inc()
	e.addMissed(q, 1)
}

func (e *Engine) addMissed(q *queue, n uint64) {
	q.missed += n
	e.turn.recounted[q] = true
}

// reportMissed moves a queue's count of missed messages to one that is being delivered. The
// count then stays with that message, so a consumer that never acknowledges it cannot lose it.
func (e *Engine) reportMissed(m *entry) {
	q := m.queue
	if q.missed == 0 {
		return
	}
	n := min(q.missed, uint64(math.MaxUint32-m.missed))
	m.missed += uint32(n)
	q.missed -= n
	e.turn.recounted[q] = true
}

// noteFill keeps the count of queues that are over half full, which an alert watches. A queue
// that was told to drop its oldest is meant to be full, and dead letters have their own alert.
func (e *Engine) noteFill(q *queue) {
	halfFull := q.size.exceeds(q.policy.MaxMessages/2, q.policy.MaxBytes/2) &&
		(q.isolated || !q.dropsOldest()) && q.name != name.DeadLetters
	switch {
	case halfFull && !q.halfFull:
		e.metrics.halfFull++
	case !halfFull && q.halfFull:
		e.metrics.halfFull--
	}
	q.halfFull = halfFull
}
