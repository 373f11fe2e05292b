package queue

// A durable subscription with an expiry is deleted once it has had no consumer for so long. A consumer
// counts until its grace period ends. The time is a date, like a message's expiry, so it survives a restart.

// updateUnused starts or stops a subscription's timer, after its consumers may have changed.
func (e *Engine) updateUnused(q *queue) {
	unused := q.binding != nil && q.binding.expiry != 0 && len(q.consumers) == 0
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
		if q.unusedSince != 0 {
			e.startUnusedTimer(q, q.unusedSince, e.now+e.settings.Grace.Milliseconds())
		}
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
