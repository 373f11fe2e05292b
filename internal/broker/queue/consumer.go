package queue

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// allWritten is the value of consumer.lastWritten unless Leave has reported another.
const allWritten = math.MaxUint64

// A consumer is one subscription of a client to a queue.
type consumer struct {
	client *client
	id     uint64 // chosen by the client
	queue  *queue
	set    *consumerSet // nil if it was loaded from the store and has not subscribed again
	credit int          // how much more it may be sent, in units of wire.KeptCost
	// While the consumer has credit, node is in its set's ring, or in the ring of whatever blocks it.
	node ringNode[consumer]

	grants       []string // of a durable subscription's consumer, which may be narrower than those that a message was stored under
	exclusive    bool
	assigned     *ring[group]       // the ordered groups that wait for it; may be nil
	assigneeNode ringNode[consumer] // in queue.assignees

	held           map[uint64]*entry // the messages that are leased to it, by tag; nil while there are none
	unacknowledged int64             // how many of those count against its token name's quota
	account        *account          // that counts them; nil while there are none
	retransmits    []uint64          // tags of deliveries that were lost with a connection, and must be sent again

	disconnectedAt int64  // in uptime, or 0 while it is connected
	lastWritten    uint64 // after a disconnection, the last tag that reached the socket
}

func (c *consumer) connected() bool { return c.disconnectedAt == 0 }

// stop ends the deliveries to a consumer until it subscribes again.
func (e *Engine) stop(c *consumer) {
	c.credit = 0
	c.retransmits = nil
	c.node.unlink()
	c.assigneeNode.unlink()
	e.unassignAll(c)
	if c.set != nil {
		c.set.connected = nil
	}
	e.markDirty(c.queue) // A standby may take over.
}

// ensureConsumer returns the client's consumer with an id. If there is none, it creates one for q.
func (c *client) ensureConsumer(id uint64, q *queue) *consumer {
	i, found := c.consumerIndex(id)
	if !found {
		created := &consumer{client: c, id: id, queue: q, lastWritten: allWritten}
		created.node.value = created
		created.assigneeNode.value = created
		c.consumers = slices.Insert(c.consumers, i, created)
		q.consumers = append(q.consumers, created)
	}
	return c.consumers[i]
}

// findConsumer returns the client's consumer with an id, or nil.
func (c *client) findConsumer(id uint64) *consumer {
	if i, found := c.consumerIndex(id); found {
		return c.consumers[i]
	}
	return nil
}

func (c *client) consumerIndex(id uint64) (index int, found bool) {
	return slices.BinarySearchFunc(c.consumers, id, func(other *consumer, id uint64) int { return cmp.Compare(other.id, id) })
}

// findConsumer returns a consumer, or nil if it or its client does not exist.
func (e *Engine) findConsumer(client string, id uint64) *consumer {
	if c := e.clients[client]; c != nil {
		return c.findConsumer(id)
	}
	return nil
}

// Subscribe starts or resumes a consumer of a queue, a mailbox or a durable subscription.
// filter is the request's selector, compiled.
func (e *Engine) Subscribe(client string, request *wire.Subscribe, filter *selector.Selector, done func(*wire.Answer)) {
	e.calls.submit(client, inFlow, func() {
		answer := &wire.Answer{Id: request.Id}
		answer.Resumed, answer.Failure = e.subscribe(e.clients[client], request, filter)
		e.afterCommit(func() { done(answer) })
		if answer.Resumed {
			e.startRetransmits(e.findConsumer(client, request.Id), request)
		}
	})
}

