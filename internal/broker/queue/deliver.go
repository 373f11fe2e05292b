package queue

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// A deliveryBuffer is reused to encode each delivery, so that none allocates.
type deliveryBuffer struct {
	fields   wire.Envelope // those that differ between deliveries of one message
	envelope []byte
}

// deliver leases a ready message to a consumer, and sends it after the commit.
func (e *Engine) deliver(c *consumer, m *entry) {
	e.detach(m)
	m.ownState()
	if m.member != nil {
		e.advance(m)
	}
	m.lease = lease{holder: c, tag: e.nextNumber()}
	m.deliveries++
	e.numberLease(m)
	e.reportMissed(m)
	e.markChanged(m)
	e.attach(m)
	e.transmit(c, m)
	e.calls.noteDelivery(c.client.name, m.queue.ready*m.cost())
	e.metrics.delivered.Inc()
	if m.deliveries > 1 {
		e.metrics.redelivered.Inc()
	}
}

// transmit sends a leased message to its consumer after the commit, and charges the consumer's credit now.
func (e *Engine) transmit(c *consumer, m *entry) {
	stored := e.readEnvelope(m)
	c.credit -= wire.KeptCost(int(m.size))
	c.client.unwritten += len(stored)
	e.turn.work += m.cost()

	// The rest of the turn may change the client and the entry, so the callback uses copies.
	sink := c.client.sink
	tag, previous, deliveries, missed := m.lease.tag, m.previousTag(), m.deliveries, m.missed
	packetID, stage := m.packetID, m.stage
	e.afterCommit(func() {
		b := &e.deliveryBuffer
		b.fields.Id = tag
		b.fields.Previous = previous
		b.fields.Subscription = c.id
		b.fields.Deliveries = deliveries
		b.fields.Missed = uint64(missed)
		b.fields.PacketId = uint32(packetID)
		b.fields.Stage = wire.Stage(stage)
		b.envelope = append(b.envelope[:0], stored...)
		b.envelope, _ = proto.MarshalOptions{}.MarshalAppend(b.envelope, &b.fields) // Numbers always encode.
		// DeliveriesWritten will report the whole envelope.
		c.client.unwritten += len(b.envelope) - len(stored)
		sink(b.envelope)
	})
	e.flushAfterCommit(c.client)
}

// startRetransmits sends a resumed consumer the deliveries that were lost with its last connection. They
// stay with this consumer, because another may have had later messages, and would get these out of order.
func (e *Engine) startRetransmits(c *consumer, request *wire.Subscribe) {
	c.retransmits = slices.DeleteFunc(slices.Sorted(maps.Keys(c.held)), func(tag uint64) bool { return tag <= request.After })
	for _, tag := range c.retransmits {
		if m := c.held[tag]; request.AfterUnknown && m.deliveries == 1 {
			e.setDeliveries(m, 2)
		}
	}
	e.retransmit(c)
}

// retransmit sends as many of a consumer's retransmits as its client's window allows. If some are left,
// the consumer is blocked, and gets no new message before them.
func (e *Engine) retransmit(c *consumer) {
	for len(c.retransmits) > 0 {
		if c.client.windowFull() {
			c.client.blocked.pushBack(&c.node)
			return
		}
		tag := popFront(&c.retransmits)
		if m := c.held[tag]; m != nil {
			e.transmit(c, m)
		}
	}
	c.retransmits = nil
}

// windowFull reports whether the client's connection has as many unwritten deliveries as it may.
func (c *client) windowFull() bool { return c.window > 0 && c.unwritten >= c.window }

// DeliveriesWritten reports that a client's connection has written some bytes of deliveries, which opens its window again.
func (e *Engine) DeliveriesWritten(client string, bytes int) {
	e.calls.submit(client, inFlow, func() {
		if c := e.clients[client]; c != nil {
			c.unwritten = max(c.unwritten-bytes, 0)
			e.recheck(&c.blocked)
		}
	})
}

// blockedOn returns the ring in which a consumer with credit must wait, or nil if it can be sent a message.
// It waits for its client's window, for an exclusive consumer, or for its token name's quota of unacknowledged messages.
// A session waits for a free packet id in place of that quota.
func (e *Engine) blockedOn(c *consumer) *ring[consumer] {
	s := c.client.session
	if c.client.windowFull() || s != nil && len(c.client.packetIDs) >= maxPacketIDs {
		return &c.client.blocked
	}
	if c.standsBy() {
		return &c.queue.standbys
	}
	if s != nil {
		return nil
	}
	if a := e.accountAtUnacknowledgedQuota(c); a != nil {
		return &a.blocked
	}
	return nil
}

// recheck makes the next dispatch look whether some blocked consumers can go on.
func (e *Engine) recheck(blocked *ring[consumer]) {
	if blocked.front() != nil {
		e.rechecks[blocked] = true
	}
}

// resumeBlocked serves the consumers that are no longer blocked. Each gets one message at once,
// in the order in which they were blocked. Otherwise the busiest of a client's queues
// would take the whole window each time, and its other subscriptions would starve.
func (e *Engine) resumeBlocked() {
	for blocked := range e.rechecks {
		delete(e.rechecks, blocked)
		for {
			c := blocked.front()
			if c == nil || e.blockedOn(c) == blocked {
				break
			}
			c.node.unlink()
			e.retransmit(c)
			if c.credit > 0 && (c.queue.ready > 0 || c.firstAssigned() != nil) && e.blockedOn(c) == nil {
				e.serveConsumer(c)
			}
			e.awaitMessages(c)
		}
	}
}
