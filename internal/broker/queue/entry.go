package queue

import (
	"github.com/google/btree"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const priorities = 10

// An entry is all that memory holds of a kept message. To change one, lift it,
// change it and place it again.
type entry struct {
	queue   *queue // nil once it is gone
	page    *page
	earlier *entry // on that page
	number  uint64 // its place in the order of arrival
	*course
	size      uint32
	priority  uint8
	transient bool
}

// A course is the part of an entry that most of a backlog has no use for.
type course struct {
	expires    int64 // or 0
	due        int64 // or 0 if it is not delayed
	deliveries uint32
	missed     uint32 // the messages that its queue dropped before it was delivered
	lease      lease  // while it awaits an acknowledgement
	body       *body  // nil if its envelope is on its page
}

// plain is the course of all entries that have none of their own. It never changes.
var plain = new(course)

func newCourse(c course) *course {
	if c == *plain {
		return plain
	}
	return new(c)
}

// A lease is one delivery of a message.
type lease struct {
	holder *consumer
	tag    uint64
}

func deliveredBefore(a, b *entry) bool {
	switch {
	case a.queue != b.queue:
		return a.queue.number < b.queue.number
	case a.priority != b.priority:
		return a.priority > b.priority
	}
	return a.number < b.number
}

func ringsBefore(a, b *entry) bool {
	if at, bt := a.alarm(), b.alarm(); at != bt {
		return at < bt
	}
	return a.number < b.number
}

// alarm returns when m next changes by itself, or 0 for never.
func (m *entry) alarm() int64 {
	switch {
	case m.leased():
		return 0
	case m.due == 0 || m.expires == 0:
		return max(m.due, m.expires)
	}
	return min(m.due, m.expires)
}

func (m *entry) leased() bool           { return m.lease.holder != nil }
func (m *entry) isReady() bool          { return !m.leased() && m.due == 0 }
func (m *entry) expired(now int64) bool { return m.expires != 0 && m.expires <= now }

// work returns how much of a turn's budget it takes to write, read or send m.
func (m *entry) work() int { return 1 + int(m.size)/(1<<10) }

// A line holds entries in the order of delivery, queue by queue.
type line struct {
	*btree.BTreeG[*entry]
	from entry // here, so that a search allocates nothing
}

func newLine() *line { return &line{BTreeG: btree.NewG(32, deliveredBefore)} }

// first returns the first entry of from's queue, at or after from.
func (l *line) first(from entry) (found *entry) {
	l.from = from
	l.AscendGreaterOrEqual(&l.from, func(m *entry) bool {
		if m.queue == from.queue {
			found = m
		}
		return false
	})
	return found
}

// earlier returns whichever of two entries, either of which may be nil, is delivered first.
func earlier(a, b *entry) *entry {
	if a == nil || b != nil && deliveredBefore(b, a) {
		return b
	}
	return a
}

// next returns the first of a queue's entries at or after from, whatever its state.
func (e *Engine) next(from entry) *entry { return earlier(e.ready.first(from), e.aside.first(from)) }

// add keeps a new message in q.
func (e *Engine) add(q *queue, m *entry, stored []byte) {
	m.number = e.nextNumber()
	q.bind(m)
	if m.body != nil {
		e.storeBody(m, stored)
		e.turn.spent++
	} else {
		e.cache.put(m.number, stored)
		e.turn.spent += m.work()
	}
	e.change(m)
	e.enter(q, m)
}

func (e *Engine) enter(q *queue, m *entry) {
	m.queue = q
	e.count(m, +1)
	e.place(m)
}

// remove ends a message.
func (e *Engine) remove(m *entry) {
	e.lift(m)
	e.change(m)
	e.count(m, -1)
	if m.body != nil && m.body.left == 0 {
		e.dropBody(m.body, m.size)
	}
	e.stir(m.queue) // a mailbox may now be forgotten
	m.queue, m.course = nil, plain
}

// count adds a message to the sizes that limits apply to, or with -1 takes it off.
func (e *Engine) count(m *entry, n int64) {
	q, inTotal := m.queue, m.size
	if b := m.body; b != nil {
		before := b.left
		b.left = uint32(int64(before) + n)
		if before > 0 && b.left > 0 { // A shared body counts once.
			inTotal = 0
		}
	}
	e.total.add(n, inTotal)
	q.size.add(n, m.size)
	charge := n * int64(m.body.share(m.size))
	q.charge += charge
	q.countBacklog(n, charge)
	e.noteFill(q)
}

func (e *Engine) discard(m *entry, reason string) {
	e.metrics.dropped.WithLabelValues(reason).Inc()
	e.keepMissed(m)
	e.remove(m)
}

func (e *Engine) place(m *entry) {
	q := m.queue
	if m.due != 0 && m.due <= e.now {
		m.due = 0
	}
	if m.alarm() != 0 {
		e.alarms.ReplaceOrInsert(m)
	}
	if m.leased() {
		e.hold(m.lease.holder, m)
		q.held++
		e.metrics.held++
	}
	if !m.isReady() {
		e.aside.ReplaceOrInsert(m)
		return
	}
	e.ready.ReplaceOrInsert(m)
	q.ready++
	if q.filters != nil {
		q.filters.fresh.ReplaceOrInsert(m)
	}
	e.stir(q)
}

func (e *Engine) lift(m *entry) {
	q := m.queue
	if m.alarm() != 0 {
		e.alarms.Delete(m)
	}
	if m.leased() {
		e.letGo(m.lease.holder, m)
		q.held--
		e.metrics.held--
	}
	if !m.isReady() {
		e.aside.Delete(m)
		return
	}
	e.ready.Delete(m)
	q.ready--
	if q.filters != nil {
		q.filters.forget(m)
	}
}

// ringAlarms ends the delays and the lives that are over.
func (e *Engine) ringAlarms() {
	for range e.queueBudget() {
		m, ok := e.alarms.Min()
		switch {
		case !ok || m.alarm() > e.now:
			return
		case m.expired(e.now):
			e.giveUp(m)
		default:
			e.lift(m)
			e.place(m)
		}
	}
}

// giveBack returns a held message to its place in the queue, after a wait.
func (e *Engine) giveBack(m *entry, wait int64) {
	e.lift(m)
	m.lease, m.due = lease{}, e.now+wait
	e.change(m)
	e.place(m)
}

// bury moves a message that has had its tries to the dead letters.
func (e *Engine) bury(m *entry) {
	envelope := appendFields(e.read(m), &wire.Envelope{Origin: m.queue.name})
	if e.here(name.DeadLetters) {
		e.lay(m, envelope)
	} else {
		e.forward(name.DeadLetters, storepb.Errand_ERRAND_BURY, envelope)
	}
	e.keepMissed(m)
	e.remove(m)
	e.metrics.buried.Inc()
}

// lay adds a dead letter, which does not expire.
func (e *Engine) lay(like *entry, envelope []byte) {
	e.add(e.queues[name.DeadLetters], &entry{course: plain, size: like.size, priority: like.priority, transient: like.transient}, envelope)
}

func (m *entry) spent() bool {
	return int(m.deliveries) >= m.queue.policy.Tries && m.queue.name != name.DeadLetters
}
