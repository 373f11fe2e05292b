package queue

import (
	"hash/fnv"

	"github.com/mooring/mooring/internal/common/name"
)

// The messages of a queue that have the same key form an ordered group. They are delivered in the order of
// their arrival, whatever their priorities, and only one consumer at a time holds any of them.
//
// A group is a list whose leased messages come first. Only the first of the others, its next, can be
// ready. Dispatch finds that one like any message, and then asks whose it is:
//
//   - While a consumer holds the message before it, it is that consumer's. So a consumer can
//     prefetch a group's messages, and can settle several of them in one transaction.
//   - Otherwise its key's hash chooses among the consumers. So a key stays with one consumer for
//     as long as the consumers do not change, although nothing is remembered of an idle group.
//
// If that is another consumer than the one being served, the group is assigned to it, and waits
// outside the ready messages until it has credit. A slow consumer thus holds up only its own keys.
//
// A webhook's queue is the exception to prefetching: a message is ready only once those before it have gone.
// The backlog of one key could otherwise fill the consumer's prefetch, and hold up all other keys.

// A group exists while it has messages in its queue.
type group struct {
	key         uint64
	first, last *entry
	next        *entry // nil while all its messages are leased
	assigned    bool
	node        ringNode[group] // in its assignee's ring, unless next must first wait for the messages before it
}

// A membership is an entry's place in its group.
type membership struct {
	group          *group
	earlier, later *entry
}

// GroupHash returns the number by which a group's key is known, or 0 for the empty key. It is stored, so
// it must not change. If two keys have the same hash, their messages are merely ordered as one group.
func GroupHash(key string) uint64 {
	if key == "" {
		return 0
	}
	h := fnv.New64a()
	h.Write([]byte(key))
	sum := h.Sum64()
	return max(sum^sum>>32, 1) // The low bits alone are poorly mixed.
}

// groupIn returns the hash of the group that m belongs to in q, or 0. The servers put a key on their own
// messages unasked, so those are grouped only for a subscription that has asked.
func (m *Message) groupIn(q *queue) uint64 {
	key := m.Decoded.Group
	if key == "" || name.KindOf(q.name) == name.Topic || name.IsServerTopic(m.To) && (q.binding == nil || !q.binding.ordered) {
		return 0
	}
	return GroupHash(key)
}

// joinGroup puts an entry that is not attached yet at the end of a group. It does nothing for key 0.
func (e *Engine) joinGroup(q *queue, m *entry, key uint64) {
	if key == 0 {
		return
	}
	g := q.groups[key]
	if g == nil {
		g = &group{key: key}
		g.node.value = g
		if q.groups == nil {
			q.groups = make(map[uint64]*group)
		}
		q.groups[key] = g
		e.metrics.groups++
	}
	m.ownState()
	m.member = &membership{group: g, earlier: g.last}
	if g.last != nil {
		g.last.member.later = m
	} else {
		g.first = m
	}
	g.last = m
	if g.next == nil && !m.leased() {
		g.next = m
	}
}

// leaveGroup takes a detached entry out of its group, if it has one.
func (e *Engine) leaveGroup(m *entry) {
	if m.member == nil {
		return
	}
	g, earlier, later := m.member.group, m.member.earlier, m.member.later
	switch g.next {
	case m:
		e.advance(m)
	case later:
		e.unassign(g) // Whose that is may have depended on m.
	}
	if earlier != nil {
		earlier.member.later = later
	} else {
		g.first = later
	}
	if later != nil {
		e.setEarlier(later, earlier)
	} else {
		g.last = earlier
	}
	if g.last != nil {
		return
	}
	q := m.queue
	delete(q.groups, g.key)
	e.metrics.groups--
	if len(q.groups) == 0 { // A map never gives its memory back.
		q.groups = nil
	}
}

// setEarlier changes which message comes before an attached one in its group. In a webhook's queue, that may make it ready.
func (e *Engine) setEarlier(m, earlier *entry) {
	if !m.queue.policy.isWebhook() {
		m.member.earlier = earlier
		return
	}
	e.detach(m)
	m.member.earlier = earlier
	e.attach(m)
}

