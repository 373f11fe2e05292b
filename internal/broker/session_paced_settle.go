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
	First *Reference // may be nil
	Last  Reference
	Count int
}

// locate returns the unsettled deliveries of a range, in order, and reports whether those are all of it.
//
// The client has the deliveries in another order if it hands them out by priority, or if it first got them on an earlier connection.
// What lies between the two ends here may then be unknown to its application. If the count shows that, only the ends are taken.
func (p *PacedConsumer) locate(r Range) (found []*unsettled, whole bool) {
	count := max(r.Count, 1)
	last := p.find(r.Last)
	first := last + 1 - count
	if r.First != nil {
		first = p.find(*r.First)
	}
	if first >= 0 && last+1-first == count {
		return slices.Clone(p.unsettled[first : last+1]), true
	}
	for _, end := range slices.Compact([]int{min(first, last), max(first, last)}) {
		if end >= 0 {
			found = append(found, p.unsettled[end])
		}
	}
	return found, len(found) == count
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

// Settle applies an outcome to those deliveries of a range that are unsettled.
// It calls done once the outcome is stored. done may be nil.
func (p *PacedConsumer) Settle(r Range, outcome wire.Outcome, reason string, done Done) {
	found, whole := p.locate(r)
	if !whole { // What is left of it must not fill the prefetch for good.
		p.MarkSeen(r.Last)
	}
	p.settle(found, outcome, reason, done)
	p.forget(found)
}

// Retry notes that the application has failed on a range that it had been given before, and that the client will try it
// again by itself. The deliveries stay unsettled. Their queues count each try, for whichever consumer gets them next.
func (p *PacedConsumer) Retry(r Range, done Done) {
	found, _ := p.locate(r)
	var uncounted []*unsettled
	for _, u := range found {
		if u.retried || !u.redelivered { // Otherwise the try that has failed is the queue's own redelivery.
			uncounted = append(uncounted, u)
		}
		u.retried = true
	}
	p.settle(uncounted, wire.Outcome_OUTCOME_RETRY, "", done)
}

func (p *PacedConsumer) settle(deliveries []*unsettled, outcome wire.Outcome, reason string, done Done) {
	all := newJoin(done)
	for _, c := range p.parts {
		c.settleWithReason(persistentOf(c, deliveries), outcome, reason, all.add())
	}
	all.seal()
}

// persistentOf returns those of the deliveries that a consumer's queue holds for it.
func persistentOf(c *Consumer, deliveries []*unsettled) []*unsettled {
	return slices.DeleteFunc(slices.Clone(deliveries), func(u *unsettled) bool { return u.consumer != c || u.tag == 0 })
}

// forget drops some of the unsettled deliveries, which are given in order. Some may have been dropped before.
func (p *PacedConsumer) forget(settled []*unsettled) {
	if len(settled) == 0 {
		return
	}
	start, _ := position(p.unsettled, settled[0].number)
	end, _ := position(p.unsettled, settled[len(settled)-1].number+1)
	kept := slices.DeleteFunc(p.unsettled[start:end], func(u *unsettled) bool {
		_, found := position(settled, u.number)
		return found
	})
	start += len(kept)
	if start == 0 { // This is the usual case, and must not move all the others.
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
	found, whole := p.locate(r)
	p.MarkSeen(r.Last)
	if !whole && p.HasQueue() {
		return queue.ErrTakenBack
	}
	before := len(tx.acks)
	for _, c := range p.parts {
		tx.acks = append(tx.acks, persistentOf(c, found)...)
	}
	tx.committed = append(tx.committed, func() { p.forget(found) })
	return tx.grow(max(len(tx.acks)-before, 1), 0)
}
