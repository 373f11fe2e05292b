package partition

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/cluster/trunk"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

type chainKey struct{ client, dest string }

// A chain tracks one client's sends to one destination, while any of them is unanswered.
type chain struct {
	unanswered int

	// These are only for the gateway's own sends. For a client's sends, the client does this bookkeeping.
	lastID         uint64
	refusedThrough uint64        // all batches up to this ID have failed
	refusal        *wire.Failure // why they failed
}

// Enqueue calls done with nil once the batch is stored, or if it was stored before. A batch that is in
// flight when NATS or an owner is lost waits for their return, because it may have been stored.
//
// The answers for one chain come in the order of its batches. A client relies on that: after
// a refusal it starts the chain again, and must have no earlier batch left unanswered.
func (q *Queues) Enqueue(b *queue.Batch, done func(*wire.Failure)) {
	q.do(func() {
		if b.Client == "" {
			q.enqueueOwn(b.Messages, done)
			return
		}
		if held := q.held[b.Client]; held != nil {
			held.sends = append(held.sends, func() { q.enqueue(b, done) })
		} else {
			q.enqueue(b, done)
		}
	})
}

// enqueue starts a client's batch on its way.
func (q *Queues) enqueue(b *queue.Batch, done func(*wire.Failure)) {
	finish := func(failure *wire.Failure) {
		done(failure)
		q.flushLater(b.Client)
	}
	if p := q.pipelines[b.Client]; b.Chain == queue.CommitChain || p != nil && p.dests[b.Chain] > 0 {
		q.addToPipeline(&txStep{batch: b, done: finish})
	} else {
		q.send(b, finish)
	}
}

// refuse calls done with the failure, if there is one, and reports whether there was.
func (q *Queues) refuse(failure *wire.Failure, done func(*wire.Failure)) bool {
	if failure != nil {
		q.metrics.refusals.WithLabelValues(failure.Code.Label()).Inc()
		done(failure)
	}
	return failure != nil
}

// send passes a batch that is not a transaction to its partition. Its Chain is the destination of its messages.
func (q *Queues) send(b *queue.Batch, done func(*wire.Failure)) {
	r := q.routeOf(b.Chain)
	key := chainKey{client: b.Client, dest: b.Chain}
	c := q.chains[key]
	if c == nil { // With earlier sends unanswered, a refusal from here would overtake their answers.
		if q.refuse(cmp.Or(b.Refusal, r.refusal()), done) {
			return
		}
		c = new(chain)
		q.chains[key] = c
	}
	c.unanswered++
	work, size := encodeBatch(b)
	call := &partitionpb.Call{Client: b.Client, Verb: &partitionpb.Call_Keep{Keep: work}}
	r.ask(repeatedCall{call: call, size: size}, func(result *partitionpb.Result) {
		c.unanswered--
		if c.unanswered == 0 {
			delete(q.chains, key)
		}
		done(result.Failure)
	})
}

// encodeBatch returns a batch without its acknowledgements, and the size of its messages.
// It leaves out the messages of a batch that is already refused.
func encodeBatch(b *queue.Batch) (work *partitionpb.Work, size int) {
	work = &partitionpb.Work{Chain: []byte(b.Chain), Series: b.Series, Id: b.ID, Previous: b.Previous, Refusal: b.Refusal}
	work.Brief = b.Brief
	work.PacketId = uint32(b.PacketID)
	if b.Refusal == nil {
		for _, m := range b.Messages {
			work.Messages = append(work.Messages, m.Envelope)
			size += wire.LiveCost(len(m.Content))
		}
	}
	return work, size
}

// enqueueOwn stores messages that the gateway sends itself, such as trackers' reports, in one batch for each destination.
func (q *Queues) enqueueOwn(messages []*queue.Message, done func(*wire.Failure)) {
	byDest := make(map[string][]*queue.Message, 1)
	for _, m := range messages {
		byDest[m.To] = append(byDest[m.To], m)
	}
	trunk.Gather(slices.Collect(maps.Values(byDest)), q.sendOwn, func(failures []*wire.Failure) { done(cmp.Or(failures...)) })
}

// sendOwn sends messages that have the same destination. It numbers the batch as an Agent
// would, so that a new owner recognises a repeat and does not store the messages twice.
func (q *Queues) sendOwn(messages []*queue.Message, done func(*wire.Failure)) {
	key := chainKey{client: name.ServerPrefix + q.node.ID, dest: messages[0].To}
	if q.refuse(q.routeOf(key.dest).refusal(), done) {
		return
	}
	c := cmp.Or(q.chains[key], new(chain))
	q.chains[key] = c
	b := &queue.Batch{Client: key.client, Chain: key.dest, ID: q.nextID(), Previous: c.lastID, Messages: messages}
	c.lastID = b.ID
	q.send(b, func(failure *wire.Failure) {
		switch {
		case b.ID <= c.refusedThrough:
			// The owner's answer is ignored. For a repeat, it may rest on the deduplication record of a later batch.
			failure = c.refusal
		case failure != nil:
			c.refusedThrough = c.lastID
			c.refusal = failure
			c.lastID = 0
		}
		done(failure)
	})
}
