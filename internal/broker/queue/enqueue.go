package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A Batch is one Send or one transaction. It takes effect as a whole or not at all.
type Batch struct {
	// Client and Chain name a chain: a sequence of batches with rising IDs, in which a resent
	// batch is recognised. Chain is a Send's destination, or CommitChain for a transaction.
	// A batch without a Client is in no chain.
	Client, Chain string
	// Series, unless it is 0, makes the chain a separate one. It is for a client that has several
	// counters for its IDs, such as one for each connection or for each producer.
	Series uint64
	// Previous, unless it is 0, is the ID of a batch that must have been stored first.
	ID, Previous uint64
	// Brief says that the client never resends the batch, so only a gateway's repetition need be recognised.
	Brief bool
	// PacketID, unless it is 0, is added to the ids that the client's session has received, in the same commit. It is only for a transaction.
	PacketID uint16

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
		e.answerAfterCopies(b, failure == nil, func() { done(failure) })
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

// AfterRecords calls done once the earlier calls of WriteRecord have been committed.
func (e *Engine) AfterRecords(done func()) {
	e.calls.submit(noClient, beforeLater, func() { e.afterCommit(done) })
}

// enqueueBestEffort stores a will, or one of the gateway's own messages, in each queue that has capacity for it.
// Such a message has no sender that could be refused.
func (e *Engine) enqueueBestEffort(m *Message) {
	switch {
	case !e.isLocal(m.To):
		e.forward(m.To, &storepb.Parcel{Envelope: m.encoded(), Errand: storepb.Errand_ERRAND_OFFER})
	case name.KindOf(m.To) == name.Topic:
		e.publishBestEffort(e.withVersion(m))
	default:
		e.metrics.countRefusal(e.applyBatch(&Batch{Messages: []*Message{m}}))
	}
}

func (e *Engine) publishBestEffort(m *Message) {
	placements, remote := e.appendCopies(nil, nil, m)
	for _, p := range placements {
		p.optional = true
		e.insert(p)
	}
	e.forwardCopies(slices.DeleteFunc(remote, func(c remoteCopy) bool {
		refused := e.checkRemoteCopies([]remoteCopy{c}) != nil
		if refused {
			e.metrics.dropped.WithLabelValues("overflow").Inc()
		}
		return refused
	}))
	if m.Decoded.Retain {
		failure := e.checkRetained([]*Message{m})
		e.metrics.countRefusal(failure)
		if failure == nil {
			e.retain(m)
		} else {
			e.clearRetained(m.To, m.Version) // No value is better than one that is known to be stale.
		}
	}
	e.afterCommit(func() { e.publish(m) })
}

// A placement is one message that is to be stored in one queue.
type placement struct {
	message  *Message
	queue    *queue
	body     *sharedBody // nil unless it shares its envelope with other copies of a topic's message
	optional bool        // If the queue has no room, it misses the message, and the sender is not refused.
}

// applyBatch adds a batch to the current turn, or returns why it is refused.
func (e *Engine) applyBatch(b *Batch) *wire.Failure {
	if b.Refusal != nil {
		return b.Refusal
	}
	var record *dedupRecord
	if b.Client != "" {
		record = e.dedupRecordFor(b)
		duplicate, failure := e.checkResend(record, b)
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
	var remote []remoteCopy
	for _, m := range b.Messages {
		toTopic := name.KindOf(m.To) == name.Topic
		if toTopic {
			m = e.withVersion(m)
			placements, remote = e.appendCopies(placements, remote, m)
		}
		if len(placements) > maxBatchBytes/minCopyBytes && !b.prechecked { // The list must not grow without bound.
			if failure := checkBatchBytes(placements); failure != nil {
				return failure
			}
		}
		if toTopic && m.Decoded.Delay == 0 {
			toPublish = append(toPublish, m)
			continue
		}
		// A topic's delayed message waits in a queue that has the topic's name; see publishDue.
		q, failure := e.findQueueToStoreIn(m)
		if failure != nil {
			return failure
		}
		placements = append(placements, placement{message: m, queue: q})
	}
	if !b.prechecked {
		failure = cmp.Or(checkBatchBytes(placements), e.checkCapacity(placements, acked...), e.checkRemoteCopies(remote), e.checkRetained(toPublish))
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
	e.forwardCopies(remote)
	for _, m := range toPublish {
		if m.Decoded.Retain {
			e.retain(m)
		}
		e.afterCommit(func() { e.publish(m) })
	}
	if record != nil {
		e.recordStored(record, b)
		e.receivePacketID(b)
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

// appendCopies appends a copy of a topic's message for each queue that has subscribed to it, here and in other partitions.
func (e *Engine) appendCopies(placements []placement, remote []remoteCopy, m *Message) ([]placement, []remoteCopy) {
	if m.AtMostOnce() {
		return placements, remote
	}
	first := len(placements)
	sender := name.Base(m.From)
	selectorBytes := 0
	for _, b := range e.topics.Match(m.To) {
		selectorBytes += b.selectorSize()
		switch {
		case b.notFrom == sender || b.notFrom == m.From || !m.Matches(b.selector):
		case b.queue == nil:
			remote = append(remote, remoteCopy{message: m, replica: b})
			e.turn.work++
		default:
			placements = append(placements, e.placeCopy(m, b.queue))
		}
	}
	e.turn.work += selectorBytes / selectorBytesPerUnit
	e.shareBody(m, placements[first:])
	return placements, remote
}

// placeCopy returns the placement of a topic's message in a subscription. One that takes many topics
// may refuse the publishers of some, and still must not stop a topic whose subscriptions are lossy.
// A session never refuses a publisher.
func (e *Engine) placeCopy(m *Message, q *queue) placement {
	takesMany := q.binding != nil && !q.binding.topics.IsSingle()
	return placement{message: m, queue: q, optional: q.sessions != nil || takesMany && !q.declared && e.isLossyTopic(m.To)}
}

// insert stores a placement, and applies its queue's overflow policy. Unless it is optional, its limits have been checked.
func (e *Engine) insert(p placement) {
	q := p.queue
	if q.sessions != nil {
		e.insertForSession(p)
		return
	}
	if q.destroyed { // q was the mailbox of a session that an earlier message of this batch has ended.
		e.metrics.dropped.WithLabelValues("purged").Inc()
		return
	}
	hasRoom := !p.optional || e.checkCapacity([]placement{{message: p.message, queue: q, body: p.body}}) == nil
	tooLarge := q.dropsOldest() && int64(len(p.message.Content)) > q.policy.MaxBytes // Another partition cannot know that.
	if !hasRoom || tooLarge || q.lossy && !e.admitLossy(p) {
		e.countOverflow(q)
		return
	}
	m := p.message.newEntry(p.body)
	e.addEntry(q, m, p.message.encoded(), p.message.groupIn(q))
	e.metrics.enqueued.Inc()
	e.trim(q, m)
}
