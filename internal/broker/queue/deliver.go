package queue

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// A delivery is the room in which each is put together in turn.
type delivery struct {
	fields   wire.Envelope
	envelope []byte
}

// deliver leases a ready message to a consumer, and sends it.
func (e *Engine) deliver(c *consumer, m *entry) {
	e.lift(m)
	if m.course == plain {
		m.course = new(course)
	}
	m.lease = lease{c, e.nextNumber()}
	m.deliveries++
	e.reportMissed(m)
	e.change(m)
	e.place(m)
	e.transmit(c, m)
	e.metrics.delivered.Inc()
	if m.deliveries > 1 {
		e.metrics.redelivered.Inc()
	}
}

// transmit sends a consumer a message that it holds.
func (e *Engine) transmit(c *consumer, m *entry) {
	sink, stored := c.client.sink, e.read(m)
	tag, deliveries, missed := m.lease.tag, m.deliveries, m.missed
	c.credit -= wire.KeptCost(int(m.size))
	c.client.unwritten += len(stored)
	e.turn.spent += m.work()
	e.then(func() {
		d := &e.delivery
		d.fields.Id, d.fields.Subscription = tag, c.id
		d.fields.Deliveries, d.fields.Missed = deliveries, uint64(missed)
		d.envelope, _ = proto.MarshalOptions{}.MarshalAppend(append(d.envelope[:0], stored...), &d.fields) // Numbers always encode.
		c.client.unwritten += len(d.envelope) - len(stored)                                                // Drained will count the whole envelope.
		sink(d.envelope)
	})
	e.flush(c.client)
}

// repeatAfter sends again the deliveries that a cut has swallowed. They stay with their
// consumer, since another may have gone past them, and would get them out of order.
func (e *Engine) repeatAfter(c *consumer, received uint64) {
	tags := slices.Sorted(maps.Keys(c.held))
	first, found := slices.BinarySearch(tags, received)
	if found {
		first++
	}
	c.repeats = tags[first:]
	e.repeat(c)
}

// repeat sends as many of a consumer's repeats as its link has room for. If some are left,
// the consumer waits for room, and gets no new message before them.
func (e *Engine) repeat(c *consumer) {
	for len(c.repeats) > 0 {
		if c.client.congested() {
			c.client.blocked.add(&c.turn)
			return
		}
		if m := c.held[c.repeats[0]]; m != nil {
			e.transmit(c, m)
		}
		c.repeats = c.repeats[1:]
	}
	c.repeats = nil
}

// congested reports whether the client's link has all the unwritten deliveries that it may.
func (c *client) congested() bool { return c.window > 0 && c.unwritten >= c.window }

// DeliveriesWritten tells that a client's link has room again for so many bytes of deliveries.
func (e *Engine) DeliveriesWritten(client string, bytes int) {
	e.do(func() {
		if c := e.clients[client]; c != nil {
			c.unwritten = max(c.unwritten-bytes, 0)
			e.review(&c.blocked)
		}
	})
}

// obstacle returns the rotation in which a consumer with credit must wait, or nil if it can be sent a message.
func (e *Engine) obstacle(c *consumer) *rotation[consumer] {
	if c.client.congested() {
		return &c.client.blocked
	}
	if a := e.accountAtHeldQuota(c); a != nil {
		return &a.blocked
	}
	return nil
}

// review has the next dispatch look whether some blocked consumers can go on.
func (e *Engine) review(blocked *rotation[consumer]) {
	if blocked.front() != nil {
		e.reviews[blocked] = true
	}
}

// resumeBlocked serves the consumers whose obstacle has gone. Each gets one message at once,
// in the order in which they were blocked. Otherwise the busiest of a client's queues
// would take all the room each time, and its other subscriptions would starve.
func (e *Engine) resumeBlocked() {
	for blocked := range e.reviews {
		delete(e.reviews, blocked)
		for c := blocked.front(); c != nil && e.obstacle(c) != blocked; c = blocked.front() {
			c.turn.leave()
			e.repeat(c)
			if c.credit > 0 && c.queue.ready > 0 && e.obstacle(c) == nil {
				e.step(c)
			}
			e.schedule(c)
		}
	}
}