// inTurn reports whether m's group, if it has one, lets it be ready.
func (m *entry) inTurn() bool {
	if m.member == nil {
		return true
	}
	g := m.member.group
	return g.next == m && !g.assigned && (m.member.earlier == nil || !m.queue.policy.isWebhook())
}

// advance moves a group on from its next message m, which is detached because it is being leased or removed.
func (e *Engine) advance(m *entry) {
	g := m.member.group
	g.node.unlink()
	g.assigned = false
	following := m.member.later
	for following != nil && following.leased() { // A prepared transaction holds it; see recallLater.
		following = following.member.later
	}
	if following == nil {
		g.next = nil
		return
	}
	e.detach(following)
	g.next = following
	e.attach(following)
}

// rewind makes m the next message of its group, unless an earlier one is. m is detached, and its lease has just ended.
func (e *Engine) rewind(m *entry) {
	g := m.member.group
	if g.next == nil {
		g.next = m
		return
	}
	if g.next.number < m.number {
		return
	}
	e.unassign(g)
	former := g.next
	e.detach(former)
	g.next = m
	e.attach(former)
}

// recallLater takes back the leased messages that follow m in its group, because m is not being acknowledged.
// The interrupted delivery does not count against their tries. A first delivery does count, so that they stay
// marked as delivered. Their consumer's outcome for them has no effect.
func (e *Engine) recallLater(m *entry) {
	if m.member == nil {
		return
	}
	for later := m.member.later; later != nil && later.leased(); later = later.member.later {
		if !isPreparedTx(later.lease.holder.client.name) { // That transaction may have been committed already.
			later.deliveries = max(later.deliveries-1, 1)
			e.requeue(later, 0)
		}
	}
}

// ownerOf returns the consumer that is to get a ready message, which suits c.
func (c *consumer) ownerOf(m *entry) *consumer {
	switch {
	case m.member == nil:
		return c
	case m.member.earlier != nil:
		return m.member.earlier.lease.holder
	case c.exclusive:
		return c
	}
	members := c.set.connectedMembers(c.queue)
	return members[m.member.group.key%uint64(len(members))]
}

// assign takes a group's next message out of the ready ones, to wait for one consumer.
func (e *Engine) assign(m *entry, to *consumer) {
	g := m.member.group
	e.turn.work++
	e.detach(m)
	g.assigned = true
	if to.assigned == nil {
		to.assigned = new(ring[group])
	}
	to.assigned.pushBack(&g.node)
	e.attach(m)
	e.awaitMessages(to)
}

// unassign undoes assign, if the group is assigned.
func (e *Engine) unassign(g *group) {
	if !g.assigned {
		return
	}
	e.detach(g.next)
	g.assigned = false
	g.node.unlink()
	e.attach(g.next)
}

// firstAssigned returns the first of the groups that wait for c, or nil.
func (c *consumer) firstAssigned() *group {
	if c.assigned == nil {
		return nil
	}
	return c.assigned.front()
}

// unassignAll lets dispatch find owners anew for the groups that wait for a consumer. They may
// be too many for one turn, so it only leaves them to unassignAbandoned.
func (e *Engine) unassignAll(c *consumer) {
	if c.firstAssigned() != nil {
		c.queue.abandoned = append(c.queue.abandoned, c.assigned)
		e.markDirty(c.queue)
	}
	c.assigned = nil
}

// unassignAbandoned is one step of what unassignAll has left.
func (e *Engine) unassignAbandoned(q *queue) {
	e.turn.work++
	if g := q.abandoned[0].front(); g != nil {
		e.unassign(g)
	} else {
		popFront(&q.abandoned)
	}
}

// serveAssigned delivers the next message of a group that has waited for c.
func (e *Engine) serveAssigned(c *consumer, g *group) {
	m := g.next
	followsOwn := m.member.earlier != nil
	if s := c.set.search; followsOwn && s != nil && !e.examine(m).Matches(s.selector) {
		g.node.unlink() // Another consumer can have it once c has settled the messages before it.
		return
	}
	e.deliverIfAllowed(c, m)
}

// previousTag returns the tag of the message before a leased one in its group, if the same consumer holds that, or else 0.
func (m *entry) previousTag() uint64 {
	if m.member == nil || m.member.earlier == nil || m.member.earlier.lease.holder != m.lease.holder {
		return 0
	}
	return m.member.earlier.lease.tag
}
