package broker

import (
	"slices"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/pkg/wire"
)

// A Label is what a client calls a message. It is the same in each delivery of that message, on any connection.
type Label [2]uint64

// A Reference is how a client names one delivery. Its Number is only a hint, since it may stem from an earlier connection.
type Reference struct {
	Label  Label
	Number uint64
}

// A Range is a run of a PacedConsumer's deliveries, as its client names it.
type Range struct {
	// First may be nil. The range then has Count deliveries.
	First *Reference
	Last  Reference
	Count int
}

// locate returns the position of a range among the unsettled deliveries, which is empty if its
// last one is not there. It reports whether it has found all of the range.
func (p *PacedConsumer) locate(r Range) (start, end int, whole bool) {
	last := p.find(r.Last)
	if last < 0 {
		return 0, 0, false
	}
	if r.First != nil {
		if first := p.find(*r.First); first >= 0 {
			return min(first, last), max(first, last) + 1, true // A client may hand its messages out by priority.
		}
	}
	start = last + 1 - max(r.Count, 1)
	return max(start, 0), last + 1, r.First == nil && start >= 0
}

// find returns the index of a delivery among the unsettled ones, or -1.
func (p *PacedConsumer) find(r Reference) int {
	if i, found := position(p.unsettled, r.Number); found && p.unsettled[i].label == r.Label {
		return i
	}
	return slices.IndexFunc(p.unsettled, func(u *unsettled) bool { return u.label == r.Label })
}

// Redelivered reports whether a delivery is of a persistent message that had been delivered before.
func (p *PacedConsumer) Redelivered(r Reference) bool {
	i := p.find(r)
	return i >= 0 && p.unsettled[i].redelivered
}

// MarkSeen notes that the application has seen the deliveries up to last, which frees their places in the prefetch.
func (p *PacedConsumer) MarkSeen(last Reference) {
	if i := p.find(last); i >= 0 {
		p.seenUpTo = max(p.seenUpTo, p.unsettled[i].number)
		p.advance()
	}
}

// Settle applies an outcome to those deliveries of a range that are unsettled. It calls done, unless that is nil, once that is stored.
func (p *PacedConsumer) Settle(r Range, outcome wire.Outcome, reason string, done Done) {
	start, end, _ := p.locate(r)
	p.settle(p.unsettled[start:end], outcome, reason, done)
	p.forget(start, end)
}

// Retry notes that the application has failed on a range that it had been given before, and that the client will try it
// again by itself. The deliveries stay unsettled. Their queues count each try, for whichever consumer gets them next.
func (p *PacedConsumer) Retry(r Range, done Done) {
	start, end, _ := p.locate(r)
	var uncounted []*unsettled
	for _, u := range p.unsettled[start:end] {
		if u.retried || !u.redelivered { // Otherwise the try that has failed is the queue's own redelivery.
			uncounted = append(uncounted, u)
		}
		u.retried = true
	}
	p.settle(uncounted, wire.Outcome_OUTCOME_RETRY, "", done)
}

func (p *PacedConsumer) settle(deliveries []*unsettled, outcome wire.Outcome, reason string, done Done) {
	add := func() Done { return nil }
	if done != nil {
		all := newJoin(done)
		add = all.add
		defer all.seal()
	}
	for _, c := range p.parts {
		c.settleWithReason(persistentOf(c, deliveries), outcome, reason, add())
	}
}

// persistentOf returns those of the deliveries that a consumer's queue holds for it.
func persistentOf(c *Consumer, deliveries []*unsettled) []*unsettled {
	other := func(u *unsettled) bool { return u.consumer != c || u.tag == 0 }
	if !slices.ContainsFunc(deliveries, other) {
		return deliveries
	}
	return slices.DeleteFunc(slices.Clone(deliveries), other)
}

// forget drops some of the unsettled deliveries.
func (p *PacedConsumer) forget(start, end int) {
	if start == 0 { // This is the usual case, and must not move all the others.
		clear(p.unsettled[:end])
		p.unsettled = p.unsettled[end:]
	} else {
		p.unsettled = slices.Delete(p.unsettled, start, end)
	}
	p.session.conn.AddBuffered(-unsettledSize * (end - start))
	p.advance()
}

// Acknowledge adds the acknowledgement of a range to the transaction. The deliveries stay unsettled until
// the commit. If some are missing, the queues have taken those back, and the transaction must not be committed.
func (tx *Tx) Acknowledge(p *PacedConsumer, r Range) *wire.Failure {
	start, end, whole := p.locate(r)
	if !whole && p.HasQueue() {
		return queue.ErrTakenBack
	}
	if start == end {
		return nil
	}
	before := len(tx.acks)
	for _, c := range p.parts {
		tx.acks = append(tx.acks, persistentOf(c, p.unsettled[start:end])...)
	}
	first, last := p.unsettled[start].number, p.unsettled[end-1].number
	tx.committed = append(tx.committed, func() {
		start, _ := position(p.unsettled, first)
		end, _ := position(p.unsettled, last+1)
		p.forget(start, end)
	})
	p.MarkSeen(r.Last)
	return tx.grow(max(len(tx.acks)-before, 1), 0)
}
