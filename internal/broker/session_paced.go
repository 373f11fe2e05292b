package broker

import (
	"math"
	"slices"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxWaitingBytes is how many bytes may wait for room in a PacedConsumer before further requests are refused.
	// Its other messages are limited by credit.
	maxWaitingBytes = 1 << 20
	// unsettledSize is about the memory that one entry of PacedConsumer.unsettled takes.
	unsettledSize = 96
)

// A PacedConsumer is a subscription whose client reads its socket eagerly, and keeps what it gets in memory. The socket
// therefore says nothing of the application's pace. Instead the client reports which messages the application has seen, and every
// kind of message counts against the prefetch until then. With a prefetch of 0, the client pulls each message. JMS clients work so.
//
// The Handler must accept all of its deliveries. session_paced_settle.go has its acknowledgements.
type PacedConsumer struct {
	session  *Session
	parts    []*Consumer
	prefetch int
	stopped  bool

	waiting      []waitingDelivery // those that have come, and that the client has no room for
	waitingBytes int
	unsettled    []*unsettled // those that the Handler has had, in the order of their numbers
	seenUpTo     uint64       // the number of the last delivery that the application has seen

	pull        *pull // nil unless the client waits for the answer to one
	withdrawing bool  // The queues are taking the parts' credit away, so none may be added.
}

type waitingDelivery struct {
	*Delivery
	size       int
	afterWrite []func()
}

// A pull is a client's request for one message.
type pull struct {
	empty func() // set by EndPull
}

// SubscribePaced is Subscribe for a PacedConsumer. The options' Ack does not apply, and their Prefetch may be 0, or above wire.MaxPrefetch.
func (s *Session) SubscribePaced(options SubscribeOptions, done Done) *PacedConsumer {
	p := &PacedConsumer{session: s, prefetch: int(min(options.Prefetch, math.MaxInt32))}
	options.Ack = AckIndividual
	s.subscribe(options, p, done)
	return p
}

// adopt makes a consumer that is about to start a part of p.
func (p *PacedConsumer) adopt(c *Consumer) {
	c.paced = p
	c.granted = int(c.options.Prefetch)
	p.parts = append(p.parts, c)
}

// HasQueue reports whether the consumer takes messages out of a queue, so that its acknowledgements matter.
func (p *PacedConsumer) HasQueue() bool { return slices.ContainsFunc(p.parts, (*Consumer).hasQueue) }

func (c *Consumer) hasQueue() bool {
	return !c.options.Browse && (c.options.Durable != "" || name.KindOf(c.options.To) != name.Topic)
}

// SetPrefetch changes how many messages the client may have that its application has not seen.
func (p *PacedConsumer) SetPrefetch(prefetch int) {
	p.prefetch = prefetch
	p.advance()
}

// Pull asks for one message, in place of any earlier pull. The next delivery answers it.
func (p *PacedConsumer) Pull() {
	p.pull = new(pull)
	p.advance()
}

// EndPull stops waiting for the answer to a pull. If no message is ready even now,
// it calls empty. No message answers the pull after that.
func (p *PacedConsumer) EndPull(empty func()) {
	if p.pull != nil {
		p.pull.empty = empty
		p.advance()
	}
}

// offer takes a delivery from one of the parts, and reports whether the consumer is still open.
func (p *PacedConsumer) offer(d *Delivery) bool {
	if p.stopped {
		return false
	}
	size := wire.LiveCost(len(d.Headers.Content)) + propertiesSize(d.Content)
	p.waiting = append(p.waiting, waitingDelivery{Delivery: d, size: size})
	p.addWaitingBytes(size)
	p.advance()
	return true
}

func (p *PacedConsumer) addWaitingBytes(bytes int) {
	p.waitingBytes += bytes
	p.session.conn.AddBuffered(bytes)
}

// room returns how many more messages the client wants now.
func (p *PacedConsumer) room() int {
	if p.prefetch == 0 && p.pull != nil {
		return 1
	}
	seen, _ := position(p.unsettled, p.seenUpTo+1)
	return p.prefetch - (len(p.unsettled) - seen)
}

