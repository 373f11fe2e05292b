package broker

import (
	"sync/atomic"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxCredit limits the bytes of notifications that a client can ask for with one subscriber.
	maxCredit = 8 << 20
	// heldBatchSize is the size at which a heldBatch is full. A batch is sent whole,
	// so a subscriber's credit can be overdrawn by this much and one message.
	heldBatchSize = 16 << 10
)

// A subscriber is an entry in the route table: a client's inbox, or one of its subscriptions, or
// a subscription on another gateway. Each has its own credit, so a slow one holds up no other.
type subscriber struct {
	owner    recipient
	id       uint64             // the owner's number for the subscription; 0 for an inbox
	routes   []string           // the names or the queue that lead to it
	topics   *topicSubscription // in place of routes
	selector *selector.Selector
	durable  bool // It gets the topic's persistent messages from its queue, and not by this route.
	consumes bool // It has a consumer in the queues. This belongs to the owner's Receiver.

	// These are guarded by the owner's mu.
	closed bool
	credit int32
	held   []heldBatch
}

// A topicSubscription is the part of a subscriber that is only for topics.
type topicSubscription struct {
	filter   *topic.Filter
	feed     *retainedFeed // nil unless it has asked for the retained values
	excluded string        // the sender whose messages it does not want, if any
	group    string        // Subscribers with the same group share the messages.
	ordered  bool          // Its group shares messages by their keys.
	turn     atomic.Uint32 // The first member's counter says whose turn it is in a group.
}

// Filter implements topic.Subscription.
func (s *subscriber) Filter() *topic.Filter { return s.topics.filter }

// feed returns the subscriber's retainedFeed, or nil.
func (s *subscriber) feed() *retainedFeed {
	if s.topics == nil {
		return nil
	}
	return s.topics.feed
}

// A heldBatch is a copy of notifications that wait for their subscriber's credit.
type heldBatch struct {
	envelope codec.Envelope
	contents [][]byte
	cost     int
	flow     *creditFlow // the sender's credit that the batch ties up; nil from a topic
}

// filtered reports whether s may take one of a sender's messages and leave the next.
func (s *subscriber) filtered() bool { return s.selector != nil || s.isShared() }

// isShared reports whether s belongs to a group of subscribers that share a topic's messages.
func (s *subscriber) isShared() bool { return s.topics != nil && s.topics.group != "" }

func (s *subscriber) excludes(sender []byte) bool {
	return s.topics != nil && s.topics.excluded != "" && s.topics.excluded == string(sender)
}

// address sets what tells the recipient which of its subscribers a message is for. To is left out if it is the recipient's own name.
func (s *subscriber) address(envelope *codec.Envelope) {
	envelope.Subscription = s.id
	if string(envelope.To) == s.owner.base().name {
		envelope.To = nil
	}
}

func (c *Client) addRoutes(s *subscriber) {
	b := c.broker
	for _, dest := range s.routes {
		b.routes.Add(dest, s)
		if c.exportsRoute(dest) {
			b.exports.add(dest, s)
		}
	}
	if s.topics != nil {
		b.topics.Add(s)
		b.metrics.patterns.Add(float64(s.Filter().Patterns()))
		if !b.isSingle() {
			b.exports.add(s.Filter().Topics()[0], s)
		}
	}
}

// removeRoutes closes a subscriber, and drops the notifications that it holds. Any goroutine may call it, and more than once.
func (c *Client) removeRoutes(s *subscriber) {
	b := c.broker
	for _, dest := range s.routes {
		b.routes.Remove(dest, s)
		if c.exportsRoute(dest) {
			b.exports.remove(dest, s)
		}
	}
	c.mu.Lock()
	wasOpen := !s.closed
	s.closed = true
	dropped := c.takeHeld(s, len(s.held))
	feed := s.feed()
	c.mu.Unlock()
	if s.topics != nil && wasOpen {
		b.topics.Remove(s)
		b.metrics.patterns.Sub(float64(s.Filter().Patterns()))
		b.exports.remove(s.Filter().Topics()[0], s)
		b.feeds.remove(feed)
	}
	for _, batch := range dropped {
		c.broker.metrics.drop("left", len(batch.contents))
	}
	refundAll(dropped)
}

