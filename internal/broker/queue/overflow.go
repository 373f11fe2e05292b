package queue

import (
	"math"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A full queue does one of three things:
//
//   - By default it refuses the sender.
//   - With drop-oldest it drops its oldest messages. Only the limits on all queues together refuse the sender.
//   - A lossy subscription drops its oldest too, and never refuses a publisher, so that a forgotten
//     subscription cannot stop its topic. It also leaves a quarter of the totals to other queues.
//
// A queue counts the messages that it drops as missed, and its next delivery carries that count to the consumer.

// minBacklog is how many messages a subscription keeps when the totals, or its owner's quota
// of them, run short. A consumer that keeps up stays below it, and so loses nothing.
const minBacklog = 128

func (q *queue) dropsOldest() bool {
	return q.lossy || q.policy.DropOldest || q.binding != nil && q.binding.dropOldest
}

// admitLossy reports whether a lossy subscription's copy of a message can be stored. If the
// totals are three quarters used, it first drops old messages from the largest lossy subscription.
func (e *Engine) admitLossy(p placement) bool {
	q := p.queue
	growth := size{messages: 1, bytes: int64(len(p.message.Content))}
	if p.body != nil && p.body.number != 0 {
		growth.bytes = 0 // An earlier copy has stored the body.
	}
	largest := e.largestLossy
	if largest == nil || !largest.lossy || e.fractionOfTotals(q) > e.fractionOfTotals(largest) {
		e.largestLossy = q
	}
	messages, bytes := e.settings.TotalMessages, e.settings.TotalBytes
	if e.clusterTotal().plus(growth).exceeds(messages-messages/4, bytes-bytes/4) {
		// Twice the growth is freed, so that these subscriptions also give back what other queues have grown into.
		e.freeSpace(e.largestLossy, growth.bytes)
		e.freeSpace(e.largestLossy, growth.bytes)
	}
	return !e.clusterTotal().plus(growth).exceeds(messages, bytes)
}

// fractionOfTotals returns how much of the limits on all queues together q takes.
func (e *Engine) fractionOfTotals(q *queue) float64 {
	ofMessages := float64(q.size.messages) / float64(e.settings.TotalMessages)
	ofBytes := float64(q.size.bytes) / float64(e.settings.TotalBytes)
	return max(ofMessages, ofBytes)
}

// trim brings a queue that drops its oldest messages back within its limits, after one has been added.
func (e *Engine) trim(q *queue, added *entry) {
	if !q.dropsOldest() {
		return
	}
	for q.size.exceeds(q.policy.MaxMessages, q.policy.MaxBytes) {
		e.dropOldest(q)
	}
	if e.exceedsBacklogQuota(q, size{}) {
		e.freeSpace(q, int64(added.size))
	}
}

// freeSpace drops at least one of q's oldest messages, and at least the given bytes, but leaves minBacklog messages.
func (e *Engine) freeSpace(q *queue, bytes int64) {
	before := q.size
	for q.size.messages > minBacklog && (q.size == before || before.bytes-q.size.bytes < bytes) {
		e.dropOldest(q)
	}
}

// dropOldest drops the message of q that arrived first, whatever its priority. If it can, it spares
// the messages that consumers hold, because those have not been missed.
func (e *Engine) dropOldest(q *queue) {
	first := e.firstInAnyState
	switch notHeld := q.size.messages - int64(q.held); {
	case notHeld <= 1: // Only the message that has just been added is left.
	case notHeld == int64(q.ready):
		first = e.ready.first
	default:
		first = e.firstNotLeased
	}
	// The oldest is the first message of one of the priorities.
	var oldest *entry
	for m := first(q.start()); m != nil; m = first(entry{queue: q, priority: m.priority - 1}) {
		if oldest == nil || m.number < oldest.number {
			oldest = m
		}
		if m.priority == 0 {
			break
		}
	}
	e.turn.work++
	e.discard(oldest, "overflow")
	e.addMissed(q, 1)
}

// firstNotLeased is firstInAnyState, but passes over the leased entries. To bound its time, it gives up after a prefetch's worth of them.
func (e *Engine) firstNotLeased(position entry) *entry {
	m := e.unavailable.first(position)
	for passed := 0; m != nil && m.leased() && passed < wire.MaxPrefetch; passed++ {
		e.turn.work++
		m = e.unavailable.first(entry{queue: m.queue, priority: m.priority, number: m.number + 1})
	}
	return earlier(e.ready.first(position), m)
}

// countOverflow records that a queue has not taken a message because it was full.
func (e *Engine) countOverflow(q *queue) {
	e.metrics.dropped.WithLabelValues("overflow").Inc()
	e.addMissed(q, 1)
}

func (e *Engine) addMissed(q *queue, n uint64) {
	q.missed += n
	e.turn.missedChanged[q] = true
}

// reportMissed moves a queue's count of missed messages to a message that is being delivered. The count
// then stays with that message, so it is not lost if the consumer never acknowledges the delivery.
func (e *Engine) reportMissed(m *entry) {
	q := m.queue
	if q.missed == 0 {
		return
	}
	n := min(q.missed, uint64(math.MaxUint32-m.missed))
	m.missed += uint32(n)
	q.missed -= n
	e.turn.missedChanged[q] = true
}

// restoreMissed gives a queue back the count that a message carries. Call it before removing a message unacknowledged.
func (e *Engine) restoreMissed(m *entry) {
	if m.missed > 0 {
		e.addMissed(m.queue, uint64(m.missed))
	}
}

// updateHalfFull maintains the count of queues that are over half full, which an alert watches. A queue
// that was told to drop its oldest is meant to be full, and dead letters have their own alert.
func (e *Engine) updateHalfFull(q *queue) {
	halfFull := q.size.exceeds(q.policy.MaxMessages/2, q.policy.MaxBytes/2) &&
		(q.lossy || !q.dropsOldest()) &&
		q.name != name.DeadLetters
	switch {
	case halfFull && !q.halfFull:
		e.metrics.halfFull++
	case !halfFull && q.halfFull:
		e.metrics.halfFull--
	}
	q.halfFull = halfFull
}
