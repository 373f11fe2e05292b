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

// allWritten is a consumer's last written tag when no link has told of one.
const allWritten = math.MaxUint64

// A consumer is one subscription of a client to a queue.
type consumer struct {
	client *client
	id     uint64
	queue  *queue
	group  *group           // nil until it subscribes to this Engine
	turn   member[consumer] // in its group while it has credit, unless something blocks it
	credit int

	held    map[uint64]*entry // by tag; nil while empty
	account *account          // that counts those; nil while there are none
	repeats []uint64          // the tags of those that a cut swallowed, and that have yet to be sent again

	cutAt   int64  // 0 while it has a link
	written uint64 // after a cut, the last tag that reached the socket
}

func (e *Engine) hold(c *consumer, m *entry) {
	if c.held == nil {
		c.held = make(map[uint64]*entry)
		c.account = e.account(name.Base(c.client.name))
	}
	c.held[m.lease.tag] = m
	c.account.Unacknowledged++
	if c.account.Unacknowledged == e.settings.Quota.Unacknowledged {
		e.metrics.quotas.WithLabelValues("unacknowledged").Inc()
	}
}

func (e *Engine) letGo(c *consumer, m *entry) {
	delete(c.held, m.lease.tag)
	c.account.Unacknowledged--
	e.review(&c.account.blocked)
	if len(c.held) == 0 {
		e.closeIfUnused(c.account)
		c.held, c.account = nil, nil
	}
}

// stop has the consumer sent nothing more until it subscribes again.
func (c *consumer) stop() {
	c.credit, c.repeats = 0, nil
	c.turn.leave()
}

// consumer finds or makes one of the client's consumers.
func (c *client) consumer(id uint64, q *queue) *consumer {
	i, found := c.place(id)
	if !found {
		made := &consumer{client: c, id: id, queue: q, written: allWritten}
		made.turn.value = made
		c.consumers = slices.Insert(c.consumers, i, made)
		q.consumers = append(q.consumers, made)
	}
	return c.consumers[i]
}

func (c *client) find(id uint64) *consumer {
	if i, found := c.place(id); found {
		return c.consumers[i]
	}
	return nil
}

func (c *client) place(id uint64) (index int, found bool) {
	return slices.BinarySearchFunc(c.consumers, id, func(other *consumer, id uint64) int { return cmp.Compare(other.id, id) })
}

func (e *Engine) consumer(client string, id uint64) *consumer {
	if c := e.clients[client]; c != nil {
		return c.find(id)
	}
	return nil
}

// Subscribe starts or resumes a consumer of a queue, a mailbox or a durable subscription.
// filter is the request's selector, compiled.
func (e *Engine) Subscribe(client string, request *wire.Subscribe, filter *selector.Selector, done func(*wire.Answer)) {
	e.do(func() {
		answer := &wire.Answer{Id: request.Id}
		answer.Resumed, answer.Failure = e.subscribe(e.clients[client], request, filter)
		e.then(func() { done(answer) })
		if answer.Resumed {
			e.repeatAfter(e.consumer(client, request.Id), request.After)
		}
	})
}

func (e *Engine) subscribe(client *client, request *wire.Subscribe, filter *selector.Selector) (resumed bool, failure *wire.Failure) {
	if client == nil || client.sink == nil {
		return false, wire.Fail(wire.Code_CODE_REPLACED, "another Agent has taken this name")
	}
	var q *queue
	if request.Durable == "" {
		q, failure = e.findOrMake(request.To, client.name)
	} else {
		q, failure = e.subscription(name.Base(client.name), request, filter)
		filter = nil // it applies as messages are published
	}
	if failure != nil {
		return false, failure
	}
	resumed = client.find(request.Id) != nil
	c := client.consumer(request.Id, q)
	if c.queue != q {
		return false, wire.Fail(wire.Code_CODE_INVALID, "subscription %d is one to %q; give each its own id", c.id, c.queue.name)
	}
	switch {
	case c.group != nil:
	case filter == nil:
		c.group = &q.plain
	default:
		c.group = &e.joinSearch(q, filter).group
	}
	c.stop()
	c.cutAt, c.written = 0, allWritten
	c.credit = int(min(request.Kept, wire.MaxPrefetch))
	e.schedule(c)
	return resumed, nil
}

