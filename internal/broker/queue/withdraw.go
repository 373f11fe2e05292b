package queue

import "slices"

// A withdrawal is a call of WithdrawCredit that waits for dispatch to serve its consumer's queue.
type withdrawal struct {
	consumer *consumer
	done     func()
}

// WithdrawCredit sends a consumer what is ready for it, as far as its credit goes, and then takes the rest
// of that credit away. It calls done after those deliveries. So a consumer can ask for a message
// without waiting for one, and can stop waiting without a message coming later that nobody wants.
func (e *Engine) WithdrawCredit(client string, id uint64, done func()) {
	e.calls.submit(client, inFlow, func() {
		c := e.findConsumer(client, id)
		if c == nil {
			e.afterCommit(done)
			return
		}
		e.withdrawals[c.queue] = append(e.withdrawals[c.queue], withdrawal{consumer: c, done: done})
		e.markDirty(c.queue)
	})
}

// finishWithdrawals is called when dispatch has served q. If q has more work, a consumer
// with credit may yet get a message, as when the search for its selector is unfinished.
func (e *Engine) finishWithdrawals(q *queue, more bool) {
	if len(e.withdrawals[q]) == 0 {
		return
	}
	e.withdrawals[q] = slices.DeleteFunc(e.withdrawals[q], func(w withdrawal) bool {
		c := w.consumer
		if more && c.credit > 0 {
			return false
		}
		c.credit = 0
		if len(c.retransmits) == 0 { // Otherwise it waits for its client's window, and needs no credit for that.
			c.node.unlink()
		}
		e.afterCommit(w.done)
		return true
	})
	if len(e.withdrawals[q]) == 0 {
		delete(e.withdrawals, q)
	}
}
