package partition

import (
	"cmp"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

type series struct{ client, chain string }

// A chain is the sends of one series that have no answer yet.
type chain struct {
	open int
	// For a series of the gateway's own, which has no Agent to do this.
	last, doomed uint64
	refusal      *wire.Failure // of those up to doomed
}

// Enqueue calls done with nil once the batch is kept, or was before. A batch that is on its
// way when NATS or an owner is lost waits for their return, since it may have been kept.
//
// The answers for one series come in the order of its batches. A client relies on that: after
// a refusal it starts its series anew, and must have no earlier batch left unanswered.
func (q *Queues) Enqueue(b *queue.Batch, done func(*wire.Failure)) {
	q.do(func() {
		if b.Client == "" {
			q.keepOwn(b.Messages, done)
			return
		}
		s := &step{batch: b, done: func(failure *wire.Failure) {
			done(failure)
			q.touch(b.Client)
		}}
		if l := q.lines[b.Client]; b.Chain == queue.CommitChain || l != nil && l.dests[b.Chain] > 0 {
			q.enqueue(s)
		} else {
			q.send(b, s.done)
		}
	})
}

// send is for a batch whose Chain is its messages' destination.
func (q *Queues) send(b *queue.Batch, done func(*wire.Failure)) {
	r, key := q.routeOf(b.Chain), series{b.Client, b.Chain}
	work, size := workOf(b, b.Messages)
	c := q.chains[key]
	if c == nil { // otherwise a refusal would overtake the answers that are due
		if refusal := cmp.Or(b.Refusal, r.closed()); refusal != nil {
			q.metrics.refused(refusal)
			done(refusal)
			return
		}
		c = new(chain)
		q.chains[key] = c
	}
	c.open++
	r.ask(&partitionpb.Call{Client: b.Client, Verb: &partitionpb.Call_Keep{Keep: work}}, size, func(result *partitionpb.Result) {
		c.open--
		if c.open == 0 {
			delete(q.chains, key)
		}
		done(result.Failure)
	})
}

// workOf returns a batch's heading with some of its messages, and their size.
func workOf(b *queue.Batch, messages []*queue.Message) (work *partitionpb.Work, size int) {
	work = &partitionpb.Work{Chain: []byte(b.Chain), Id: b.ID, Previous: b.Previous, Refusal: b.Refusal}
	if b.Refusal == nil {
		for _, m := range messages {
			work.Messages, size = append(work.Messages, m.Envelope), size+wire.LiveCost(len(m.Content))
		}
	}
	return work, size
}

// keepOwn keeps what devices hand in, destination by destination. It numbers them as an
// Agent would, so that a change of owner doubles none.
func (q *Queues) keepOwn(messages []*queue.Message, done func(*wire.Failure)) {
	byDest := make(map[string][]*queue.Message, 1)
	for _, m := range messages {
		byDest[m.To] = append(byDest[m.To], m)
	}
	var first *wire.Failure
	left := len(byDest) + 1
	finish := func(failure *wire.Failure) {
		first, left = cmp.Or(first, failure), left-1
		if left == 0 {
			done(first)
		}
	}
	for dest, part := range byDest {
		if refusal := q.routeOf(dest).closed(); refusal != nil {
			q.metrics.refused(refusal)
			finish(refusal)
		} else {
			q.sendOwn(&queue.Batch{Client: name.ServerPrefix + q.node.ID, Chain: dest, ID: q.nextNumber(), Messages: part}, finish)
		}
	}
	finish(nil)
}

func (q *Queues) sendOwn(b *queue.Batch, done func(*wire.Failure)) {
	key := series{b.Client, b.Chain}
	c := cmp.Or(q.chains[key], new(chain))
	q.chains[key], b.Previous, c.last = c, c.last, b.ID
	q.send(b, func(failure *wire.Failure) {
		switch {
		case b.ID <= c.doomed: // whatever the answer, which for a repeat may rest on a later one's mark
			failure = c.refusal
		case failure != nil:
			c.doomed, c.last, c.refusal = c.last, 0, failure
		}
		done(failure)
	})
}
