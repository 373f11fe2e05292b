package broker

import (
	"cmp"
	"slices"

	"github.com/mooring/mooring/pkg/wire"
)

// An unsettled is a persistent message that the client has been given, and has yet to settle.
type unsettled struct {
	consumer  *Consumer
	number    uint64 // the Delivery's
	tag       uint64 // the queues' own number for the delivery
	messageID string
	credited  bool // Its place in the prefetch has been given back.

	// These are for a PacedConsumer. It also lists the deliveries that are not persistent, whose tag is 0.
	redelivered bool
	retried     bool // PacedConsumer.Retry has been called for it.
	label       Label
}

// Find returns the number of the unsettled delivery that has this message id, or 0.
func (c *Consumer) Find(messageID string) (number uint64) {
	for _, part := range c.parts() {
		if i := slices.IndexFunc(part.unsettled, func(u *unsettled) bool { return u.messageID == messageID }); i >= 0 {
			return part.unsettled[i].number
		}
	}
	return 0
}

// Settle applies an outcome to the delivery with this number, as the consumer's AckMode says, and calls
// done once that is stored. For a delivery that is settled already or needs no settling, it only calls done.
func (c *Consumer) Settle(number uint64, outcome wire.Outcome, done Done) {
	all := newJoin(done)
	for _, part := range c.parts() {
		covered := part.take(number)
		part.settle(covered, outcome, all.add())
		part.freePrefetch(covered)
	}
	all.seal()
}

// settle passes an outcome to the queues. With a nil done, the Receiver is not woken for the answer.
func (c *Consumer) settle(deliveries []*unsettled, outcome wire.Outcome, done Done) {
	c.settleWithReason(deliveries, outcome, "", done)
}

// settleWithReason is settle with the consumer's reason, which a dead letter keeps.
func (c *Consumer) settleWithReason(deliveries []*unsettled, outcome wire.Outcome, reason string, done Done) {
	s := c.session
	all := newJoin(done)
	defer all.seal()
	for some := range slices.Chunk(deliveries, wire.MaxTransactionSteps) {
		request := &wire.Settle{Subscription: c.id, Outcome: outcome, Reason: reason, Tags: make([]uint64, len(some))}
		request.KeepLater = c.paced != nil // Its client has the later messages, and cannot be told to drop them.
		for i, u := range some {
			request.Tags[i] = u.tag
		}
		stored := func(*wire.Failure) {}
		if done != nil {
			stored = s.postDone(all.add())
		}
		s.conn.Fail(s.client.Settle(request, func() { stored(nil) }))
	}
}

// freePrefetch gives back the places of deliveries in their consumer's prefetch, unless that has been done.
func (c *Consumer) freePrefetch(deliveries []*unsettled) {
	for _, u := range deliveries {
		if !u.credited {
			u.credited = true
			c.addCredit(0, 1)
		}
	}
}

// take removes and returns the deliveries that settling this number covers.
func (c *Consumer) take(number uint64) []*unsettled {
	i, found := c.position(number)
	individual := c.options.Ack == AckIndividual && found
	switch {
	case c.options.Ack == AckCumulative, individual && i == 0:
		return c.takeUpTo(number)
	case individual:
		u := c.unsettled[i]
		c.unsettled = slices.Delete(c.unsettled, i, i+1)
		return []*unsettled{u}
	}
	return nil
}

func (c *Consumer) takeUpTo(number uint64) []*unsettled {
	n, _ := c.position(number + 1)
	taken := c.unsettled[:n:n]
	c.unsettled = c.unsettled[n:]
	return taken
}

// putBack undoes take for one delivery.
func (c *Consumer) putBack(u *unsettled) {
	i, _ := c.position(u.number)
	c.unsettled = slices.Insert(c.unsettled, i, u)
}

func (c *Consumer) position(number uint64) (index int, found bool) {
	return position(c.unsettled, number)
}

// position searches a list that is in the order of its numbers.
func position(list []*unsettled, number uint64) (index int, found bool) {
	return slices.BinarySearchFunc(list, number, func(u *unsettled, number uint64) int { return cmp.Compare(u.number, number) })
}

// addCredit lets the consumer be sent more, from the session's next flush on.
func (c *Consumer) addCredit(bytes, messages int) {
	c.byteCredit += bytes
	c.messageCredit += messages
	if !c.dirty {
		c.dirty = true
		c.session.dirty = append(c.session.dirty, c)
		c.session.flushSoon()
	}
}

// flush acknowledges what AckAuto has made due, and passes the consumer's credit on.
func (c *Consumer) flush() {
	s := c.session
	c.dirty = false
	if c.closed {
		return
	}
	if c.options.Ack == AckAuto {
		written := c.takeUpTo(c.writtenUpTo)
		c.settle(written, wire.Outcome_OUTCOME_ACK, nil)
		c.messageCredit += len(written)
	}
	for c.byteCredit+c.messageCredit > 0 {
		messages := min(c.messageCredit, wire.MaxPrefetch)
		s.conn.Fail(s.client.Credit(&wire.Credit{Subscription: c.id, Live: uint64(c.byteCredit), Kept: uint64(messages)}))
		c.byteCredit = 0
		c.messageCredit -= messages
	}
}
