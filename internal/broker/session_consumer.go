package broker

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// notificationWindow is how many bytes of one consumer's notifications may wait for the socket.
	notificationWindow = 256 << 10
	// maxUnsettled limits a consumer's unsettled messages. Only transactions that are rolled back take it past its prefetch.
	maxUnsettled = wire.MaxTransactionSteps
)

// An AckMode says how a consumer's persistent messages are settled.
type AckMode uint8

// The modes of acknowledgement.
const (
	AckAuto       AckMode = iota // A message is acknowledged once it is written to the socket.
	AckCumulative                // Settling a message also settles all earlier ones.
	AckIndividual                // Each message is settled by itself.
)

// SubscribeOptions describe a consumer.
type SubscribeOptions struct {
	// Name is the client's own name for the consumer. It must be unique in the session.
	Name string
	// To is a queue, a mailbox, a topic or a pattern of topics. A queue that is named like a consumer
	// of one of ActiveMQ's virtual topics stores that topic's messages from then on.
	To string
	// Also lists further destinations. The subscription then has one Consumer for all its topics and one for each
	// of the others, each with its own prefetch. They are closed together, and a cumulative outcome covers all.
	Also     []string
	Selector string
	// Durable is the name of a durable subscription to a topic. The session's ClientID is added to it.
	Durable string
	NoLocal bool
	// These are as in wire.Subscribe.
	Retained, Ordered, Exclusive bool
	Expiry                       time.Duration

	Ack AckMode
	// Prefetch is how many persistent messages may be unsettled. It is brought within 1 to wire.MaxPrefetch.
	Prefetch uint64
	// StrictPrefetch has a message that is settled in a transaction count against Prefetch until
	// the commit. Without it, a transaction can be larger than the prefetch.
	StrictPrefetch bool
	// Browse delivers copies of the queue's messages, and consumes nothing.
	Browse bool

	// Unshared gives a durable subscription the rules of JMS. It has one consumer at a time, it starts afresh
	// when its topics, its selector or NoLocal change, and NoLocal leaves out only this connection's messages.
	Unshared bool
	// Resumed says that an earlier connection of the session's Instance may have had this consumer.
	// It is then given the messages that it holds once more, marked as redelivered.
	Resumed bool
}

// A Consumer is one subscription of a Session.
type Consumer struct {
	session *Session
	id      uint64
	options SubscribeOptions
	closed  bool

	// These are set only for a part of a PacedConsumer.
	paced   *PacedConsumer
	granted int // the credit that the queues have been given, less the cost of the deliveries that have arrived

	unsettled []*unsettled // in the order of their numbers
	lastTag   uint64       // of the last persistent message that the Handler accepted

	// These wait for the session's next flush.
	dirty         bool
	writtenUpTo   uint64 // with AckAuto, the number of the last delivery that the socket has taken
	byteCredit    int    // for notifications
	messageCredit int    // for persistent messages
}

// Subscribe starts a consumer, and calls done once all gateways route to it and its queue has it.
// A subscription to a topic that is not durable has no queue, so it gets even persistent messages as notifications.
func (s *Session) Subscribe(options SubscribeOptions, done Done) {
	options.Prefetch = max(options.Prefetch, 1)
	s.subscribe(options, nil, done)
}

func (s *Session) subscribe(options SubscribeOptions, paced *PacedConsumer, done Done) {
	switch {
	case s.named[options.Name] != nil:
		done(wire.Fail(wire.Code_CODE_INVALID, "subscription %.40q exists; give each its own id", options.Name))
	case len(s.consumers)+len(options.Also) >= maxSubscriptions:
		done(errTooManySubscriptions)
	case options.Browse && len(options.Also) > 0:
		done(invalid("a browser reads one destination; start one for each"))
	case options.Unshared && options.Durable != "" && s.consumesDurable(options.Durable):
		done(wire.Fail(wire.Code_CODE_BUSY, "the durable subscription %.128q has a consumer; close that first, or share a queue", options.Durable))
	default:
		options.Prefetch = min(options.Prefetch, wire.MaxPrefetch)
		all := newJoin(func(failure *wire.Failure) {
			if c := s.Consumer(options.Name); c != nil && failure != nil { // It has started only in part.
				c.closeAll("", func(*wire.Failure) {})
			}
			done(failure)
		})
		for _, part := range options.parts() {
			c := &Consumer{session: s, id: s.newConsumerID(part), options: part}
			if paced != nil {
				paced.adopt(c)
			}
			c.start(all.add())
		}
		all.seal()
	}
}

