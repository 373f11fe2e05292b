package queue

// While a queue has exclusive consumers, one of them gets all its messages, and all other consumers
// stand by. The active one is whichever holds messages, or else the oldest that is connected.
// No other gets any message until it has settled them or lost them, so the order survives a takeover.

// setExclusive says whether a consumer is an exclusive one.
func (e *Engine) setExclusive(c *consumer, exclusive bool) {
	q := c.queue
	if c.exclusive == exclusive {
		return
	}
	c.exclusive = exclusive
	if !exclusive {
		q.exclusives = without(q.exclusives, c)
		return
	}
	q.exclusives = append(q.exclusives, c)
	for i := 0; len(q.exclusives) == 1 && i < len(q.consumers); i++ {
		e.unassignAll(q.consumers[i])
	}
}

// activeExclusive returns the exclusive consumer that has the queue, or nil if there is none that is connected or holds messages.
func (q *queue) activeExclusive() (active *consumer) {
	for _, c := range q.exclusives {
		if len(c.held) > 0 {
			return c
		}
		if active == nil && c.connected() {
			active = c
		}
		if active != nil && q.held == 0 {
			break
		}
	}
	return active
}

// standsBy reports whether a consumer must get no message now, because of an exclusive one.
func (c *consumer) standsBy() bool {
	q := c.queue
	return len(q.exclusives) > 0 && (q.held > len(c.held) || q.activeExclusive() != c)
}

// wakeStandby lets those consumers go on that need no longer stand by. Dispatch calls it before it serves a queue.
func (e *Engine) wakeStandby(q *queue) {
	if q.standbys.front() == nil {
		return
	}
	wake := func(c *consumer) {
		c.node.unlink()
		e.awaitMessages(c)
	}
	for len(q.exclusives) == 0 && q.standbys.front() != nil {
		wake(q.standbys.front())
	}
	if c := q.activeExclusive(); c != nil && c.node.ring == &q.standbys && !c.standsBy() {
		wake(c)
	}
}
