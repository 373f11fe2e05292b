package queue

import (
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxCopies bounds the bytes that one batch writes, which a topic's subscriptions multiply.
	maxCopies = 128 << 20
	// minCopy is what a copy counts for at the least, as one that shares a body does.
	minCopy = 128
	// maxFanOut bounds a transaction's messages times the subscriptions of their topics, since
	// one turn does all that work. A long selector counts as several subscriptions.
	maxFanOut = 250_000
)

// clusterTotal returns what all queues hold, in every partition.
func (e *Engine) clusterTotal() size {
	return e.total.plus(size{e.elsewhere.Messages, e.elsewhere.Bytes})
}

// checkFanOut says why a transaction would hold up the other clients for too long, if so.
func (e *Engine) checkFanOut(messages []*Message) *wire.Failure {
	if len(messages) < 2 { // It could not be split.
		return nil
	}
	fanOut := 0
	for _, m := range messages {
		for _, q := range e.topics[m.To] {
			fanOut += 1 + q.selectorSize()/weightPerUnit
		}
		if fanOut > maxFanOut {
			return wire.Fail(wire.Code_CODE_TOO_LARGE,
				"its messages times the durable subscriptions of their topics come to over %d; commit fewer at once", maxFanOut)
		}
	}
	return nil
}

// checkWritten says why the placements are too much for one commit, if so.
func checkWritten(placements []placement) *wire.Failure {
	bytes := 0
	for i, p := range placements {
		if p.body == nil || i == 0 || placements[i-1].body != p.body {
			bytes += max(len(p.message.encoded()), minCopy)
		} else {
			bytes += minCopy
		}
	}
	if bytes > maxCopies {
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "its %d copies would take %d MiB, limit %d; send less at once, or have fewer durable subscriptions",
			len(placements), bytes>>20, maxCopies>>20)
	}
	return nil
}

// A growth is what a batch would add to the queues.
type growth struct {
	total    size
	queues   map[*queue]size
	accounts map[*account]size
	lastBody *body
}

// add counts n messages of a size, which may share a body. The copies of one body come in a row.
func (g *growth) add(q *queue, n int64, bytes uint32, shared *body) {
	g.queues[q] = g.queues[q].plus(size{n, n * int64(bytes)})
	if q.sharesBacklog() {
		g.accounts[q.account] = g.accounts[q.account].plus(size{n, n * int64(shared.share(bytes))})
	}
	switch {
	case shared == nil:
		g.total.add(n, bytes)
	case n > 0 && shared != g.lastBody, n < 0 && shared.left == 1:
		g.total.add(n, bytes)
		g.lastBody = shared
	default:
		g.total.add(n, 0)
	}
}

// checkRoom says why the placements do not fit, once the leaving messages have gone.
func (e *Engine) checkRoom(placements []placement, leaving ...*entry) *wire.Failure {
	if len(placements) == 0 {
		return nil
	}
	if e.turn.room == nil {
		e.turn.room = new(e.store.CheckSpace())
	}
	if err := *e.turn.room; err != nil {
		return wire.Fail(wire.Code_CODE_DISK_FULL, "%v", err)
	}
	grown := growth{queues: make(map[*queue]size), accounts: make(map[*account]size)}
	counted := make(map[*entry]bool)
	for _, m := range leaving {
		if !counted[m] {
			counted[m] = true
			grown.add(m.queue, -1, m.size, m.body)
		}
	}
	refusable := false
	for _, p := range placements {
		if p.queue.isolated {
			continue
		}
		refusable = true
		grown.add(p.queue, 1, uint32(len(p.message.Content)), p.body)
		if failure := e.checkQueue(p, &grown); failure != nil {
			return failure
		}
	}
	before := e.clusterTotal()
	if refusable && before.plus(grown.total).exceeds(e.settings.TotalMessages, e.settings.TotalBytes) {
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"all queues together hold %d messages and %d bytes, and may hold %d and %d; consume some, or raise queues.total-messages or queues.total-bytes",
			before.messages, before.bytes, e.settings.TotalMessages, e.settings.TotalBytes)
	}
	return nil
}

func (e *Engine) checkQueue(p placement, grown *growth) *wire.Failure {
	q := p.queue
	if q.dropsOldest() && int64(len(p.message.Content)) <= q.policy.MaxBytes {
		return nil
	}
	if q.size.plus(grown.queues[q]).exceeds(q.policy.MaxMessages, q.policy.MaxBytes) {
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"%q holds %d messages and %d bytes, and may hold %d and %d; consume some, or raise queues.max-messages or queues.max-bytes",
			q.name, q.size.messages, q.size.bytes, q.policy.MaxMessages, q.policy.MaxBytes)
	}
	if e.exceedsShare(q, grown.accounts[q.account]) {
		e.metrics.quotas.WithLabelValues("backlog").Inc()
		share := e.backlogShare(q)
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"the durable subscriptions of %q may hold %d messages and %d bytes together; consume some, declare them in queues.declare, "+
				"or raise queues.total-messages or queues.total-bytes", q.account.name, share.messages, share.bytes)
	}
	return nil
}
