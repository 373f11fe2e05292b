package broker

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxSubscriptions and maxSelectorBytes are limits for one client.
	maxSubscriptions = 4096
	maxSelectorBytes = 1 << 20
	// selectorSize is about the memory that a compiled selector takes for each byte of its text.
	selectorSize = 32
	// mailboxTimeout is how long the answer to a subscription to the client's own mailbox waits for the queues.
	mailboxTimeout = 500 * time.Millisecond
)

var errTooManySubscriptions = wire.Fail(wire.Code_CODE_TOO_LARGE, "a connection holds at most %d subscriptions; close some", maxSubscriptions)

// Subscribe adds a subscriber for a destination's non-persistent messages. Unless it is a non-durable
// subscription to a topic, it also starts a consumer of the queue that holds the persistent ones.
//
// It calls done, which must not block, with the answer. After a success it may call done once
// more, with a failure, if the queues refuse the consumer later.
func (c *Client) Subscribe(request *wire.Subscribe, done func(*wire.Answer)) error {
	if c.subscriber(request.Id) != nil {
		return wire.Fail(wire.Code_CODE_PROTOCOL, "subscription %d exists; give each its own id above 0", request.Id)
	}
	s, failure := c.newSubscriber(request)
	if failure != nil {
		done(&wire.Answer{Id: request.Id, Failure: failure})
		return nil
	}
	i, _ := c.findSubscription(s.id)
	c.subscriptions = slices.Insert(c.subscriptions, i, s)
	c.addSelectorBytes(len(s.selector.String()))
	c.addRoutes(s)
	if len(s.routes) > 0 { // The answer promises that every gateway routes to the subscriber.
		c.AwaitCluster()
	}
	if name.KindOf(request.To) == name.Topic && !s.durable {
		done(&wire.Answer{Id: request.Id})
		return nil
	}
	return c.startConsumer(s, request, done)
}

func (c *Client) newSubscriber(request *wire.Subscribe) (*subscriber, *wire.Failure) {
	if failure := c.CheckReceive(request.To); failure != nil {
		return nil, failure
	}
	kind := name.KindOf(request.To)
	group := cmp.Or(request.Durable, request.Group)
	switch {
	case len(c.subscriptions) >= maxSubscriptions:
		return nil, errTooManySubscriptions
	case int(c.selectorBytes)+len(request.Selector) > maxSelectorBytes:
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE, "a connection's selectors take at most %d bytes; close some subscriptions", maxSelectorBytes)
	case kind != name.Topic && (group != "" || request.NoLocal):
		return nil, wire.Fail(wire.Code_CODE_INVALID, "durable, group and no-local are for topics, and %q is not one; leave them out", request.To)
	case request.Durable != "" && name.IsTemporary(request.To):
		return nil, wire.Fail(wire.Code_CODE_INVALID, "a temporary topic cannot have a durable subscription; use a named topic")
	case group != "" && name.Check(group) != nil:
		return nil, wire.Fail(wire.Code_CODE_INVALID, "the subscription has an %v", name.Check(group))
	}
	filter, failure := compileSelector(request.Selector)
	s := &subscriber{owner: c, id: request.Id, selector: filter, durable: request.Durable != "", credit: int32(min(request.Live, maxCredit))}
	// The notifications and requests to a name are meant for its holder, and not for others who read its mailbox.
	standsInForInbox := len(c.inbox.routes) == 0 && c.isOwnName(request.To)
	if kind != name.Agent || standsInForInbox {
		s.routes = []string{request.To}
	}
	if group != "" {
		s.group = name.Subscription(c.claims.Name, group)
	}
	if request.NoLocal {
		s.excluded = c.name
	}
	return s, failure
}

func (c *Client) isOwnName(dest string) bool { return dest == c.name || dest == c.claims.Name }

func compileSelector(text string) (*selector.Selector, *wire.Failure) {
	filter, err := selector.Compile(text)
	if err != nil {
		// The code already says "bad selector".
		return nil, wire.Fail(wire.Code_CODE_SELECTOR, "%s", strings.TrimPrefix(err.Error(), "bad selector "))
	}
	return filter, nil
}

// startConsumer asks the queues for the consumer behind a subscriber.
func (c *Client) startConsumer(s *subscriber, request *wire.Subscribe, done func(*wire.Answer)) error {
	queues := c.broker.queues
	s.consumes = true
	cost := callCost{total: wire.KeptCost(len(request.Selector))}
	if s.durable { // A cluster looks for the subscription in every partition.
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
	if s := c.subscriber(credit.Subscription); s != nil && credit.Live > 0 {
		c.addCredit(s, credit.Live)
	}
	if credit.Kept == 0 {
		return nil
	}
	cost := callCost{total: 1}
	if err := c.beginCall(cost); err != nil {
		return err
	}
	c.broker.queues.Credit(c.instanceKey, credit.Subscription, credit.Kept, func() { c.endCall(cost) })
	return nil
}

// Cancel ends a subscription, or for number 0 the inbox. It then calls done, which must not block.
func (c *Client) Cancel(cancel *wire.Cancel, done func()) error {
	cost := unwindowedCost(c.settleCost(cancel.Subscription, 0))
	if err := c.beginCall(cost); err != nil {
		return err
	}
	if s := c.subscriber(cancel.Subscription); s != nil {
		c.removeRoutes(s)
		c.addSelectorBytes(-len(s.selector.String()))
		if i, found := c.findSubscription(s.id); found {
			c.subscriptions = slices.Delete(c.subscriptions, i, i+1)
		}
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
		return &c.inbox
	}
	if i, found := c.findSubscription(id); found {
		return c.subscriptions[i]
	}
	return nil
}

func (c *Client) findSubscription(id uint64) (index int, found bool) {
	return slices.BinarySearchFunc(c.subscriptions, id, func(s *subscriber, id uint64) int { return cmp.Compare(s.id, id) })
}

func (c *Client) addSelectorBytes(bytes int) {
	c.selectorBytes += int32(bytes)
	c.conn.AddBuffered(selectorSize * bytes)
}
