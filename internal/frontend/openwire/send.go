package openwire

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/frontend/openwire/jms"
	"github.com/mooring/mooring/pkg/wire"
)

// replyPrefix starts the name of the queue that stands for the caller of a request. The login's nonce and the request's id follow.
const replyPrefix = "mooring-reply://"

type producerKey struct{ session, producer int64 }

func keyOf(id *command.ProducerID) producerKey {
	return producerKey{session: id.Session, producer: id.Producer}
}

// A producer is what the gateway must know about a JMS producer beside its messages.
type producer struct {
	windowed bool   // It waits for a ProducerAck for the sends that get no response.
	series   uint64 // for broker.Message.Producer; 0 unless the client may send a message again
	highest  int64  // the highest sequence that it has sent on this connection
}

func (c *connection) onProducer(info *command.ProducerInfo) *wire.Failure {
	switch {
	case info.ID == nil:
		return errNoID
	case len(c.producers) >= maxProducers:
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "a connection has at most %d producers; close those that are done", maxProducers)
	case info.Destination != nil && !isReply(info.Destination):
		if _, failure := c.sendDestinations(info.Destination); failure != nil {
			return failure
		}
	}
	p := &producer{windowed: info.Window > 0}
	if c.failover {
		p.series = jms.Number(info.ID.String())
	}
	c.producers[keyOf(info.ID)] = p
	return nil
}

func (c *connection) removeProducersOf(session int64) {
	maps.DeleteFunc(c.producers, func(key producerKey, _ *producer) bool { return key.session == session })
}

// sendDestinations returns what a Java destination stands for, if the client may send to all of that.
func (c *connection) sendDestinations(given *command.Destination) ([]string, *wire.Failure) {
	dests, failure := c.names.Parse(given)
	if slices.ContainsFunc(dests, name.IsPattern) {
		return nil, invalid("%.200q has a wildcard, which is only for consumers; name each destination", given.Name)
	}
	for _, dest := range dests {
		failure = cmp.Or(failure, c.session.CheckSend(dest))
	}
	return dests, failure
}

// onMessage takes a send. With err, the parser has read only a part of it.
func (c *connection) onMessage(m *command.Message, err error) {
	var p *producer
	if m.Producer != nil {
		p = c.producers[keyOf(m.Producer)]
	}
	finish := c.beginSend(m, p)
	t, failure := c.transactionOf(m.Transaction)
	if failure != nil {
		finish(jmsException, failure)
		return
	}
	if t != nil {
		t.sender = m.Producer
	}
	done := func(class exceptionClass, failure *wire.Failure) { finish(class, t.note(failure)) }
	if t.failed() { // The client has been told, and its commit will fail.
		done(jmsException, nil)
		return
	}
	content, failure := c.readContent(m, err)
	if failure != nil {
		done(messageFormat, failure)
		return
	}
	if isReply(m.Destination) {
		done(invalidDestination, c.reply(t, m.Destination, content))
		return
	}
	dests, failure := c.sendDestinations(m.Destination)
	if failure != nil {
		done(invalidDestination, failure)
		return
	}

	message := &broker.Message{To: dests[0], Content: content, Expires: expiryOf(m, content)}
	if t != nil {
		done(messageFormat, t.tx.PublishToEach(dests, message))
		return
	}
	p.identify(message, m.ID)
	stored := func(failure *wire.Failure) { finish(messageFormat, failure) }
	if len(dests) == 1 {
		c.session.Publish(message, stored)
	} else {
		c.session.PublishToEach(dests, message, stored)
	}
}

// expiryOf returns when a message expires, or 0 for never. As in ActiveMQ, the life of a delayed message starts when it is due.
func expiryOf(m *command.Message, content *wire.Content) int64 {
	if m.Expiration == 0 {
		return 0
	}
	const far = 1 << 60 // Beyond this, the sum could overflow.
	return min(m.Expiration, far) + int64(min(content.Delay, far))
}

func (c *connection) readContent(m *command.Message, err error) (*wire.Content, *wire.Failure) {
	maxBody := c.server.broker.Settings().MaxBody
	if err != nil {
		return nil, jms.Failure("the message", fmt.Errorf("%w; a body has at most %d bytes, which is gateway.max-body", err, maxBody))
	}
	content, failure := c.names.Read(m, maxBody)
	if failure != nil {
		return nil, failure
	}
	return content, jms.ApplyRequests(content)
}

// identify lets the broker recognise a message if the client sends it again. p may be nil.
//
// A message that is out of order on one connection is no resend, although the broker would take it for one. So it goes without.
func (p *producer) identify(message *broker.Message, id *command.MessageID) {
	if p == nil || p.series == 0 || id == nil || id.Sequence < max(p.highest, 1) {
		return
	}
	p.highest = id.Sequence
	message.Producer = p.series
	message.Sequence = uint64(id.Sequence)
}

// beginSend counts a send as pending. The function that it returns ends that, and answers the client. It does not keep the message.
func (c *connection) beginSend(m *command.Message, p *producer) (finish func(exceptionClass, *wire.Failure)) {
	head := new(m.Header)
	var ack *command.ProducerAck
	if p != nil && p.windowed && !m.ResponseRequired {
		ack = &command.ProducerAck{Producer: m.Producer, Size: int32(m.Size)}
	}
	c.pendingSends++
	return func(class exceptionClass, failure *wire.Failure) {
		c.answer(head, class, failure)
		if ack != nil {
			c.write(ack)
		}
		c.pendingSends--
		c.checkSends()
	}
}

// checkSends runs what waits for the pending sends, if there are none.
func (c *connection) checkSends() {
	if waiting := c.afterSends; waiting != nil && c.pendingSends == 0 {
		c.afterSends = nil
		waiting()
	}
}

func isReply(dest *command.Destination) bool {
	return dest != nil && strings.HasPrefix(dest.Name, replyPrefix)
}

// replyTo returns the JMSReplyTo of a request.
func (c *connection) replyTo(requestID uint64) *command.Destination {
	return &command.Destination{Kind: command.TypeQueue, Name: c.ownReplyPrefix() + strconv.FormatUint(requestID, 10)}
}

func (c *connection) ownReplyPrefix() string { return fmt.Sprintf("%s%016x/", replyPrefix, c.nonce) }

// reply answers a request now or, in a transaction, after the commit. t may be nil.
func (c *connection) reply(t *transaction, to *command.Destination, content *wire.Content) *wire.Failure {
	number, own := strings.CutPrefix(to.Name, c.ownReplyPrefix())
	id, err := strconv.ParseUint(number, 10, 64)
	if !own || err != nil {
		return invalid("%.100q is not the JMSReplyTo of a request to this connection; answer on the connection that got the request, while that lasts", to.Name)
	}
	reply := broker.Reply{RequestID: id, Content: content}
	if t != nil {
		return t.tx.Reply(reply)
	}
	return c.session.Reply(reply)
}
