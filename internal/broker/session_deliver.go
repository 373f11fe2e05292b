package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// A DeliveryKind says what a Delivery is.
type DeliveryKind uint8

// The kinds of Delivery.
const (
	Persistent   DeliveryKind = iota // It must be settled, unless its consumer has AckAuto.
	Notification                     // It needs no answer.
	Request                          // It waits for Session.Reply until Headers.Expires.
	Response                         // It is the result of Session.Request.
	Browsed                          // It is a copy of a message that stays in its queue.
	BrowseEnd                        // It has no message, and follows a browser's last one.
)

// A Delivery is a message for a Session's client. The Handler may keep it.
type Delivery struct {
	Kind DeliveryKind
	// Consumer is nil for a Response.
	Consumer *Consumer
	// Number rises with each of the session's deliveries. Consumer.Settle takes it.
	Number uint64
	// RequestID is set for a Request.
	RequestID uint64
	// Headers are what the gateway has stamped the message with, such as From, MessageId and Time.
	Headers *wire.Envelope
	Content *wire.Content
	// Label is for the Handler of a PacedConsumer to set.
	Label Label
}

// LastDelivery returns the highest Delivery.Number so far.
func (s *Session) LastDelivery() uint64 { return s.lastDelivery }

func (s *Session) newDelivery(kind DeliveryKind, c *Consumer, headers *wire.Envelope) *Delivery {
	s.lastDelivery++
	headers.Time = cmp.Or(headers.Time, time.Now().UnixMilli())
	return &Delivery{Kind: kind, Consumer: c, Number: s.lastDelivery, Headers: headers, Content: codec.DecodeContent(headers.Content)}
}

// sessionOutbound is the ClientOutbound of a Session. It copies each message, and posts it to the Session's Receiver.
type sessionOutbound struct{ *Session }

func (s sessionOutbound) Flush()             {} // Posting has woken the Receiver already.
func (s sessionOutbound) FlushInline()       {}
func (s sessionOutbound) Refund(string, int) { s.conn.Wake() }
func (s sessionOutbound) Backlog() int       { return s.conn.Backlog() }

func (s sessionOutbound) KeepAlive(KeepAliveState)   { s.keepAliveIfPaused() }
func (s sessionOutbound) CloseReason() *wire.Failure { return s.reasonToClose() }

func (s sessionOutbound) Deliver(envelope []byte) {
	if size := len(envelope); s.conn.Reserve(size) {
		clone := slices.Clone(envelope)
		s.postReserved(size, func() { s.deliverPersistent(codec.DecodeEnvelope(clone), size) })
	}
}

func (s sessionOutbound) Notify(envelope codec.Envelope, contents [][]byte) {
	size := notificationCost(contents)
	if !s.conn.Reserve(size) {
		s.client.broker.metrics.drop("left", len(contents))
		return
	}
	clone, clones := envelope.CloneWith(contents)
	s.postReserved(size, func() {
		for _, content := range clones {
			clone.Content = content
			s.deliverNotification(clone.Decode())
		}
	})
}

func (s sessionOutbound) Forward(kind wire.Kind, envelope codec.Envelope) {
	size := wire.LiveCost(len(envelope.Content))
	if kind == wire.KindRelay || !s.conn.Reserve(size) { // Only Agents take relayed datagrams.
		return
	}
	envelope.Content = slices.Clone(envelope.Content)
	headers := envelope.Decode()
	s.postReserved(size, func() {
		if kind == wire.KindRequest {
			s.deliverRequest(headers)
		} else {
			s.deliverResponse(headers)
		}
	})
}

// openConsumer returns the consumer that a message is for, or nil if that is closed or closing.
func (s *Session) openConsumer(id uint64) *Consumer {
	if id == 0 {
		return s.inbox
	}
	return s.consumers[id]
}

// deliverPersistent takes a message from the queues, whose envelope had the given size.
func (s *Session) deliverPersistent(headers *wire.Envelope, size int) {
	tracked := TrackedDelivery{Subscription: headers.Subscription, Size: size}
	switch c := s.openConsumer(headers.Subscription); {
	case c == nil:
	case c.paced != nil: // It tracks the tag itself, since it may pass the message on later.
		c.granted -= wire.KeptCost(len(headers.Content))
		c.paced.offer(s.newDelivery(Persistent, c, headers))
	case c.deliverPersistent(headers):
		tracked.Tag = headers.Id
	}
	s.track(tracked)
}

