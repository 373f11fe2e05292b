package queue

import (
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxBatchBytes bounds the bytes that one batch writes, which a topic's subscriptions multiply.
	maxBatchBytes = 128 << 20
	// minCopyBytes is the least that a copy counts for. A copy that shares a body counts for just this.
	minCopyBytes = 128
	// maxFanOut bounds a transaction's messages times the subscriptions of their topics, because
	// one turn does all that work. A long selector counts as several subscriptions.
	maxFanOut = 250_000
)

// clusterTotal returns what all queues hold, in every partition.
func (e *Engine) clusterTotal() size {
	return e.total.plus(size{messages: e.otherPartitions.Messages, bytes: e.otherPartitions.Bytes})
}

// checkFanOut refuses a transaction that would hold up the other clients for too long.
func (e *Engine) checkFanOut(messages []*Message) *wire.Failure {
	if len(messages) < 2 { // The client could not make it any smaller.
		return nil
	}
	fanOut := 0
	for _, m := range messages {
		for _, b := range e.topics.Match(m.To) {
			fanOut += 1 + b.selectorSize()/selectorBytesPerUnit
		}
		if fanOut > maxFanOut {
			return wire.Fail(wire.Code_CODE_TOO_LARGE,
				"its messages times the durable subscriptions of their topics come to over %d; commit fewer at once", maxFanOut)
		}
	}
	return nil
}

// checkBatchBytes refuses placements that are too much for one commit. Sessions do not count, since they never refuse a publisher.
func checkBatchBytes(placements []placement) *wire.Failure {
	bytes := 0
	var lastBody *sharedBody
	for _, p := range placements {
		switch {
		case p.queue.sessions != nil:
		case p.body != nil && p.body == lastBody:
			bytes += minCopyBytes
		default:
			bytes += max(len(p.message.encoded()), minCopyBytes)
			lastBody = p.body
		}
	}
	if bytes > maxBatchBytes {
		return wire.Fail(wire.Code_CODE_TOO_LARGE,
			"its %d copies would take %d MiB, limit %d; send less at once, or have fewer durable subscriptions",
			len(placements), bytes>>20, maxBatchBytes>>20)
	}
	return nil
}

// A growth is what a batch would add to each of the sizes that have a limit.
type growth struct {
	total    size
	queues   map[*queue]size
	accounts map[*account]size
	lastBody *sharedBody
}

// add counts a message that is added to q if n is +1, or removed from q if n is -1.
// The added copies of one shared body must be counted one after another.
func (g *growth) add(q *queue, n int64, bytes uint32, body *sharedBody) {
	g.queues[q] = g.queues[q].plus(size{messages: n, bytes: n * int64(bytes)})
	if q.hasBacklogQuota() {
		g.accounts[q.account] = g.accounts[q.account].plus(size{messages: n, bytes: n * int64(body.chargePerCopy(bytes))})
	}
	switch {
	case body == nil:
		g.total.add(n, bytes)
	case n > 0 && body != g.lastBody, n < 0 && body.refs == 1: // The first copy adds the body, and the last frees it.
		g.total.add(n, bytes)
		g.lastBody = body
	default:
		g.total.add(n, 0)
	}
}

// checkCapacity refuses placements that do not fit the disk, their queues, a quota or the totals.
// It counts as if the entries in removed were gone already.
func (e *Engine) checkCapacity(placements []placement, removed ...*entry) *wire.Failure {
	if len(placements) == 0 {
		return nil
	}
	if failure := e.checkSpace(); failure != nil {
		return failure
	}
	grown := growth{queues: make(map[*queue]size), accounts: make(map[*account]size)}
	counted := make(map[*entry]bool)
	for _, m := range removed {
		if !counted[m] {
			counted[m] = true
			grown.add(m.queue, -1, m.size, m.body)
		}
	}
	refusable := false // Lossy subscriptions never cause a refusal.
	for _, p := range placements {
		if p.queue.lossy || p.optional {
			continue
		}
		refusable = true
		grown.add(p.queue, +1, uint32(len(p.message.Content)), p.body)
		if failure := e.checkQueueCapacity(p, &grown); failure != nil {
			return failure
		}
	}
	if !refusable {
		return nil
	}
	return e.checkTotals(grown.total)
}

// checkSpace refuses new messages while the disk is short of space.
func (e *Engine) checkSpace() *wire.Failure {
	if e.turn.spaceErr == nil {
		e.turn.spaceErr = new(e.store.CheckSpace())
	}
	if err := *e.turn.spaceErr; err != nil {
		return wire.Fail(wire.Code_CODE_DISK_FULL, "%v", err)
	}
	return nil
}

// checkTotals refuses growth past the limits on all queues together.
func (e *Engine) checkTotals(growth size) *wire.Failure {
	before := e.clusterTotal()
	if before.plus(growth).exceeds(e.settings.TotalMessages, e.settings.TotalBytes) {
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"all queues together hold %d messages and %d bytes, and may hold %d and %d; "+
				"consume some, or raise queues.total-messages or queues.total-bytes",
			before.messages, before.bytes, e.settings.TotalMessages, e.settings.TotalBytes)
	}
	return nil
}

// checkQueueCapacity refuses a placement if the growth so far exceeds its queue's limits, or its owner's backlog quota.
func (e *Engine) checkQueueCapacity(p placement, grown *growth) *wire.Failure {
	q := p.queue
	if q.dropsOldest() && int64(len(p.message.Content)) <= q.policy.MaxBytes {
		return nil
	}
	if q.size.plus(grown.queues[q]).exceeds(q.policy.MaxMessages, q.policy.MaxBytes) {
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"%q holds %d messages and %d bytes, and may hold %d and %d; consume some, or raise queues.max-messages or queues.max-bytes",
			q.name, q.size.messages, q.size.bytes, q.policy.MaxMessages, q.policy.MaxBytes)
	}
	if e.exceedsBacklogQuota(q, grown.accounts[q.account]) {
		e.metrics.quotas.WithLabelValues("backlog").Inc()
		quota := e.backlogQuota(q)
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"the durable subscriptions of %q may hold %d messages and %d bytes together; consume some, "+
				"declare them in queues.declare, or raise queues.total-messages or queues.total-bytes",
			q.account.name, quota.messages, quota.bytes)
	}
	return nil
}