func (e *Engine) subscribe(client *client, request *wire.Subscribe, filter *selector.Selector) (resumed bool, _ *wire.Failure) {
	if client == nil || client.sink == nil {
		return false, wire.Fail(wire.Code_CODE_REPLACED, "another Agent has taken this name")
	}
	var q *queue
	var failure *wire.Failure
	owner := name.Base(client.name)
	_, spans := HomeOf(owner, request)
	switch {
	case name.IsSessionQueue(request.To):
		q, failure = e.findSessionQueue(client, request.To)
	case spans && e.outbox != nil:
		q, failure = e.findBound(owner, request, filter)
	case spans || request.Durable != "":
		q, failure = e.bind(owner, request, filter, false)
	default:
		q, failure = e.findOrCreateQueue(request.To, client.name)
	}
	if request.Durable != "" {
		filter = nil // A durable subscription applies its selector when a message is published.
	}
	if failure != nil {
		return false, failure
	}
	resumed = client.findConsumer(request.Id) != nil
	c := client.ensureConsumer(request.Id, q)
	if c.queue != q {
		return false, wire.Fail(wire.Code_CODE_INVALID, "subscription %d is one to %q; give each its own id", c.id, c.queue.name)
	}
	switch {
	case c.set != nil:
	case filter == nil:
		c.set = &q.unfiltered
	default:
		c.set = &e.joinSearch(q, filter).consumerSet
	}
	if request.Durable != "" || q.sessions != nil {
		c.grants = request.Grants
	}
	e.setExclusive(c, request.Exclusive)
	e.stop(c)
	c.disconnectedAt = 0
	c.lastWritten = allWritten
	c.credit = int(min(request.Kept, wire.MaxPrefetch))
	e.awaitMessages(c)
	return resumed, nil
}

// inUse reports whether q has a consumer that is connected.
func (q *queue) inUse() bool { return slices.ContainsFunc(q.consumers, (*consumer).connected) }

// Credit allows a consumer to be sent more. It calls done as soon as that has taken effect, which needs no commit.
func (e *Engine) Credit(client string, id, credit uint64, done func()) {
	e.calls.submit(client, inFlow, func() {
		c := e.findConsumer(client, id)
		if c != nil && c.connected() {
			c.credit = min(c.credit+int(min(credit, 2*wire.MaxPrefetch)), wire.MaxPrefetch)
			e.awaitMessages(c)
		}
		done()
	})
}

// Cancel ends a consumer. request.After is the last tag that the client has received.
func (e *Engine) Cancel(client string, request *wire.Cancel, done func()) {
	e.calls.submit(client, inFlow, func() {
		if c := e.findConsumer(client, request.Subscription); c != nil {
			e.releaseUnreceived(c, request.After)
			e.moveBegunLeases(c, request.After)
			e.removeConsumer(c)
		}
		e.afterCommit(done)
	})
}

// removeConsumer ends a consumer and requeues the messages that it holds. Only the first of
// those can become a dead letter. If a message crashes its consumers, the messages that were
// prefetched behind it are not to blame, so they keep at least half of their tries.
func (e *Engine) removeConsumer(c *consumer) {
	e.stop(c)
	e.setExclusive(c, false)
	q := c.queue
	for i, tag := range slices.Sorted(maps.Keys(c.held)) {
		m := c.held[tag]
		switch {
		case m == nil: // It has been recalled with its group, or the notice that the first is undelivered has pushed it out of a full queue.
		case m.isAt(wire.Stage_STAGE_RECEIVED):
			e.acknowledge(m)
		case m.mayHaveBeenSentOnce(), m.isAt(wire.Stage_STAGE_SENT) && tag <= c.lastWritten:
			e.giveUp(m, wire.CauseAbandoned, "") // Another consumer would get what this one may have had.
		case tag > c.lastWritten:
			// It stays marked as delivered, because the client may have got it through another gateway.
			m.deliveries = max(m.deliveries-1, 1)
			e.recallLater(m)
			e.requeue(m, 0)
		case i == 0:
			e.settle(m, &wire.Settle{Outcome: wire.Outcome_OUTCOME_RECOVER})
		default:
			m.deliveries = min(m.deliveries, uint32(max(q.policy.Tries/2, 1)))
			e.recallLater(m)
			e.requeue(m, 0)
		}
	}
	c.client.consumers = without(c.client.consumers, c)
	q.consumers = without(q.consumers, c)
	if c.set != nil && c.set.search != nil {
		q.leaveSearch(c.set.search)
	}
	e.markDirty(q)
}
