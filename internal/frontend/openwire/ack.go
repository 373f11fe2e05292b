package openwire

import (
	"strings"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// duplicateCause starts the cause of the poison acknowledgement by which a failover: client drops a message that it has had before.
	duplicateCause  = "Suppressing duplicate delivery"
	duplicateReason = "dropped as a duplicate after a failover; the application has most likely consumed it, so check before a replay"
)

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
		covered = broker.Range{Last: *last, Count: 1}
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
	case command.AckExpired: // It becomes a dead letter only if the gateway's clock disagrees.
		k.Settle(covered, wire.Outcome_OUTCOME_DEAD_LETTER, "it had expired by the consumer's clock", done)
	case command.AckPoison:
		c.onPoison(k, covered, ack.Cause, done)
	default:
		c.answer(ack, jmsException, invalid("only brokers send acknowledgements of kind %d", ack.Kind))
	}
}

// onPoison makes dead letters of messages that the client has given up on.
//
// That includes a redelivery which it drops as a duplicate. Most likely its application has consumed that one, and only the
// acknowledgement was lost. But the client says the same if its listener threw during the failover, so the message must be kept.
func (c *connection) onPoison(k *consumer, covered broker.Range, cause *command.Exception, done broker.Done) {
	reason := ""
	if cause != nil {
		reason = cause.Text
	}
	if !strings.HasPrefix(reason, duplicateCause) {
		k.Settle(covered, wire.Outcome_OUTCOME_DEAD_LETTER, reason, done)
		return
	}
	k.Settle(covered, wire.Outcome_OUTCOME_DEAD_LETTER, duplicateReason, done)
	c.repeatPull(k)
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
		_ = t.note(t.tx.Acknowledge(k.PacedConsumer, covered))
	}
	return nil
}
