package queue

import (
	"cmp"
	"slices"

	"github.com/mooring/mooring/internal/common/name"
)

// A group is the consumers of one queue that want the same messages: all those without a
// selector, or all those with the same selector. A queue serves its groups round robin, and a group
// its consumers. Dispatch never visits a consumer that has no credit, or a group that has
// nothing to get, so idle consumers cost nothing.
type group struct {
	search  *search         // nil for the consumers without a selector
	waiting ring[consumer]  // the consumers that can take a message
	node    ringNode[group] // in queue.active, while the queue may have a message for the group
}

func (g *group) init(s *search) {
	g.search = s
	g.node.value = g
}

// activate makes dispatch serve a group again, if the group has a consumer that is waiting.
func (q *queue) activate(g *group) {
	if g.waiting.front() != nil {
		q.active.pushBack(&g.node)
	}
}

// markDirty makes the next dispatch look at q.
func (e *Engine) markDirty(q *queue) {
	if !q.dirty {
		q.dirty = true
		e.dirty = append(e.dirty, q)
	}
}

// awaitMessages adds a consumer to those that wait in its group, if it has credit and is not waiting or blocked already.
func (e *Engine) awaitMessages(c *consumer) {
	if c.credit > 0 && c.node.ring == nil {
		c.group.waiting.pushBack(&c.node)
		c.queue.activate(c.group)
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
	more := e.serveQueue(q, budget)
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
	for q.ready > 0 && q.active.front() != nil {
		if e.turn.work >= limit {
			return true
		}
		g := q.active.front()
		c := g.waiting.front()
		if c == nil {
			g.node.unlink()
			continue
		}
		if blocked := e.blockedOn(c); blocked != nil {
			blocked.pushBack(&c.node)
			continue
		}
		q.active.rotate()
		e.serveConsumer(c)
	}
	return q.filters.firstFresh() != nil
}

// serveConsumer delivers one message to a consumer, or takes one step of its search. Its queue must have a ready message.
func (e *Engine) serveConsumer(c *consumer) {
	m := e.nextMessage(c)
	if m == nil {
		return
	}
	if m.expired(e.now) {
		e.turn.work++
		e.expireOrDeadLetter(m)
		return
	}
	e.deliver(c, m)
	c.node.unlink() // It goes to the back of its group.
	e.awaitMessages(c)
}

// nextMessage returns the next message for a consumer, or nil if one step of its search has found none.
func (e *Engine) nextMessage(c *consumer) *entry {
	s := c.group.search
	if s == nil {
		return e.ready.first(c.queue.start())
	}
	m, more := e.stepSearch(s, c.queue)
	if !more {
		c.group.node.unlink()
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