// subscription finds or makes a durable subscription. With a new topic or selector
// it keeps the messages that it has.
func (e *Engine) subscription(owner string, request *wire.Subscribe, filter *selector.Selector) (*queue, *wire.Failure) {
	dest := name.Subscription(owner, request.Durable)
	if growth := len(filter.String()) - e.queues[dest].selectorSize(); growth > 0 && e.selectors+growth > maxFeedSelectors {
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE,
			"the selectors of all durable subscriptions take at most %d MiB; shorten this one, or delete some", maxFeedSelectors>>20)
	}
	q, failure := e.findOrMake(dest, owner)
	if failure != nil {
		return nil, failure
	}
	f := &feed{topic: request.To, selector: filter, dropOldest: request.DropOldest}
	if request.NoLocal {
		f.notFrom = owner
	}
	switch {
	case q.feed != nil && q.policy.Topic != "" && f.topic == q.feed.topic && (filter == nil || f.equal(q.feed)):
		return q, nil
	case q.policy.Topic != "":
		return nil, q.declaredOtherwise()
	case q.feed != nil && !f.equal(q.feed) && q.inUse():
		return nil, q.usedOtherwise()
	}
	e.follow(q, f)
	e.save(q)
	return q, nil
}

func (q *queue) declaredOtherwise() *wire.Failure {
	return wire.Fail(wire.Code_CODE_INVALID, "%q is declared with %s and selector %q; use those, or change queues.declare",
		q.name, q.policy.Topic, q.policy.Selector)
}

func (q *queue) usedOtherwise() *wire.Failure {
	return wire.Fail(wire.Code_CODE_BUSY, "%q is in use with %s and selector %q; use those, or another name",
		q.name, q.feed.topic, q.feed.selector.String())
}

func (q *queue) inUse() bool {
	return slices.ContainsFunc(q.consumers, func(c *consumer) bool { return c.cutAt == 0 })
}

// Credit lets a consumer be sent more. It calls done when it has taken effect, which needs no commit.
func (e *Engine) Credit(client string, id, credit uint64, done func()) {
	e.do(func() {
		if c := e.consumer(client, id); c != nil && c.cutAt == 0 {
			c.credit = min(c.credit+int(min(credit, 2*wire.MaxPrefetch)), wire.MaxPrefetch)
			e.schedule(c)
		}
		done()
	})
}

// Settle applies an outcome to those of the tags that the consumer still holds.
func (e *Engine) Settle(client string, request *wire.Settle, done func()) {
	e.do(func() {
		if c := e.consumer(client, request.Subscription); c != nil {
			for _, tag := range request.Tags {
				if m := c.held[tag]; m != nil {
					e.settle(m, request.Outcome)
				}
			}
			e.turn.spent += len(request.Tags) / 4
		}
		e.confirmOwnership()
		e.then(done)
		e.flush(e.clients[client])
	})
}

func (e *Engine) settle(m *entry, outcome wire.Outcome) {
	switch waits := e.settings.Redelivery; {
	case outcome == wire.Outcome_OUTCOME_ACK:
		e.acknowledge(m)
	case outcome == wire.Outcome_OUTCOME_RELEASE:
		m.deliveries--
		e.giveBack(m, 0)
	case m.expired(e.now) || m.spent():
		e.giveUp(m)
	case outcome == wire.Outcome_OUTCOME_REJECT:
		e.giveBack(m, waits[min(int(m.deliveries), len(waits))-1].Milliseconds())
	default:
		e.giveBack(m, 0)
	}
}

func (e *Engine) acknowledge(m *entry) {
	e.remove(m)
	e.metrics.acknowledged.Inc()
}

// Cancel ends a consumer.
func (e *Engine) Cancel(client string, request *wire.Cancel, done func()) {
	e.do(func() {
		if c := e.consumer(client, request.Subscription); c != nil {
			e.releaseAfter(c, request.After)
			e.dismiss(c)
		}
		e.then(done)
	})
}

// releaseAfter takes back the deliveries that never reached the Agent. Tags rise,
// so one number tells which those are, and no repeat need cross the network.
func (e *Engine) releaseAfter(c *consumer, received uint64) {
	for tag, m := range c.held {
		if tag > received {
			e.settle(m, wire.Outcome_OUTCOME_RELEASE)
		}
	}
}

// dismiss ends a consumer and has what it held delivered again. Only the first of
// those can become a dead letter: if a message crashes its consumers, the ones
// that were prefetched behind it are not to blame, and keep half their tries.
func (e *Engine) dismiss(c *consumer) {
	c.stop()
	for i, tag := range slices.Sorted(maps.Keys(c.held)) {
		switch m := c.held[tag]; {
		case m == nil: // The notice of the first has pushed it out of a full queue.
		case tag > c.written:
			// It stays marked as delivered, since the client may have got it through another gateway.
			m.deliveries = max(m.deliveries-1, 1)
			e.giveBack(m, 0)
		case i == 0:
			e.settle(m, wire.Outcome_OUTCOME_RECOVER)
		default:
			m.deliveries = min(m.deliveries, uint32(max(c.queue.policy.Tries/2, 1)))
			e.giveBack(m, 0)
		}
	}
	q := c.queue
	c.client.consumers = without(c.client.consumers, c)
	q.consumers = without(q.consumers, c)
	if c.group != nil && c.group.search != nil {
		q.leaveSearch(c.group.search)
	}
	e.stir(q)
}