// advance is called after each change. It passes on what the client has room for, and asks the queues for more.
func (p *PacedConsumer) advance() {
	if p.stopped {
		return
	}
	for len(p.waiting) > 0 && p.mayDeliver(p.waiting[0].Kind) {
		next := p.waiting[0]
		p.waiting[0] = waitingDelivery{}
		p.waiting = p.waiting[1:]
		p.deliver(next)
	}
	if p.withdrawing {
		return
	}
	p.grantCredit()
	if p.pull != nil && p.pull.empty != nil {
		p.withdrawCredit()
	}
}

// mayDeliver reports whether the client can be given a delivery of this kind now. A persistent message has been paid
// for with credit, so it may go past the prefetch. That is better than holding all that a resumed consumer is sent again.
func (p *PacedConsumer) mayDeliver(kind DeliveryKind) bool {
	return p.room() > 0 || kind == BrowseEnd || kind == Persistent && p.prefetch > 0
}

func (p *PacedConsumer) deliver(next waitingDelivery) {
	s, d := p.session, next.Delivery
	p.addWaitingBytes(-next.size)
	p.pull = nil
	s.lastDelivery++
	d.Number = s.lastDelivery // It may have waited while the session's other consumers went on.
	s.handler.Deliver(d)
	for _, run := range next.afterWrite {
		s.conn.AfterWrite(run)
	}
	if d.Kind == BrowseEnd {
		return
	}
	u := &unsettled{consumer: d.Consumer, number: d.Number, label: d.Label}
	p.unsettled = append(p.unsettled, u)
	s.conn.AddBuffered(unsettledSize)
	if d.Kind == Persistent {
		u.tag = d.Headers.Id
		u.redelivered = d.Headers.Deliveries > 1
		s.track(TrackedDelivery{Subscription: d.Consumer.id, Tag: u.tag})
	}
}

// grantCredit tops up the credit of each part that has used half of it. The queues cap credit and charge
// more for a large message, but credit that runs out is always topped up, so the whole prefetch gets filled.
func (p *PacedConsumer) grantCredit() {
	wanted := min(p.room()-len(p.waiting), wire.MaxPrefetch)
	for _, c := range p.parts {
		if c.hasQueue() && wanted > 0 && c.granted <= wanted/2 {
			c.addCredit(0, wanted-c.granted)
			c.granted = wanted
		}
	}
}

// withdrawCredit ends the present pull, unless a message answers it before the queues have taken the credit away.
func (p *PacedConsumer) withdrawCredit() {
	s, ending := p.session, p.pull
	p.withdrawing = true
	all := newJoin(func(*wire.Failure) {
		p.withdrawing = false
		if p.pull == ending {
			p.pull = nil
			ending.empty()
		}
		p.advance()
	})
	for _, c := range p.parts {
		if !c.hasQueue() {
			continue
		}
		c.flush() // The credit must reach the queues first.
		done := all.add()
		s.conn.Fail(s.client.withdrawCredit(c.id, func() {
			s.post(func() {
				c.granted = 0
				done(nil)
			})
		}))
	}
	all.seal()
}

// ClosePaced ends consumers, and then calls done. What they have not settled is delivered again. It counts
// as redelivered only up to the delivery with the number lastSeen, or as far as it was marked as seen.
func (s *Session) ClosePaced(consumers []*PacedConsumer, lastSeen uint64, done Done) {
	for _, p := range consumers {
		p.seenUpTo = max(p.seenUpTo, min(lastSeen, s.lastDelivery))
		p.stop()
	}
	s.afterCommits(func() {
		all := newJoin(done)
		for _, p := range consumers {
			for _, c := range p.parts {
				c.close("", all.add())
			}
		}
		all.seal()
	})
}

// stop ends the deliveries, and gives each part the last tag that its application has seen.
func (p *PacedConsumer) stop() {
	if p.stopped {
		return
	}
	s := p.session
	p.stopped = true
	p.pull = nil
	for _, u := range p.unsettled {
		if u.number <= p.seenUpTo {
			u.consumer.lastTag = max(u.consumer.lastTag, u.tag)
		}
	}
	for _, d := range p.waiting {
		switch d.Kind {
		case Request:
			s.failRequest(d.RequestID, errUnsubscribed)
		case Notification:
			s.client.broker.metrics.drop("left", 1)
		}
	}
	s.conn.AddBuffered(-p.waitingBytes - unsettledSize*len(p.unsettled))
	p.waiting = nil
	p.waitingBytes = 0
	p.unsettled = nil
}
