package queue

import (
	"github.com/google/btree"

	"github.com/mooring/mooring/pkg/wire"
)

const (
	// priorities is the number of priorities. Higher ones are delivered first.
	priorities = 10
	// bytesPerUnit is how much of a message's content costs one more unit of a turn's budget.
	bytesPerUnit = 1 << 10
	treeDegree   = 32
)

// An entry is all that memory holds of one stored message in one queue. It is ready, delayed,
// leased to a consumer, or waiting for its turn in an ordered group.
//
// The Engine's trees and counts depend on that state. So to change an entry, call detach,
// change it, and call attach. Call markChanged too if the change must be stored.
type entry struct {
	queue      *queue // nil once it has been removed
	page       *page
	prevOnPage *entry
	number     uint64 // rises in the order of arrival
	*deliveryState
	size      uint32 // of its content
	priority  uint8
	transient bool
}

// deliveryState is the part of an entry that is all zero for most messages of a backlog.
// Those share defaultState, which saves memory.
type deliveryState struct {
	expires    int64 // 0 if it never does
	due        int64 // when its delay or its wait for redelivery ends, or 0
	deliveries uint32
	missed     uint32      // the messages that its queue dropped before it was delivered
	chosenWait uint32      // the seconds that its consumer chose as the wait for redelivery, rounded up, or 0
	packetID   uint16      // of its lease, if the holder has a session; see session_lease.go
	stage      uint8       // of that lease, as a wire.Stage
	lease      lease       // set while it waits to be settled
	body       *sharedBody // nil if its envelope is on its page
	member     *membership // nil unless it is in an ordered group
}

// defaultState is shared, and must never change.
var defaultState = new(deliveryState)

func newDeliveryState(state deliveryState) *deliveryState {
	if state == *defaultState {
		return defaultState
	}
	return new(state)
}

// ownState gives m a deliveryState that may be changed.
func (m *entry) ownState() {
	if m.deliveryState == defaultState {
		m.deliveryState = new(deliveryState)
	}
}

// A lease is one delivery of a message that has not been settled yet.
type lease struct {
	holder *consumer
	tag    uint64 // by which the consumer names the delivery
}

func (m *entry) removed() bool          { return m.queue == nil }
func (m *entry) leased() bool           { return m.lease.holder != nil }
func (m *entry) isReady() bool          { return !m.leased() && m.due == 0 && m.inTurn() }
func (m *entry) expired(now int64) bool { return m.expires != 0 && m.expires <= now }

// isScheduled reports whether m waits for its sender's delay, as opposed to a redelivery.
func (m *entry) isScheduled() bool { return m.due != 0 && m.deliveries == 0 }

// cost returns how many units of a turn's budget it takes to write, read or send m.
func (m *entry) cost() int { return 1 + int(m.size)/bytesPerUnit }

// deadline returns when m next becomes ready or expires, or 0 for never. A leased message does not expire.
func (m *entry) deadline() int64 {
	switch {
	case m.leased():
		return 0
	case m.due == 0 || m.expires == 0:
		return max(m.due, m.expires)
	}
	return min(m.due, m.expires)
}

// deadlineBefore is the order of Engine.timers.
func deadlineBefore(a, b *entry) bool {
	if aTime, bTime := a.deadline(), b.deadline(); aTime != bTime {
		return aTime < bTime
	}
	return a.number < b.number
}

// deliveredBefore is the order of an entryTree: by queue, then by falling priority, then by arrival.
func deliveredBefore(a, b *entry) bool {
	switch {
	case a.queue != b.queue:
		return a.queue.number < b.queue.number
	case a.priority != b.priority:
		return a.priority > b.priority
	}
	return a.number < b.number
}

// earlier returns whichever of two entries is delivered first. Either may be nil.
func earlier(a, b *entry) *entry {
	if a == nil || b != nil && deliveredBefore(b, a) {
		return b
	}
	return a
}

// An entryTree holds the entries of all queues, each queue's in the order of delivery.
type entryTree struct {
	*btree.BTreeG[*entry]
	pivot entry // a field, so that a look-up allocates nothing
}

func newEntryTree() *entryTree { return &entryTree{BTreeG: btree.NewG(treeDegree, deliveredBefore)} }

// start returns the position before all entries of q. A position is an entry with only a queue, a priority and a number.
func (q *queue) start() entry { return entry{queue: q, priority: priorities} }

// first returns the first entry at or after a position, or nil if the position's queue has none there.
func (t *entryTree) first(position entry) (found *entry) {
	t.pivot = position
	t.AscendGreaterOrEqual(&t.pivot, func(m *entry) bool {
		if m.queue == position.queue {
			found = m
		}
		return false
	})
	return found
}

// firstInAnyState is entryTree.first among all entries, whether they are ready or not.
func (e *Engine) firstInAnyState(position entry) *entry {
	return earlier(e.ready.first(position), e.unavailable.first(position))
}

