package stomp

import (
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

// maxTransactions limits a connection's open transactions.
const maxTransactions = 256

// transactionOf returns the transaction that a frame names, or nil if it names none.
func (c *connection) transactionOf(f *frame.Frame) (*broker.Tx, *wire.Failure) {
	id := f.Get("transaction")
	if id != "" && c.transactions[id] == nil {
		return nil, invalid("there is no transaction %.40q; send BEGIN first, on this connection", id)
	}
	return c.transactions[id], nil
}

func (c *connection) onBegin(f *frame.Frame) *wire.Failure {
	id, failure := identifier(f, "transaction")
	switch {
	case failure != nil:
		return failure
	case c.transactions[id] != nil:
		return invalid("transaction %.40q has begun already; give each its own name", id)
	case len(c.transactions) >= maxTransactions:
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "a connection has at most %d open transactions; commit or abort some", maxTransactions)
	case c.transactions == nil:
		c.transactions = make(map[string]*broker.Tx)
	}
	c.transactions[id] = c.session.Begin()
	return nil
}

// onEndTransaction handles COMMIT and ABORT.
func (c *connection) onEndTransaction(p *pendingFrame, f *frame.Frame) *wire.Failure {
	id, failure := identifier(f, "transaction")
	if failure != nil {
		return failure
	}
	tx, failure := c.transactionOf(f)
	if failure != nil {
		return failure
	}
	delete(c.transactions, id)
	if f.Command == "COMMIT" {
		tx.Commit(c.await(p))
	} else {
		tx.Rollback()
	}
	return nil
}
