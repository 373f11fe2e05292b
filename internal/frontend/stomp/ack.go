package stomp

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

// An ackID is the header ack of a MESSAGE. It holds all that an ACK needs. So nothing has to
// be remembered of a non-persistent message, which a client may never acknowledge.
type ackID struct {
	consumer uint64
	delivery uint64
	request  uint64 // 0 unless the message is a request
}

func (a ackID) String() string {
	b := strconv.AppendUint(make([]byte, 0, 64), a.consumer, 10)
	b = strconv.AppendUint(append(b, '.'), a.delivery, 10)
	return string(strconv.AppendUint(append(b, '.'), a.request, 10))
}

func parseAckID(text string) (a ackID, ok bool) {
	for _, field := range []*uint64{&a.consumer, &a.delivery, &a.request} {
		var number string
		var err error
		number, text, _ = strings.Cut(text, ".")
		if *field, err = strconv.ParseUint(number, 10, 64); err != nil {
			return ackID{}, false
		}
	}
	return a, text == ""
}

// acknowledged returns the message that an ACK or a NACK names. The consumer is nil if it has been closed.
func (c *connection) acknowledged(f *frame.Frame) (*broker.Consumer, ackID, *wire.Failure) {
	if c.parser.Version == frame.V12 {
		ack, ok := parseAckID(f.Get("id"))
		if ok && ack.delivery <= c.session.LastDelivery() {
			return c.session.ConsumerByID(ack.consumer), ack, nil
		}
		// A MESSAGE of an automatic subscription has no header ack, so a client that acknowledges it names it in some other way.
		if consumer, ack := c.findMessage(cmp.Or(f.Get("id"), f.Get("message-id"))); !ok && isAutomatic(consumer) && f.Command == "ACK" {
			return consumer, ack, nil
		}
		return nil, ack, invalid("%s names no message; in STOMP 1.2, give the MESSAGE's header ack as id", f.Command)
	}
	// Earlier versions go by the message's id.
	messageID, idFailure := identifier(f, "message-id")
	if c.parser.Version == frame.V10 && f.Get("subscription") == "" {
		consumer, ack := c.findMessage(messageID)
		return consumer, ack, idFailure
	}
	subscription, subscriptionFailure := identifier(f, "subscription")
	consumer := c.session.Consumer(subscription)
	ack, nonPersistent := c.names.parseNonPersistentID(messageID)
	if !nonPersistent && consumer != nil {
		ack = ackID{delivery: consumer.Find(messageID)}
	}
	return consumer, ack, cmp.Or(idFailure, subscriptionFailure)
}

func isAutomatic(consumer *broker.Consumer) bool {
	return consumer != nil && consumer.Options().Ack == broker.AckAuto
}

// parseNonPersistentID returns the ackID in which the message-id of a non-persistent message ends.
func (n names) parseNonPersistentID(messageID string) (_ ackID, ok bool) {
	return parseAckID(strings.TrimPrefix(messageID, n.nonPersistentPrefix()))
}

// findMessage looks in all subscriptions for the message with an id, and takes the earliest delivery of it. If none
// needs settling, it returns no delivery, and a consumer that may have had the message: an automatic one if there is any.
func (c *connection) findMessage(messageID string) (found *broker.Consumer, ack ackID) {
	if ack, nonPersistent := c.names.parseNonPersistentID(messageID); nonPersistent {
		return c.session.ConsumerByID(ack.consumer), ack
	}
	for consumer := range c.session.Consumers() {
		number := uint64(0)
		if !isAutomatic(consumer) {
			number = consumer.Find(messageID)
		}
		earlier := number != 0 && (ack.delivery == 0 || number < ack.delivery)
		if earlier || ack.delivery == 0 && !isAutomatic(found) {
			found = consumer
			ack.delivery = number
		}
	}
	return found, ack
}

// onNack rejects a message. With RabbitMQ's requeue:false, the message becomes a dead letter at once.
func (c *connection) onNack(p *pendingFrame, f *frame.Frame) *wire.Failure {
	headers := typedHeaders{Frame: f}
	outcome := wire.Outcome_OUTCOME_REJECT
	if !headers.flag("requeue", true) {
		outcome = wire.Outcome_OUTCOME_DEAD_LETTER
	}
	if headers.failure != nil {
		return headers.failure
	}
	return c.onSettle(p, f, outcome)
}

// onSettle handles ACK and NACK. A NACK of a request also fails that request.
func (c *connection) onSettle(p *pendingFrame, f *frame.Frame, outcome wire.Outcome) *wire.Failure {
	consumer, ack, failure := c.acknowledged(f)
	tx, txFailure := c.transactionOf(f)
	switch {
	case failure != nil || txFailure != nil:
		return cmp.Or(failure, txFailure)
	case consumer == nil && (p.receipt != "" || tx != nil):
		return invalid("%s is for a subscription that this connection does not have; what an ended one held is delivered again", f.Command)
	case consumer == nil: // The frame has crossed another thread's UNSUBSCRIBE, and asks for no promise.
		return nil
	case tx != nil:
		failure = tx.Settle(consumer, ack.delivery, outcome)
	default:
		consumer.Settle(ack.delivery, outcome, c.await(p))
	}
	if failure != nil || ack.request == 0 || outcome == wire.Outcome_OUTCOME_ACK {
		return failure
	}
	return c.reply(tx, broker.Reply{RequestID: ack.request, Failure: wire.Fail(wire.Code_CODE_HANDLER, "the STOMP client answered with NACK")})
}
