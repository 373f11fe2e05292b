package queue

import "cmp"

// A durable subscription with an expiry is deleted once it has had no consumer for so long. A consumer
// counts until its grace period ends. The time is a date, like a message's expiry, so it survives a restart.

// isUnused reports whether q is a subscription whose time to expire is running, or should be.
func (q *queue) isUnused() bool {
	return q.binding != nil && q.binding.expiry != 0 && len(q.consumers) == 0
}

// updateUnused starts or stops a subscription's timer, after its consumers may have changed.
func (e *Engine) updateUnused(q *queue) {
	unused := q.isUnused()
	if unused == (q.unusedSince != 0) {
		return
	}
	if unused {
		e.startUnusedTimer(q, e.now, 0)
	} else {
		e.stopUnusedTimer(q)
	}
	e.syncQueue(q)
}

func (e *Engine) startUnusedTimer(q *queue, since, notBefore int64) {
	q.unusedSince = since
	q.deleteAt = max(since+q.binding.expiry, notBefore)
	e.unusedQueues.add(q.deleteAt, q.number, q)
}

// resumeUnusedTimers starts the timers of the subscriptions that were loaded. Their subscribers could not
// come back while the gateway was down, so they get the grace period for that.
func (e *Engine) resumeUnusedTimers() {
	for _, q := range e.queues {
		e.awaitSubscriber(q)
	}
}

// awaitSubscriber keeps a subscription that has no consumer from expiring before the grace period is over.
func (e *Engine) awaitSubscriber(q *queue) {
	if !q.isUnused() {
		return
	}
	since := q.unusedSince
	e.stopUnusedTimer(q)
	e.startUnusedTimer(q, cmp.Or(since, e.now), e.now+e.settings.Grace.Milliseconds())
	if since == 0 {
		e.syncQueue(q)
	}
}

func (e *Engine) stopUnusedTimer(q *queue) {
	e.unusedQueues.remove(q.deleteAt, q.number)
	q.unusedSince = 0
}

// deleteUnused drops some messages of a subscription that has expired, and deletes it after the last.
func (e *Engine) deleteUnused(q *queue) {
	e.turn.work++
	e.purge(q, int64(e.turnBudget()), "expired")
	if q.size.messages == 0 {
		e.destroyQueue(q)
		e.metrics.expiredSubscriptions.Inc()
	}
}

// DeleteEmptyMailboxes deletes the mailboxes of those of the names that have no mail and no client.
// It calls done with those names, including the ones that had no mailbox.
func (e *Engine) DeleteEmptyMailboxes(names []string, done func(deleted []string)) {
	e.calls.submit(noClient, inFlow, func() {
		var deleted []string
		for _, mailbox := range names {
			e.turn.work++
			q := e.queues[mailbox] // A mailbox that has mail or a consumer is in memory.
			if e.soleClients[mailbox] != nil || q != nil && (q.size.messages > 0 || len(q.consumers) > 0 || q.declared) {
				continue
			}
			if stored := e.findQueue(mailbox); stored != nil {
				e.destroyQueue(stored)
			}
			deleted = append(deleted, mailbox)
		}
		e.afterCommit(func() { done(deleted) })
	})
}