// newConsumerID returns the id for a consumer. With an Instance it follows from the
// consumer's options, so that the queues recognise the consumer on a later connection.
func (s *Session) newConsumerID(options SubscribeOptions) uint64 {
	if s.options.Instance == 0 {
		return s.nextCallID()
	}
	return stableConsumerID(options.Name + "\x00" + options.To)
}

// stableConsumerID returns the same id for the same text on every connection.
func stableConsumerID(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])>>2 | 1<<62 // The queues use the highest bit themselves, and calls have the low numbers.
}

func (s *Session) consumesDurable(durable string) bool {
	for _, c := range s.consumers {
		if c.options.Durable == durable {
			return true
		}
	}
	return false
}

// parts returns the options of each Consumer that a subscription needs.
func (o SubscribeOptions) parts() (parts []SubscribeOptions) {
	var topics []string
	dests := slices.Compact(slices.Sorted(slices.Values(append([]string{o.To}, o.Also...))))
	anyTopic := slices.ContainsFunc(dests, func(dest string) bool { return name.KindOf(dest) == name.Topic })
	for _, dest := range dests {
		if name.KindOf(dest) == name.Topic {
			topics = append(topics, dest)
			continue
		}
		part := o
		part.To, part.Also = dest, nil
		part.NoLocal, part.Retained = false, false // Neither asks anything of a queue.
		if anyTopic {                              // Then these are for the topics. Otherwise they are a mistake, which is refused.
			part.Durable, part.Expiry, part.Ordered = "", 0, false
		}
		parts = append(parts, part)
	}
	if len(topics) > 0 {
		o.To, o.Also = topics[0], topics[1:]
		parts = append(parts, o)
	}
	return parts
}

func (c *Consumer) start(done Done) {
	s := c.session
	s.consumers[c.id] = c
	s.named[c.options.Name] = append(s.named[c.options.Name], c)
	s.conn.AddBuffered(c.size())
	if c.options.Browse {
		c.browse(&wire.QueueQuery{Queue: c.options.To, Selector: c.options.Selector}, done)
		return
	}
	request := &wire.Subscribe{
		Id:        c.id,
		To:        c.options.To,
		Selector:  c.options.Selector,
		Durable:   s.durableName(c.options.Durable),
		NoLocal:   c.options.NoLocal,
		Live:      notificationWindow,
		Kept:      c.options.Prefetch,
		Topics:    c.options.Also,
		Ordered:   c.options.Ordered,
		Exclusive: c.options.Exclusive,
		Expiry:    uint64(c.options.Expiry.Milliseconds()),

		Fresh:        c.options.Unshared && c.options.Durable != "",
		AfterUnknown: c.options.Resumed,
	}
	if request.Fresh && request.NoLocal {
		request.NotFrom = s.Name()
	}
	if c.options.Retained {
		request.Retained = wire.Retained_RETAINED_VALUES
	}
	if virtual := name.VirtualTopicOf(request.To); virtual != "" {
		request.Topics = []string{virtual}
	}
	// A cluster takes several steps before a queue stores a topic's messages, and the client's next send may be one of those.
	binds := !s.client.broker.isSingle() && (request.Durable != "" || name.KindOf(request.To) == name.Queue && len(request.Topics) > 0)
	if binds {
		s.pendingBinds++
	}
	answer := s.postDone(func(failure *wire.Failure) {
		if binds {
			binds = false
			s.pendingBinds--
		}
		if failure != nil {
			c.close("", func(*wire.Failure) {})
		}
		done(failure)
		done = s.reportFailure // for a refusal that follows the first answer
	})
	s.conn.Fail(s.client.Subscribe(request, func(a *wire.Answer) { answer(a.Failure) }))
}

// size returns the memory of the options whose length the client chooses.
func (c *Consumer) size() int { return len(c.options.Selector) + len(c.options.Durable) }

// reportFailure is the Done of a call that the client did not make.
func (s *Session) reportFailure(failure *wire.Failure) {
	if failure != nil {
		s.handler.Failed(failure)
	}
}