// addEntry stores a new message in q, at the end of the group with the given hash unless that is 0.
func (e *Engine) addEntry(q *queue, m *entry, envelope []byte, group uint64) {
	m.number = e.nextNumber()
	e.joinGroup(q, m, group)
	q.addToPage(m)
	if m.body != nil {
		e.writeSharedBody(m, envelope)
		e.turn.work++
	} else {
		e.cache.put(m.number, envelope) // The commit takes it from there.
		e.turn.work += m.cost()
	}
	e.markChanged(m)
	e.registerEntry(q, m)
	e.markDirty(q) // Even a message that is not ready may fill it; see updateFull.
}

// registerEntry makes a new or loaded entry part of q in memory.
func (e *Engine) registerEntry(q *queue, m *entry) {
	m.queue = q
	e.countEntry(m, +1)
	e.attach(m)
}

// removeEntry deletes a message from its queue. The commit takes it off its page.
func (e *Engine) removeEntry(m *entry) {
	e.detach(m)
	e.leaveGroup(m)
	e.markChanged(m)
	e.countEntry(m, -1)
	if m.body != nil && m.body.refs == 0 {
		e.deleteSharedBody(m.body, m.size)
	}
	e.markDirty(m.queue) // Dispatch unloads a mailbox that has become idle.
	m.queue = nil
	m.deliveryState = defaultState
}

// countEntry adds a message to the sizes that limits apply to if n is +1, and takes it off if n is -1.
func (e *Engine) countEntry(m *entry, n int64) {
	bytesInTotal := m.size
	if b := m.body; b != nil {
		before := b.refs
		b.refs = uint32(int64(before) + n)
		if before > 0 && b.refs > 0 { // A shared body counts once in the total.
			bytesInTotal = 0
		}
	}
	e.total.add(n, bytesInTotal)

	q := m.queue
	q.size.add(n, m.size)
	charge := n * int64(m.body.chargePerCopy(m.size))
	q.chargedBytes += charge
	q.countBacklog(n, charge)
	if q.sessions != nil {
		*q.sessions.backlog = q.sessions.backlog.plus(size{messages: n, bytes: charge})
	}
	e.updateHalfFull(q)
}

// discard removes a message that nobody has consumed. The reason is a label of the metric.
func (e *Engine) discard(m *entry, reason string) {
	e.metrics.dropped.WithLabelValues(reason).Inc()
	e.restoreMissed(m)
	e.removeEntry(m)
}

// attach puts an entry into the trees and counts that its state calls for. It first ends a delay that is over.
func (e *Engine) attach(m *entry) {
	q := m.queue
	if m.due != 0 && m.due <= e.now {
		m.due = 0
	}
	if m.due != 0 {
		q.delayed++
	}
	if m.deadline() != 0 {
		e.timers.ReplaceOrInsert(m)
	}
	if m.leased() {
		e.addLease(m)
	}
	if !m.isReady() {
		e.unavailable.ReplaceOrInsert(m)
		return
	}
	e.ready.ReplaceOrInsert(m)
	q.ready++
	if q.filters != nil {
		q.filters.fresh.ReplaceOrInsert(m)
	}
	e.markDirty(q)
}

// detach undoes attach.
func (e *Engine) detach(m *entry) {
	q := m.queue
	if m.due != 0 {
		q.delayed--
	}
	if m.deadline() != 0 {
		e.timers.Delete(m)
	}
	if m.leased() {
		e.removeLease(m)
	}
	if !m.isReady() {
		e.unavailable.Delete(m)
		return
	}
	e.ready.Delete(m)
	q.ready--
	if q.filters != nil {
		q.filters.removeEntry(m)
	}
}

// fireTimers does what is due of each kind of timed work, and a limited amount of each in a turn.
func (e *Engine) fireTimers() {
	e.fireMessageTimers()
	withinBudget := func() (more func() bool) {
		limit := e.turn.work + e.queueBudget()
		return func() bool { return e.turn.work < limit }
	}
	e.retained.expiries.fire(e.now, withinBudget(), e.expireRetained)
	e.retained.tombstones.fire(e.now, withinBudget(), e.dropRetained)
	e.unusedQueues.fire(e.now, withinBudget(), e.deleteUnused)
	e.wills.timers.fire(e.uptime, withinBudget(), e.sendWill)
	e.sessions.timers.fire(e.now, withinBudget(), e.expireSession)
	e.purgeRetired()
}

// fireMessageTimers makes the messages whose delay is over ready, and removes those that have expired.
func (e *Engine) fireMessageTimers() {
	for range e.queueBudget() {
		m, ok := e.timers.Min()
		switch {
		case !ok || m.deadline() > e.now:
			return
		case m.expired(e.now):
			e.giveUp(m, wire.CauseExpired, "")
		default:
			e.detach(m)
			e.attach(m)
		}
	}
}
