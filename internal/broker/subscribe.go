package broker

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// selectorSize is about the memory that a compiled selector takes for each byte of its text.
	selectorSize = 32
	// topicSize is about the memory that each topic or wildcard of a subscription takes in the route table.
	topicSize = 512
	// mailboxTimeout is how long the answer to a subscription to the client's own mailbox waits for the queues.
	mailboxTimeout = 500 * time.Millisecond
)

// Subscribe adds a subscriber for a destination's non-persistent messages. Unless it is a non-durable
// subscription to a topic, it also starts a consumer of the queue that holds the persistent ones.
//
// It calls done, which must not block, with the answer. After a success it may call done once
// more, with a failure, if the queues refuse the consumer later.
func (c *Client) Subscribe(request *wire.Subscribe, done func(*wire.Answer)) error {
	if c.subscriber(request.Id) != nil {
		return wire.Fail(wire.Code_CODE_PROTOCOL, "subscription %d exists; give each its own id above 0", request.Id)
	}
	var s *subscriber
	narrowed, failure := c.narrowToScope(request)
	if failure == nil {
		s, failure = c.newSubscriber(request, narrowed)
	}
	if failure != nil {
		done(&wire.Answer{Id: request.Id, Failure: failure})
		return nil
	}
	c.addSubscriber(s)
	if len(s.routes) > 0 || s.topics != nil { // The answer promises that every gateway routes to the subscriber.
		c.AwaitCluster()
	}
	request.Grants = token.TopicGrants(c.claims)
	if narrowed {
		request.Grants = []string{request.To}
	}
	if f := s.feed(); f != nil {
		done = f.startBefore(done)
		if s.durable {
			c.withhold(s, request.Kept)
			request.Kept = 0
		}
	}
	if s.topics != nil && !s.durable {
		done(&wire.Answer{Id: request.Id})
		return nil
	}
	return c.startConsumer(s, request, done)
}

func (c *Client) addSubscriber(s *subscriber) {
	i, _ := c.findSubscription(s.id)
	c.subscriptions = slices.Insert(c.subscriptions, i, s)
	c.countSubscription(s, +1)
	c.addRoutes(s)
}

// removeSubscriber undoes addSubscriber. It also closes the inbox, or a subscriber that has been removed before.
func (c *Client) removeSubscriber(s *subscriber) {
	c.removeRoutes(s)
	if i, found := c.findSubscription(s.id); found {
		c.countSubscription(s, -1)
		c.subscriptions = slices.Delete(c.subscriptions, i, i+1)
	}
}

// startConsumer asks the queues for the consumer behind a subscriber.
func (c *Client) startConsumer(s *subscriber, request *wire.Subscribe, done func(*wire.Answer)) error {
	queues := c.broker.queues
	s.consumes = true
	cost := callCost{total: wire.KeptCost(len(request.Selector))}
	if s.durable || len(request.Topics) > 0 { // A cluster asks every partition.
		cost.total += queues.Partitions()
	}
	if err := c.beginCall(cost); err != nil {
		return err
	}
	c.resumeDeliveries(request)

	var answered, callEnded atomic.Bool
	answer := func(a *wire.Answer) {
		if first := !answered.Swap(true); first || a.Failure != nil {
			done(a)
		}
	}
	// An Agent with handlers is not connected until it has subscribed to its mailbox, and it must be
	// able to serve requests while the store is stalled. So if the queues are slow, answer for them.
	stopTimer := func() bool { return false }
	if request.After == 0 && c.isOwnName(request.To) {
		stopTimer = time.AfterFunc(mailboxTimeout, func() { answer(&wire.Answer{Id: request.Id}) }).Stop
	}
	queues.Subscribe(c.instanceKey, request, s.selector, func(a *wire.Answer) {
		stopTimer()
		if !callEnded.Swap(true) { // A cluster may answer again, with a refusal from a partition's next owner.
			c.endCall(cost)
		}
		if a.Failure != nil {
			c.removeRoutes(s)
		}
		answer(a)
	})
	return nil
}

// Credit lets a subscription, or for number 0 the inbox, be sent more: credit.Live bytes
// of notifications, and credit.Kept persistent messages.
func (c *Client) Credit(credit *wire.Credit) error {
	s := c.subscriber(credit.Subscription)
	if s != nil && credit.Live > 0 {
		c.addCredit(s, credit.Live)
	}
	if credit.Kept == 0 || s != nil && s.feed() != nil && c.withhold(s, credit.Kept) {
		return nil
	}
	cost := callCost{total: 1}
	if err := c.beginCall(cost); err != nil {
		return err
	}
	c.broker.queues.Credit(c.instanceKey, credit.Subscription, credit.Kept, func() { c.endCall(cost) })
	return nil
}

// withdrawCredit takes a subscription's credit for persistent messages away; see queue.Engine.WithdrawCredit.
func (c *Client) withdrawCredit(subscription uint64, done func()) error {
	cost := unwindowedCost(1)
	if err := c.beginCall(cost); err != nil {
		return err
	}
	c.broker.queues.WithdrawCredit(c.instanceKey, subscription, func() {
		done()
		c.endCall(cost)
	})
	return nil
}

// Cancel ends a subscription, or for number 0 the inbox. It then calls done, which must not block.
func (c *Client) Cancel(cancel *wire.Cancel, done func()) error {
	cost := unwindowedCost(c.settleCost(cancel.Subscription, 0))
	if err := c.beginCall(cost); err != nil {
		return err
	}
	if s := c.subscriber(cancel.Subscription); s != nil {
		c.removeSubscriber(s)
	}
	c.broker.queues.Cancel(c.instanceKey, cancel, func() {
		c.forgetDeliveries(cancel.Subscription)
		done()
		c.endCall(cost)
	})
	return nil
}

// subscriber returns that of a subscription, or nil. Number 0 is the inbox.
func (c *Client) subscriber(id uint64) *subscriber {
	if id == 0 {
		return c.inbox
	}
	if i, found := c.findSubscription(id); found {
		return c.subscriptions[i]
	}
	return nil
}

func (c *Client) findSubscription(id uint64) (index int, found bool) {
	return slices.BinarySearchFunc(c.subscriptions, id, func(s *subscriber, id uint64) int { return cmp.Compare(s.id, id) })
}

// countSubscription adds a subscriber to what the client's limits apply to if n is +1, and takes it off if n is -1.
func (c *Client) countSubscription(s *subscriber, n int) {
	topics := 1
	if s.topics != nil {
		topics = s.Filter().Weight()
	}
	selectorBytes := len(s.selector.String())
	c.subscriptionCount += int16(n * topics)
	c.selectorBytes += int32(n * selectorBytes)
	c.conn.AddBuffered(n * (selectorSize*selectorBytes + topicSize*(topics-1)))
}