// deliverPersistent gives the Handler a message from the queues, and reports whether it was accepted.
func (c *Consumer) deliverPersistent(headers *wire.Envelope) bool {
	s := c.session
	if len(c.unsettled) >= maxUnsettled {
		s.handler.Failed(wire.Fail(wire.Code_CODE_TOO_LARGE, "aborted transactions have left %d messages unacknowledged; ACK or NACK them", maxUnsettled))
		return false
	}
	d := s.newDelivery(Persistent, c, headers)
	// The entry comes first, since the Handler may settle the message before it returns.
	c.unsettled = append(c.unsettled, &unsettled{consumer: c, number: d.Number, tag: headers.Id, messageID: headers.MessageId})
	if !s.handler.Deliver(d) {
		c.unsettled = c.unsettled[:len(c.unsettled)-1]
		return false
	}
	c.lastTag = max(c.lastTag, headers.Id)

	// The prefetch counts messages, but the queues charge more for a large one. That extra is given back once it is written.
	extra := wire.KeptCost(len(headers.Content)) - 1
	if number := d.Number; c.options.Ack == AckAuto || extra > 0 {
		s.conn.AfterWrite(func() {
			c.writtenUpTo = number
			c.addCredit(0, extra)
		})
	}
	return true
}

func (s *Session) deliverNotification(headers *wire.Envelope) {
	c := s.openConsumer(headers.Subscription)
	if c == nil || !c.deliver(s.newDelivery(Notification, c, headers)) {
		s.client.broker.metrics.drop("left", 1)
		return
	}
	cost := wire.LiveCost(len(headers.Content))
	c.afterWrite(func() { c.addCredit(cost, 0) })
}

// deliver gives the Handler a message that needs no settling, now or when the consumer has room. It reports whether the message was accepted.
func (c *Consumer) deliver(d *Delivery) bool {
	if c.paced != nil {
		return c.paced.offer(d)
	}
	return c.session.handler.Deliver(d)
}

// afterWrite calls run once all that deliver has accepted is written to the socket.
func (c *Consumer) afterWrite(run func()) {
	if c.paced != nil && len(c.paced.waiting) > 0 {
		last := &c.paced.waiting[len(c.paced.waiting)-1]
		last.afterWrite = append(last.afterWrite, run)
	} else {
		c.session.conn.AfterWrite(run)
	}
}

// browse delivers one page of a queue, and asks for the next once that is written.
func (c *Consumer) browse(query *wire.QueueQuery, done Done) {
	s := c.session
	s.client.Browse(query, func(page *wire.QueuePage, failure *wire.Failure) {
		s.post(func() {
			defer done(failure)
			if failure != nil || c.closed {
				return
			}
			for _, headers := range page.Messages {
				c.deliver(s.newDelivery(Browsed, c, headers))
			}
			if len(page.Cursor) == 0 {
				c.deliver(s.newDelivery(BrowseEnd, c, new(wire.Envelope)))
				return
			}
			query.Cursor = page.Cursor
			c.afterWrite(func() { s.post(func() { c.browse(query, s.reportFailure) }) })
		})
	})
}

func (s *Session) deliverRequest(headers *wire.Envelope) {
	if c := s.openConsumer(headers.Subscription); c != nil {
		headers.Expires = time.Now().UnixMilli() + int64(headers.Timeout)
		d := s.newDelivery(Request, c, headers)
		d.RequestID = headers.Id
		if c.paced != nil && c.paced.waitingBytes >= maxWaitingBytes {
			s.failRequest(headers.Id, wire.Fail(wire.Code_CODE_BUSY, "the consumer is not taking its messages; try again later"))
			return
		}
		if c.deliver(d) {
			return
		}
	}
	s.failRequest(headers.Id, errUnsubscribed)
}

var errUnsubscribed = wire.Fail(wire.Code_CODE_LEFT, "the client has unsubscribed")

func (s *Session) deliverResponse(headers *wire.Envelope) {
	done := s.requests[headers.Id]
	delete(s.requests, headers.Id)
	done(s.newDelivery(Response, nil, headers), headers.Failure)
}
