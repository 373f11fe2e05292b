package queue

import (
	"cmp"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A Batch takes effect as a whole or not at all: one Send, or a transaction.
type Batch struct {
	// Client and Chain name a series of batches in which ID rises, so that a resent
	// one is recognised. Previous, unless 0, is one that must have been kept first.
	// A batch without a Client is in no series.
	Client, Chain string
	ID, Previous  uint64

	Messages []*Message
	Acks     []*wire.Settle // of the Client's consumers
	// Refusal is the caller's own reason to refuse the batch. It passes through
	// here so that a sender gets its answers in order.
	Refusal *wire.Failure

	// For the steps of a transaction that spans partitions.
	trial    bool     // only check it
	leaving  []*entry // what it has pinned
	promised bool     // it has been checked, and no limit applies
}

// ErrTakenBack refuses a transaction whose client no longer holds all that it acknowledges.
var ErrTakenBack = wire.Fail(wire.Code_CODE_ROLLED_BACK,
	"a message of this transaction was taken back, as after a cut longer than queues.grace; do the work when it comes again")

// Enqueue calls done with nil once the batch is kept, or was before.
func (e *Engine) Enqueue(b *Batch, done func(*wire.Failure)) {
	e.do(func() {
		failure := e.keep(b)
		if failure != nil {
			e.metrics.refused.WithLabelValues(failure.Code.Label()).Inc()
		}
		e.then(func() { done(failure) })
		if c := e.clients[b.Client]; c != nil {
			e.flush(c)
			e.turn.sends++
		}
	})
}

// WriteRecord writes a caller's own record, whose key starts with NotePrefix. If m is not
// nil it is then sent to its topic, where no full subscription can refuse it.
// It waits only while very many notes do, and not for a store that has stalled.
func (e *Engine) WriteRecord(note *Write, m *Message) {
	if !e.notes.Acquire(1, func() bool { return true }) {
		e.metrics.dropped.WithLabelValues("stalled").Inc()
		return
	}
	e.do(func() {
		e.notes.Release(1)
		if note != nil {
			e.turn.writes, e.turn.sync = append(e.turn.writes, *note), true
		}
		if m != nil {
			e.offer(m)
		}
	})
}

// offer keeps a message of the gateway's own, which has no sender to refuse, wherever there is room.
func (e *Engine) offer(m *Message) {
	switch {
	case !e.here(m.To):
		e.forward(m.To, storepb.Errand_ERRAND_OFFER, m.encoded())
	case name.KindOf(m.To) == name.Topic:
		for _, c := range e.copies(m, nil) {
			if e.checkRoom([]placement{c}) == nil {
				e.insert(c)
			} else {
				e.miss(c.queue)
			}
		}
		e.then(func() { e.publish(m) })
	default:
		if failure := e.keep(&Batch{Messages: []*Message{m}}); failure != nil {
			e.metrics.refused.WithLabelValues(failure.Code.Label()).Inc()
		}
	}
}

// A placement is one message for one queue.
type placement struct {
	message *Message
	queue   *queue
	body    *body // that it shares with the other copies of a topic's message, or nil
}

func (e *Engine) keep(b *Batch) *wire.Failure {
	if b.Refusal != nil {
		return b.Refusal
	}
	var last *mark
	if b.Client != "" {
		last = e.mark(b.Client, b.Chain)
		kept, failure := last.check(b)
		if kept {
			e.metrics.resent.Inc()
		}
		if kept || failure != nil {
			return failure
		}
	}

	// First find out whether all of it can be done.
	acked, failure := e.held(b)
	if failure != nil {
		return failure
	}
	if b.Chain == CommitChain || b.trial {
		if failure := e.checkFanOut(b.Messages); failure != nil {
			return failure
		}
	}
	placements := make([]placement, 0, 4)
	live := make([]*Message, 0, 4)
	for _, m := range b.Messages {
		topic := name.KindOf(m.To) == name.Topic
		if topic {
			placements = e.copies(m, placements)
		}
		if len(placements) > maxCopies/minCopy && !b.promised { // The list itself must not grow without bound.
			return checkWritten(placements)
		}
		if topic && m.Decoded.Delay == 0 {
			live = append(live, m)
			continue
		}
		q, failure := e.findOrMake(m.To, m.From)
		if failure != nil {
			return failure
		}
		placements = append(placements, placement{message: m, queue: q})
	}
	if !b.promised {
		failure = cmp.Or(checkWritten(placements), e.checkRoom(placements, acked...))
	}
	if failure != nil || b.trial {
		return failure
	}

	// Then do it.
	for _, m := range acked {
		if m.queue != nil { // unless it was named twice
			e.acknowledge(m)
		}
	}
	for _, p := range placements {
		e.insert(p)
	}
	for _, m := range live {
		e.then(func() { e.publish(m) })
	}
	if last != nil {
		e.markKept(last, b)
	}
	return nil
}

// held returns the messages that a transaction acknowledges, if its client still holds them all.
func (e *Engine) held(b *Batch) (held []*entry, _ *wire.Failure) {
	held = b.leaving
	for _, ack := range b.Acks {
		c := e.consumer(b.Client, ack.Subscription)
		for _, tag := range ack.Tags {
			if c == nil || c.held[tag] == nil {
				return nil, ErrTakenBack
			}
			held = append(held, c.held[tag])
		}
	}
	return held, nil
}

// copies adds a placement for each durable subscription that takes a topic's message.
func (e *Engine) copies(m *Message, placements []placement) []placement {
	first, sender, weight := len(placements), name.Base(m.From), 0
	for _, q := range e.topics[m.To] {
		weight += q.selectorSize()
		if f := q.feed; f.notFrom != sender && m.Matches(f.selector) {
			placements = append(placements, placement{message: m, queue: q})
		}
	}
	e.turn.spent += weight / weightPerUnit
	copies := placements[first:]
	shared := e.bodyFor(m, len(copies))
	for i := range copies {
		copies[i].body = shared
	}
	return placements
}

func (e *Engine) insert(p placement) {
	q := p.queue
	if q.isolated && !e.admitIsolated(p) {
		e.miss(q)
		return
	}
	m := p.message.entry(p.body)
	e.add(q, m, p.message.encoded())
	e.metrics.kept.Inc()
	e.trim(q, m)
}
