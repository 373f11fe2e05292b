package queue

import (
	"cmp"
	"slices"

	"github.com/mooring/mooring/internal/common/name"
)

// A group is the consumers of one queue that want the same messages: all those without a
// selector, or all those with the same one. A queue's groups take turns, as do the
// consumers within each. Dispatch never visits a consumer that has no credit, nor a group
// that has nothing to get, so idle consumers cost nothing.
type group struct {
	search  *search            // nil without a selector
	waiting rotation[consumer] // those that can take a message
	turn    member[group]      // in the queue's rotation, while there may be something to deliver
}

func (g *group) init(s *search) {
	g.search = s
	g.turn.value = g
}

// activate gives a group its turns again, if it has a consumer to give them to.
func (q *queue) activate(g *group) {
	if g.waiting.front() != nil {
		q.active.add(&g.turn)
	}
}

// stir has the next dispatch look at q.
func (e *Engine) stir(q *queue) {
	if !q.stirred {
		q.stirred = true
		e.stirred = append(e.stirred, q)
	}
}

// schedule has a consumer wait for messages, if it has credit and is not waiting already.
func (e *Engine) schedule(c *consumer) {
	if c.credit > 0 && c.turn.in == nil {
		c.group.waiting.add(&c.turn)
		c.queue.activate(c.group)
		e.stir(c.queue)
	}
}

// dispatch is a turn's last step before the commit. It serves the queues that this turn has
// stirred, the smallest first, and then those that earlier turns have left work in. So a
// queue with little to do is not kept waiting behind many that have much.
func (e *Engine) dispatch() {
	// A turn may hand out as much more as it took in, or busy senders would starve their consumers.
	// A purge counts as taken in too, and is no reason to read a whole backlog.
	tookIn := min(e.turn.spent, e.turnBudget())
	share := e.queueBudget() + tookIn
	e.resumeBlocked()

	limit := e.turn.spent + share + e.queueBudget()
	slices.SortStableFunc(e.stirred, func(a, b *queue) int { return cmp.Compare(a.size.bytes, b.size.bytes) })
	earlier := len(e.unfinished)
	for n := len(e.stirred); n > 0; n-- {
		q := e.stirred[0]
		e.stirred[0], e.stirred = nil, e.stirred[1:]
		q.stirred = false
		e.visit(q, min(share, limit-e.turn.spent))
	}
	limit = max(limit, e.turn.spent+e.queueBudget()) // The unfinished ones always get some of the turn.
	for ; earlier > 0 && e.turn.spent < limit; earlier-- {
		q := e.unfinished[0]
		e.unfinished[0], e.unfinished = nil, e.unfinished[1:]
		q.unfinished = false
		e.visit(q, share)
	}
}

// visit serves q within a budget, and lists it among the unfinished queues if work is left.
func (e *Engine) visit(q *queue, budget int) {
	switch more := e.serve(q, budget); {
	case more && !q.unfinished:
		q.unfinished = true
		e.unfinished = append(e.unfinished, q)
	case isMailbox(q.name) && q.size.messages == 0 && len(q.consumers) == 0 && e.queues[q.name] == q:
		// The store will have the mailbox before anyone looks for it, since the commit comes next.
		delete(e.queues, q.name)
	}
}

// serve offers q's messages to its consumers within a budget, and reports whether work is left.
func (e *Engine) serve(q *queue, budget int) (more bool) {
	limit := e.turn.spent + budget
	if name.KindOf(q.name) == name.Topic {
		return e.publishDue(q, limit)
	}
	for q.filters.firstFresh() != nil && e.turn.spent < limit-budget/2 {
		e.offerFresh(q.filters.firstFresh())
	}
	for q.ready > 0 && q.active.front() != nil {
		if e.turn.spent >= limit {
			return true
		}
		g := q.active.front()
		c := g.waiting.front()
		if c == nil {
			g.turn.leave()
		} else if blocked := e.obstacle(c); blocked != nil {
			blocked.add(&c.turn)
		} else {
			q.active.advance()
			e.step(c)
		}
	}
	return q.filters.firstFresh() != nil
}

// step delivers one message to a consumer, or does one step of the search for it. The queue has a ready message.
func (e *Engine) step(c *consumer) {
	m := e.pick(c)
	if m == nil {
		return
	}
	if m.expired(e.now) {
		e.turn.spent++
		e.giveUp(m)
		return
	}
	e.deliver(c, m)
	c.turn.leave() // It goes to the back of its group.
	e.schedule(c)
}

// pick returns the next message for a consumer, or nil if its search has not found one in this step.
func (e *Engine) pick(c *consumer) *entry {
	s := c.group.search
	if s == nil {
		return e.ready.first(entry{queue: c.queue, priority: priorities})
	}
	m, more := e.advance(s, c.queue)
	if !more {
		c.group.turn.leave()
	}
	return m
}

// publishDue gives a topic's live subscribers the messages whose delay is over, until the
// turn has spent the limit. It reports whether any are left.
func (e *Engine) publishDue(q *queue, limit int) (more bool) {
	for q.ready > 0 && e.turn.spent < limit {
		kept := e.ready.first(entry{queue: q, priority: priorities})
		m := e.examine(kept)
		e.remove(kept)
		e.then(func() { e.publish(m) })
	}
	if q.size.messages == 0 {
		e.destroy(q)
	}
	return q.ready > 0
}