func (s *Session) durableName(name string) string {
	if name == "" || s.options.ClientID == "" {
		return name
	}
	return name + "@" + s.options.ClientID
}

// DeleteDurable deletes one of the client's durable subscriptions, which must have no consumer.
func (s *Session) DeleteDurable(name string, done Done) {
	s.afterCommits(func() { s.deleteDurable(name, done) })
}

func (s *Session) deleteDurable(name string, done Done) {
	s.queryToEnd(func(page PageFunc) { s.client.DeleteDurable(&wire.QueueQuery{Queue: s.durableName(name)}, page) }, done)
}

// queryToEnd repeats a query that removes a page of messages each time, until none is left.
func (s *Session) queryToEnd(query func(PageFunc), done Done) {
	query(func(page *wire.QueuePage, failure *wire.Failure) {
		s.post(func() {
			if failure == nil && len(page.GetCursor()) > 0 {
				s.queryToEnd(query, done)
			} else {
				done(failure)
			}
		})
	})
}

// Consumer returns an open consumer with this SubscribeOptions.Name, or nil.
func (s *Session) Consumer(name string) *Consumer {
	if parts := s.named[name]; len(parts) > 0 {
		return parts[0]
	}
	return nil
}

// parts returns c and the other consumers of its subscription.
func (c *Consumer) parts() []*Consumer {
	if parts := c.session.named[c.options.Name]; slices.Contains(parts, c) {
		return parts
	}
	return []*Consumer{c}
}

// ConsumerByID returns the open consumer with this ID, or nil.
func (s *Session) ConsumerByID(id uint64) *Consumer { return s.consumers[id] }

// Consumers yields the open consumers, in no order.
func (s *Session) Consumers() iter.Seq[*Consumer] { return maps.Values(s.consumers) }

// ID returns the consumer's number. Unless the session has an Instance, a later consumer has a higher one.
func (c *Consumer) ID() uint64 { return c.id }

// Options returns what the consumer was started with.
func (c *Consumer) Options() *SubscribeOptions { return &c.options }

// Close ends the consumer, and then calls done. What it has not settled is delivered again.
func (c *Consumer) Close(done Done) { c.CloseAndDelete("", done) }

// CloseAndDelete is Close followed by DeleteDurable, without waiting for the store in between.
func (c *Consumer) CloseAndDelete(durable string, done Done) {
	c.session.afterCommits(func() { c.closeAll(durable, done) })
}

// closeAll is close for all the consumers of c's subscription. Only one for topics can be durable, and it is the last.
func (c *Consumer) closeAll(durable string, done Done) {
	all := newJoin(done)
	parts := c.parts()
	for _, part := range parts[:len(parts)-1] {
		part.close("", all.add())
	}
	parts[len(parts)-1].close(durable, all.add())
	all.seal()
}

// close ends the consumer, and deletes a durable subscription unless its name is "".
func (c *Consumer) close(durable string, done Done) {
	s := c.session
	if s.consumers[c.id] != c {
		done(nil)
		return
	}
	delete(s.consumers, c.id)
	s.named[c.options.Name] = slices.DeleteFunc(slices.Clone(c.parts()), func(part *Consumer) bool { return part == c })
	if len(s.named[c.options.Name]) == 0 {
		delete(s.named, c.options.Name)
	}
	s.conn.AddBuffered(-c.size())
	if c.paced != nil {
		c.paced.stop()
	}
	all := newJoin(done)
	cancel := func() {
		c.closed = true
		c.unsettled = nil
		if !c.options.Browse {
			cancelled := s.postDone(all.add())
			s.conn.Fail(s.client.Cancel(&wire.Cancel{Subscription: c.id, After: c.lastTag}, func() { cancelled(nil) }))
		}
		if durable != "" {
			s.deleteDurable(durable, all.add())
		}
		all.seal()
	}
	if c.options.Ack != AckAuto || len(c.unsettled) == 0 {
		cancel()
		return
	}
	// Only what has been written may be acknowledged, so wait for that first.
	s.conn.AfterWrite(func() {
		c.settle(c.unsettled, wire.Outcome_OUTCOME_ACK, all.add())
		cancel()
	})
}
