package queue

import (
	"cmp"
	"time"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A Batch is one Send or one transaction. It takes effect as a whole or not at all.
type Batch struct {
	// Client and Chain name a chain: a series of batches with rising IDs, in which a resent
	// batch is recognised. Chain is a Send's destination, or CommitChain for a transaction.
	// A batch without a Client is in no chain.
	Client, Chain string
	// Previous, unless it is 0, is the ID of a batch that must have been stored first.
	ID, Previous uint64

	Messages []*Message
	Acks     []*wire.Settle // for the Client's consumers
	// Refusal is the caller's own reason to refuse the batch. It passes through the
	// Engine so that a sender gets its answers in order.
	Refusal *wire.Failure

	// The steps of a transaction that spans partitions set the following.
	checkOnly  bool     // check the batch, but do not apply it
	pinned     []*entry // the messages that the transaction acknowledges here
	prechecked bool     // Prepare has checked the batch, so no limit applies any more
}

// ErrTakenBack refuses a transaction whose client no longer holds all the messages that it acknowledges.
var ErrTakenBack = wire.Fail(wire.Code_CODE_ROLLED_BACK,
	"a message of this transaction was taken back, as after a disconnection longer than queues.grace; "+
		"do the work when it comes again")

// Enqueue stores a batch. It calls done with nil once the batch is committed, or if it had been
// stored before. Otherwise it calls done with the reason for the refusal.
func (e *Engine) Enqueue(b *Batch, done func(*wire.Failure)) {
	e.calls.submit(b.Client, inFlow, func() {
		if e.settings.BulkYields {
			e.calls.noteSend()
		}
		failure := e.applyBatch(b)
		e.metrics.countRefusal(failure)
		e.afterCommit(func() { done(failure) })
		if c := e.clients[b.Client]; c != nil {
			e.flushAfterCommit(c)
			e.turn.sends++
		}
	})
}

// WriteRecord blocks while maxPendingRecords of its calls are waiting. If the store then makes no
// progress for recordStallTimeout, further records are dropped, because the caller must go on.
const (
	maxPendingRecords  = 100_000
	recordStallTimeout = time.Second
)

// WriteRecord writes a record of the caller's own, whose key starts with RecordPrefix. In the same
// commit it sends m to its topic, where no full subscription can refuse it. Either may be nil.
// It blocks only while very many records are waiting, and never for a store that has stalled.
func (e *Engine) WriteRecord(record *Write, m *Message) {
	if !e.pendingRecords.Acquire(1, func() bool { return true }) {
		e.metrics.dropped.WithLabelValues("stalled").Inc()
		return
	}
	e.calls.submit(noClient, beforeLater, func() {
		e.pendingRecords.Release(1)
		if record != nil {
			e.turn.writes = append(e.turn.writes, *record)
			e.turn.sync = true
		}
		if m != nil {
			e.enqueueBestEffort(m)
		}
	})
}

// enqueueBestEffort stores one of the gateway's own messages in each queue that has capacity for it.
// Such a message has no sender that could be refused.
func (e *Engine) enqueueBestEffort(m *Message) {
	switch {
	case !e.isLocal(m.To):
		e.forward(m.To, storepb.Errand_ERRAND_OFFER, m.encoded())
	case name.KindOf(m.To) == name.Topic:
		for _, p := range e.appendCopies(nil, m) {
			if e.checkCapacity([]placement{p}) == nil {
				e.insert(p)
			} else {
				e.countOverflow(p.queue)
			}
		}
		e.afterCommit(func() { e.publish(m) })
	default:
		e.metrics.countRefusal(e.applyBatch(&Batch{Messages: []*Message{m}}))
	}
}

// A placement is one message that is to be stored in one queue.
type placement struct {
	message *Message
	queue   *queue
	body    *sharedBody // nil unless it shares its envelope with other copies of a topic's message
}

// applyBatch adds a batch to the current turn, or returns why it is refused.
func (e *Engine) applyBatch(b *Batch) *wire.Failure {
	if b.Refusal != nil {
		return b.Refusal
	}
	var record *dedupRecord
	if b.Client != "" {
		record = e.dedupRecord(b.Client, b.Chain)
		duplicate, failure := record.check(b)
		if duplicate {
			e.metrics.resent.Inc()
		}
		if duplicate || failure != nil {
			return failure
		}
	}

	// First find out whether all of the batch can be done.
	acked, failure := e.ackedEntries(b)
	if failure != nil {
		return failure
	}
	if b.Chain == CommitChain || b.checkOnly {
		if failure := e.checkFanOut(b.Messages); failure != nil {
			return failure
		}
	}
	placements := make([]placement, 0, 4)
	toPublish := make([]*Message, 0, 4) // for the non-durable subscribers of their topics
	for _, m := range b.Messages {
		toTopic := name.KindOf(m.To) == name.Topic
		if toTopic {
			placements = e.appendCopies(placements, m)
		}
		if len(placements) > maxBatchBytes/minCopyBytes && !b.prechecked { // The list must not grow without bound.
			return checkBatchBytes(placements)
		}
		if toTopic && m.Decoded.Delay == 0 {
			toPublish = append(toPublish, m)
			continue
		}
		// A topic's delayed message waits in a queue that has the topic's name; see publishDue.
		q, failure := e.findOrCreateQueue(m.To, m.From)
		if failure != nil {
			return failure
		}
		placements = append(placements, placement{message: m, queue: q})
	}
	if !b.prechecked {
		failure = cmp.Or(checkBatchBytes(placements), e.checkCapacity(placements, acked...))
	}
	if failure != nil || b.checkOnly {
		return failure
	}

	// Then do it.
	for _, m := range acked {
		if !m.removed() { // The batch may name a tag twice.
			e.acknowledge(m)
		}
	}
	for _, p := range placements {
		e.insert(p)
	}
	for _, m := range toPublish {
		e.afterCommit(func() { e.publish(m) })
	}
	if record != nil {
		e.recordStored(record, b)
	}
	return nil
}

// ackedEntries returns the messages that a transaction acknowledges. It fails unless the client still holds them all.
func (e *Engine) ackedEntries(b *Batch) ([]*entry, *wire.Failure) {
	acked := b.pinned
	for _, ack := range b.Acks {
		c := e.findConsumer(b.Client, ack.Subscription)
		for _, tag := range ack.Tags {
			if c == nil || c.held[tag] == nil {
				return nil, ErrTakenBack
			}
			acked = append(acked, c.held[tag])
		}
	}
	return acked, nil
}

// appendCopies appends a placement for each durable subscription that wants a topic's message.
func (e *Engine) appendCopies(placements []placement, m *Message) []placement {
	first := len(placements)
	sender := name.Base(m.From)
	selectorBytes := 0
	for _, q := range e.topics[m.To] {
		selectorBytes += q.selectorSize()
		if q.binding.notFrom != sender && m.Matches(q.binding.selector) {
			placements = append(placements, placement{message: m, queue: q})
		}
	}
	e.turn.work += selectorBytes / selectorBytesPerUnit

	copies := placements[first:]
	body := e.newSharedBody(m, len(copies))
	for i := range copies {
		copies[i].body = body
	}
	return placements
}

// insert stores a placement whose limits have been checked, and applies its queue's overflow policy.
func (e *Engine) insert(p placement) {
	q := p.queue
	if q.lossy && !e.admitLossy(p) {
		e.countOverflow(q)
		return
	}
	m := p.message.newEntry(p.body)
	e.addEntry(q, m, p.message.encoded())
	e.metrics.enqueued.Inc()
	e.trim(q, m)
}