// exportsRoute reports whether other gateways must be told of a route. They find a client's own name through the Mesh.
func (c *Client) exportsRoute(dest string) bool { return dest != c.name && !c.broker.isSingle() }

// offer implements recipient. It passes on the notifications that s has credit for, and holds the rest.
func (c *Client) offer(s *subscriber, envelope codec.Envelope, contents [][]byte, f *creditFlow) (held int) {
	s.address(&envelope)
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.feed().covers(&envelope) {
		return 0
	}
	paid := 0
	for paid < len(contents) && s.credit > 0 && len(s.held) == 0 && !s.feed().holdsBack() {
		s.credit -= int32(wire.LiveCost(len(contents[paid])))
		paid++
	}
	if paid > 0 {
		c.outbound().Notify(envelope, contents[:paid])
	}

	for rest := contents[paid:]; len(rest) > 0; {
		count, cost := 0, 0
		for count < len(rest) && cost < heldBatchSize {
			cost += wire.LiveCost(len(rest[count]))
			count++
		}
		if reason := c.cannotHold(s, f); reason != "" {
			c.broker.metrics.drop(reason, count)
			if isStoredCopy(&envelope) && s.feed() != nil {
				c.broker.feeds.markStale(s.feed())
			}
		} else {
			batch := heldBatch{cost: cost, flow: f}
			batch.envelope, batch.contents = envelope.CloneWith(rest[:count])
			s.held = append(s.held, batch)
			c.addHeldBytes(cost)
			held += cost
		}
		rest = rest[count:]
	}
	return held
}

// cannotHold returns the reason, as metrics label it, for which s can hold no further notifications, or "".
func (c *Client) cannotHold(s *subscriber, f *creditFlow) string {
	// Notifications that tie up their sender's credit slow the sender down, so more of them may wait than of a topic's.
	settings := &c.broker.settings
	ownLimit, totalLimit := settings.TotalBacklog/4, settings.TotalBacklog
	if f == nil {
		ownLimit, totalLimit = settings.LinkBacklog, settings.TotalBacklog/2
	}
	switch {
	case s.closed:
		return "left"
	case int(c.heldBytes) >= ownLimit || c.broker.heldBytes.Load() >= int64(totalLimit):
		return "slow"
	}
	return ""
}

// addCredit adds to a subscriber's credit, and passes on the held notifications that this pays for.
func (c *Client) addCredit(s *subscriber, credit uint64) {
	c.mu.Lock()
	added := int32(min(credit, 8*maxCredit)) // The cap only keeps the sum from overflowing.
	s.credit = min(s.credit+added, maxCredit)
	if f := s.feed(); f != nil {
		f.proceed()
	}
	sent := c.releaseHeld(s)
	c.mu.Unlock()
	c.flushLater(&c.endpoint)
	refundAll(sent)
}

// releaseHeld passes on the held notifications that may go now, and returns them. The caller holds c.mu.
func (c *Client) releaseHeld(s *subscriber) []heldBatch {
	n := 0
	for ; n < len(s.held) && s.credit > 0 && !s.feed().holdsBack(); n++ {
		if batch := &s.held[n]; !s.feed().covers(&batch.envelope) {
			s.credit -= int32(batch.cost)
			c.outbound().Notify(batch.envelope, batch.contents)
		}
	}
	return c.takeHeld(s, n)
}

// takeHeld removes a subscriber's first n batches. The caller holds c.mu.
func (c *Client) takeHeld(s *subscriber, n int) []heldBatch {
	taken := s.held[:n:n]
	s.held = s.held[n:]
	if len(s.held) == 0 {
		s.held = nil
	}
	for i := range taken {
		c.addHeldBytes(-taken[i].cost)
	}
	return taken
}

func (c *Client) addHeldBytes(bytes int) {
	c.heldBytes += int32(bytes)
	c.broker.heldBytes.Add(int64(bytes))
}

// refundAll gives the senders their credit back for batches that are no longer held.
func refundAll(batches []heldBatch) {
	for i := range batches {
		if f := batches[i].flow; f != nil {
			f.refund(batches[i].cost)
		}
	}
	clear(batches)
}
