package queue

import (
	"github.com/google/btree"

	"github.com/mooring/mooring/internal/name"
	"github.com/mooring/mooring/pkg/wire"
)

const priorities = 10

// An entry is all that memory holds of a kept message. To change one, lift it,
// change it and place it again.
type entry struct {
	queue      *queue    // nil once it is gone
	holder     *consumer // while it awaits an acknowledgement
	number     uint64    // its key in the store, and its place in the order of arrival
	tag        uint64    // of the delivery to holder
	expires    int64     // or 0
	due        int64     // or 0 if it is not delayed
	size       uint32
	deliveries uint32
	priority   uint8
	transient  bool
	changed    bool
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
	case m.holder != nil:
		return 0
	case m.due == 0 || m.expires == 0:
		return max(m.due, m.expires)
	}
	return min(m.due, m.expires)
}

func (m *entry) isReady() bool          { return m.holder == nil && m.due == 0 }
func (m *entry) expired(now int64) bool { return m.expires != 0 && m.expires <= now }
func (m *entry) cost() int              { return wire.KeptCost(int(m.size)) }

// first returns the first entry of from's queue in the tree, at or after from.
func first(tree *btree.BTreeG[*entry], from entry) (found *entry) {
	tree.AscendGreaterOrEqual(&from, func(m *entry) bool {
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
func (e *Engine) next(from entry) *entry { return earlier(first(e.ready, from), first(e.aside, from)) }

// add keeps a new message in q.
func (e *Engine) add(q *queue, m *entry, stored []byte) {
	m.number = e.nextNumber()
	e.turn.fresh[m.number] = stored
	e.turn.spent += m.cost()
	e.change(m)
	e.enter(q, m)
}

func (e *Engine) enter(q *queue, m *entry) {
	m.queue = q
	q.size.add(1, m.size)
	e.total.add(1, m.size)
	e.place(m)
}

// remove ends a message.
func (e *Engine) remove(m *entry) {
	e.lift(m)
	e.change(m)
	m.queue.size.add(-1, m.size)
	e.total.add(-1, m.size)
	e.stir(m.queue) // a mailbox may now be forgotten
	m.queue, m.holder = nil, nil
}

func (e *Engine) discard(m *entry, reason string) {
	e.metrics.dropped.WithLabelValues(reason).Inc()
	e.remove(m)
}

func (e *Engine) place(m *entry) {
	q := m.queue
	if m.due <= e.now {
		m.due = 0
	}
	if m.alarm() != 0 {
		e.alarms.ReplaceOrInsert(m)
	}
	if c := m.holder; c != nil {
		c.hold(m)
		q.held++
		e.metrics.held++
	}
	if !m.isReady() {
		e.aside.ReplaceOrInsert(m)
		return
	}
	e.ready.ReplaceOrInsert(m)
	q.ready++
	for _, s := range q.searches {
		s.entered(m)
	}
	e.stir(q)
}

func (e *Engine) lift(m *entry) {
	q := m.queue
	if m.alarm() != 0 {
		e.alarms.Delete(m)
	}
	if c := m.holder; c != nil {
		c.letGo(m)
		q.held--
		e.metrics.held--
	}
	if !m.isReady() {
		e.aside.Delete(m)
		return
	}
	e.ready.Delete(m)
	q.ready--
	for _, s := range q.searches {
		s.left(m)
	}
}

// ringAlarms ends the delays and the lives that are over.
func (e *Engine) ringAlarms() {
	for range turnBudget {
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
	m.holder, m.due = nil, e.now+wait
	e.change(m)
	e.place(m)
}

// bury moves a message that has had its tries to the dead letters, where it does not expire.
func (e *Engine) bury(m *entry) {
	origin := &wire.Envelope{Origin: m.queue.name}
	dead := &entry{size: m.size, priority: m.priority, transient: m.transient}
	e.add(e.queues[name.DeadLetters], dead, appendFields(e.read(m), origin))
	e.remove(m)
	e.metrics.buried.Inc()
}

func (m *entry) spent() bool {
	return int(m.deliveries) >= m.queue.policy.Tries && m.queue.name != name.DeadLetters
}
