package openwire

import (
	"strings"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/pkg/wire"
)

// duplicateCause is in the cause of the poison acknowledgement by which a failover: client drops a message that it has had before.
const duplicateCause = "Suppressing duplicate delivery"

var errConsumerClosed = wire.Fail(wire.Code_CODE_ROLLED_BACK, "a consumer of this transaction has closed; do the work when its messages come again")

// onAck applies an acknowledgement. One for a message that the consumer does not hold is no error
// outside a transaction: the client may have got the message on an earlier connection.
func (c *connection) onAck(ack *command.Ack) {
	k := c.consumers[consumerName(ack.Consumer)]
	last := referenceOf(ack.Last)
	consumes := ack.Kind == command.AckStandard || ack.Kind == command.AckIndividual
	if last == nil || k == nil && (!consumes || ack.Transaction == nil) {
		c.answer(ack, jmsException, nil)
		return
	}
	covered := broker.Range{First: referenceOf(ack.First), Last: *last, Count: int(ack.Count)}
	if ack.Kind == command.AckIndividual {
		covered.First = last
	}
	if consumes && ack.Transaction != nil {
		c.answer(ack, jmsException, c.ackInTransaction(ack.Transaction, k, covered))
		return
	}
	var done broker.Done // It stays nil for most, so that the store's answer does not wake the connection.
	if ack.ResponseRequired {
		done = c.answerLater(ack, jmsException)
	}
	switch ack.Kind {
	case command.AckStandard, command.AckIndividual:
		k.Settle(covered, wire.Outcome_OUTCOME_ACK, "", done)
	case command.AckDelivered:
		k.MarkSeen(*last)
		c.answer(ack, jmsException, nil)
		if ack.First == nil && k.Redelivered(*last) { // This is how the client drops a message that its open transaction has had.
			c.repeatPull(k)
		}
	case command.AckRedelivered:
		k.Retry(covered, done)
	case command.AckExpired: // If the client's clock is ahead, the message is not lost, but tried again.
		k.Settle(covered, wire.Outcome_OUTCOME_REJECT, "it had expired by the consumer's clock", done)
	case command.AckPoison:
		c.onPoison(k, covered, ack.Cause, done)
	default:
		c.answer(ack, jmsException, invalid("only brokers send acknowledgements of kind %d", ack.Kind))
	}
}

// onPoison settles messages that the client has given up on. Usually they become dead letters. But if the client
// drops a redelivery as a duplicate, its application has consumed the message, and only the acknowledgement was lost.
func (c *connection) onPoison(k *consumer, covered broker.Range, cause *command.Exception, done broker.Done) {
	reason := ""
	if cause != nil {
		reason = cause.Text
	}
	duplicate := strings.HasPrefix(reason, duplicateCause)
	if duplicate && k.Redelivered(covered.Last) {
		k.Settle(covered, wire.Outcome_OUTCOME_ACK, "", done)
	} else {
		k.Settle(covered, wire.Outcome_OUTCOME_DEAD_LETTER, reason, done)
	}
	if duplicate {
		c.repeatPull(k)
	}
}

// ackInTransaction adds an acknowledgement to a transaction. If that fails, only the commit tells
// the client, because the same acknowledgement also precedes a rollback. k is nil if the consumer has closed.
func (c *connection) ackInTransaction(id *command.TransactionID, k *consumer, covered broker.Range) *wire.Failure {
	t, failure := c.transactionOf(id)
	switch {
	case failure != nil:
		return failure
	case k == nil:
		_ = t.note(errConsumerClosed)
	case t.failed():
		k.MarkSeen(covered.Last)
	default:
		t.acknowledges = true
		delete(c.restoredSessions, k.id.Session)
		_ = t.note(t.tx.Acknowledge(k.PacedConsumer, covered))
	}
	return nil
}
