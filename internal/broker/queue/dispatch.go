package queue

import (
	"cmp"
	"slices"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A consumerSet is the consumers of one queue that want the same messages: all those without a
// selector, or all those with the same selector. A queue serves its sets round robin, and a set
// its consumers. Dispatch never visits a consumer that has no credit, or a set that has
// nothing to get, so idle consumers cost nothing.
type consumerSet struct {
	search    *search               // nil for the consumers without a selector
	waiting   ring[consumer]        // the consumers that can take a message
	node      ringNode[consumerSet] // in queue.active, while the queue may have a message for the set
	connected []*consumer           // nil when it must be listed again
}

func (s *consumerSet) init(search *search) {
	s.search = search
	s.node.value = s
}

// connectedMembers returns the set's consumers that are connected, in the order in which they came to q.
func (s *consumerSet) connectedMembers(q *queue) []*consumer {
	if s.connected == nil {
		s.connected = slices.DeleteFunc(slices.Clone(q.consumers), func(c *consumer) bool { return c.set != s || !c.connected() })
		s.connected = slices.Clone(s.connected) // A queue may have many sets, and each must not keep room for all its consumers.
	}
	return s.connected
}

// activate makes dispatch serve a set again, if the set has a consumer that is waiting.
func (q *queue) activate(s *consumerSet) {
	if s.waiting.front() != nil {
		q.active.pushBack(&s.node)
	}
}

// markDirty makes the next dispatch look at q.
func (e *Engine) markDirty(q *queue) {
	if !q.dirty {
		q.dirty = true
		e.dirty = append(e.dirty, q)
	}
}

// awaitMessages makes dispatch serve a consumer, if it has credit. One that is waiting or blocked already keeps its place.
func (e *Engine) awaitMessages(c *consumer) {
	if c.credit <= 0 {
		return
	}
	if c.firstAssigned() != nil {
		c.queue.assignees.pushBack(&c.assigneeNode)
		e.markDirty(c.queue)
	}
	if c.node.ring == nil {
		c.set.waiting.pushBack(&c.node)
		c.queue.activate(c.set)
		e.markDirty(c.queue)
	}
}

// dispatch is a turn's last step before the commit. It serves the dirty queues, the smallest
// first, and then the queues that earlier turns have left unfinished. So a queue with little
// to do does not wait behind many that have much. The unfinished queues are bulk work, and wait during a rest.
func (e *Engine) dispatch() {
	// A queue may deliver as much more as the turn has taken in, or busy senders would starve their
	// consumers. That is capped, because a purge counts as work too and is no reason to read a whole backlog.
	takenIn := min(e.turn.work, e.turnBudget())
	perQueue := e.queueBudget() + takenIn
	e.resumeBlocked()

	// Serving a queue may add to both lists. Those additions are left for the next turn.
	dirty, unfinished := len(e.dirty), len(e.unfinished)
	limit := e.turn.work + perQueue + e.queueBudget()
	slices.SortStableFunc(e.dirty, func(a, b *queue) int { return cmp.Compare(a.size.bytes, b.size.bytes) })
	for range dirty {
		q := popFront(&e.dirty)
		q.dirty = false
		if !e.calls.resting || !q.unfinished {
			e.dispatchQueue(q, min(perQueue, limit-e.turn.work))
		}
	}
	if e.calls.resting {
		return
	}
	limit = max(limit, e.turn.work+e.queueBudget()) // The unfinished queues always get some of the turn.
	for ; unfinished > 0 && e.turn.work < limit; unfinished-- {
		q := popFront(&e.unfinished)
		q.unfinished = false
		e.dispatchQueue(q, perQueue)
	}
}

// dispatchQueue serves q within a budget. It then lists q as unfinished if work is left, or unloads q if it is an idle mailbox.
func (e *Engine) dispatchQueue(q *queue, budget int) {
	e.updateUnused(q)
	e.updateFull(q)
	e.wakeStandby(q)
	more := e.serveQueue(q, budget)
	e.finishWithdrawals(q, more)
	switch {
	case more && !q.unfinished:
		q.unfinished = true
		e.unfinished = append(e.unfinished, q)
	case isMailbox(q.name) && q.size.messages == 0 && len(q.consumers) == 0 && e.queues[q.name] == q:
		// The commit comes next, so the store will have the mailbox before anyone looks for it.
		delete(e.queues, q.name)
	}
}

// serveQueue delivers q's messages to its consumers within a budget, and reports whether work is left.
func (e *Engine) serveQueue(q *queue, budget int) (more bool) {
	limit := e.turn.work + budget
	if name.KindOf(q.name) == name.Topic {
		return e.publishDue(q, limit)
	}
	// Matching new messages against the selectors may take half of the budget.
	for q.filters.firstFresh() != nil && e.turn.work < limit-budget/2 {
		e.offerFresh(q.filters.firstFresh())
	}
	for {
		var step func(*queue)
		switch {
		case len(q.abandoned) > 0:
			step = e.unassignAbandoned
		case q.assignees.front() != nil:
			step = e.serveNextAssignee
		case q.ready > 0 && q.active.front() != nil:
			step = e.serveNextSet
		case q.groups != nil && q.filters.firstFresh() != nil: // Each delivery from a group makes its next message fresh.
			step = func(q *queue) { e.offerFresh(q.filters.firstFresh()) }
		default:
			return q.filters.firstFresh() != nil
		}
		if e.turn.work >= limit {
			return true
		}
		step(q)
	}
}

// serveNextSet serves one consumer of the set whose turn it is.
func (e *Engine) serveNextSet(q *queue) {
	s := q.active.front()
	c := s.waiting.front()
	if c == nil {
		s.node.unlink()
		return
	}
	if blocked := e.blockedOn(c); blocked != nil {
		blocked.pushBack(&c.node)
		return
	}
	q.active.rotate()
	e.serveConsumer(c)
}

// serveNextAssignee serves one of the consumers that ordered groups are waiting for.
func (e *Engine) serveNextAssignee(q *queue) {
	c := q.assignees.front()
	c.assigneeNode.unlink()
	if c.credit <= 0 || c.firstAssigned() == nil {
		return
	}
	if blocked := e.blockedOn(c); blocked != nil {
		blocked.pushBack(&c.node)
		return
	}
	e.serveConsumer(c)
}

// serveConsumer delivers one message to a consumer, or takes one step towards that, if its queue has anything for it.
func (e *Engine) serveConsumer(c *consumer) {
	defer e.awaitMessages(c)
	if g := c.firstAssigned(); g != nil {
		e.serveAssigned(c, g)
		return
	}
	m := e.nextMessage(c)
	if m == nil {
		return
	}
	if owner := c.ownerOf(m); owner != c {
		e.assign(m, owner)
	} else {
		e.deliverIfAllowed(c, m)
	}
}

// deliverIfAllowed delivers a message, unless it has expired or is from a topic that the consumer has no grant for.
func (e *Engine) deliverIfAllowed(c *consumer, m *entry) {
	switch {
	case m.expired(e.now):
		e.turn.work++
		e.giveUp(m, wire.CauseExpired, "")
	case len(c.grants) > 0 && !name.Granted(c.grants, e.destinationOf(m)):
		e.turn.work += m.cost()
		e.giveUp(m, wire.CauseForbidden, "")
	default:
		e.deliver(c, m)
		c.node.unlink() // It goes to the back of its set.
	}
}

// destinationOf returns where a message was sent, without decoding it.
func (e *Engine) destinationOf(m *entry) string {
	var envelope codec.Envelope
	e.failTurn(envelope.Parse(e.readEnvelope(m)))
	return string(envelope.To)
}

// nextMessage returns the next message for a consumer, or nil if one step of its search has found none.
func (e *Engine) nextMessage(c *consumer) *entry {
	s := c.set.search
	if s == nil {
		return e.ready.first(c.queue.start())
	}
	m, more := e.stepSearch(s, c.queue)
	if !more {
		c.set.node.unlink()
	}
	return m
}

// publishDue serves the queue of a topic's delayed messages. It passes those whose delay is over to the
// non-durable subscribers, until the turn's work reaches limit. It reports whether any are left.
func (e *Engine) publishDue(q *queue, limit int) (more bool) {
	for q.ready > 0 && e.turn.work < limit {
		m := e.ready.first(q.start())
		message := e.examine(m)
		e.removeEntry(m)
		e.afterCommit(func() { e.publish(message) })
	}
	if q.size.messages == 0 {
		e.destroyQueue(q)
	}
	return q.ready > 0
}
