package openwire

import (
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/pkg/wire"
)

var (
	errXA = invalid("Mooring has no XA transactions; use ActiveMQConnectionFactory and a transacted session, such as with Spring's JmsTransactionManager")

	errAcksLost = wire.Fail(wire.Code_CODE_ROLLED_BACK, "the transaction's acknowledgements may have been lost with the last connection; do its work again")
	errNotBegun = wire.Fail(wire.Code_CODE_ROLLED_BACK, "the transaction has not begun on this connection; do its work again")
)

// A transaction is an open local transaction. Its sends and acknowledgements require no
// response, so the first failure among them is kept, and is the answer to the commit.
type transaction struct {
	tx      *broker.Tx // nil once it has failed
	failure *wire.Failure

	repeated     bool // It may have begun on the client's last connection.
	acknowledges bool
	sender       *command.ProducerID // of its last message; nil if it has none
}

// failed reports whether the commit will be refused. t may be nil.
func (t *transaction) failed() bool { return t != nil && t.failure != nil }

// note takes the result of a step, and returns it. A failure drops all that the transaction holds. t may be nil.
func (t *transaction) note(failure *wire.Failure) *wire.Failure {
	if t != nil && failure != nil && t.failure == nil {
		t.failure = failure
		t.tx.Rollback()
		t.tx = nil
	}
	return failure
}

// transactionOf returns the transaction that a send or an acknowledgement names, or nil if it names none.
func (c *connection) transactionOf(id *command.TransactionID) (*transaction, *wire.Failure) {
	switch {
	case id == nil:
		return nil, nil
	case id.XA:
		return nil, errXA
	case c.transactions[id.Number] == nil:
		return nil, errNotBegun
	}
	return c.transactions[id.Number], nil
}

func (c *connection) onTransaction(info *command.TransactionInfo) {
	if info.ID == nil || info.ID.XA {
		c.answer(info, xaException, errXA)
		return
	}
	number := info.ID.Number
	t := c.transactions[number]
	switch info.Operation {
	case command.Begin:
		c.answer(info, jmsException, c.begin(number))
	case command.Commit:
		delete(c.transactions, number)
		_ = t.note(c.checkAcksNotLost(t)) // The commit reports it.
		t.commit(c.answerLater(info, transactionRolledBack))
	case command.Rollback:
		delete(c.transactions, number)
		if t != nil && !t.failed() {
			t.tx.Rollback()
		}
		c.answer(info, jmsException, nil)
	default:
		c.answer(info, xaException, errXA)
	}
}

func (c *connection) begin(number int64) *wire.Failure {
	switch {
	case c.transactions[number] != nil: // A failover: client may repeat the command.
	case len(c.transactions) >= maxTransactions:
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "a connection has at most %d open transactions; commit some, or use more connections", maxTransactions)
	default:
		c.transactions[number] = &transaction{tx: c.session.Begin(), repeated: c.restoring}
	}
	return nil
}

// checkAcksNotLost refuses a commit that may have lost its acknowledgements. t may be nil.
//
// A failover: client sends those just before the commit. If its connection is lost between the two, it repeats the
// transaction without them, and the work would be done twice. So a repeated transaction must acknowledge something,
// unless it sends from a JMS session that consumes no queue.
func (c *connection) checkAcksNotLost(t *transaction) *wire.Failure {
	if t == nil || !t.repeated || t.acknowledges {
		return nil
	}
	consumers := c.consumersWhere(func(k *consumer) bool {
		return k.HasQueue() && (t.sender == nil || t.sender.Session == k.id.Session)
	})
	if len(consumers) > 0 {
		return errAcksLost
	}
	return nil
}

// commit ends the transaction. t may be nil.
func (t *transaction) commit(done broker.Done) {
	switch {
	case t == nil:
		done(errNotBegun)
	case t.failed():
		done(t.failure)
	default:
		t.tx.Commit(done)
	}
}
