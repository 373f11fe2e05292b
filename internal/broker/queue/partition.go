package queue

import (
	"cmp"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A PartitionOptions makes an Engine one partition of a cluster. The Engine then has only that partition's
// queues, and changes those of other partitions through its outbox.
type PartitionOptions struct {
	Partition, Partitions int
	// Of returns a destination's partition. HomeOf says where a durable subscription is.
	Of func(dest string) int
	// Posted is called, like a callback, when the outbox has a new entry for the target partition.
	Posted func(target int)
	// MayShareBodies reports whether every gateway that may take the partition over can read
	// shared bodies. If it is nil, none are written.
	MayShareBodies func() bool
}

// OpenPartition is Open for one partition. All partitions of a gateway count in the same Metrics.
func OpenPartition(share PartitionOptions, settings Settings, store Store, publish func(*Message), metrics *Metrics) (*Engine, error) {
	o := &outbox{
		PartitionOptions: share, targets: make(map[int]*outboxTarget), received: make(map[int]uint64),
		replicas: make(map[string]*binding), fullQueues: make(map[*queue]bool), answers: make(map[chainID][]*pendingAnswer),
	}
	return open(o, settings, store, publish, metrics)
}

// isLocal reports whether dest belongs to this Engine, and not to another partition.
func (e *Engine) isLocal(dest string) bool {
	return e.outbox == nil || e.outbox.Of(dest) == e.outbox.Partition
}

// Totals are the amounts that the limits on all queues together apply to.
type Totals struct {
	Messages, Bytes, Queues int64
	Retained, RetainedBytes int64
	Sessions                int64
	// Names has the token names that use a notable part of a quota. It is never changed once it is passed on.
	Names map[string]Usage
}

// ExchangeTotals tells the Engine the totals of the other partitions, and calls done with its own.
func (e *Engine) ExchangeTotals(others Totals, done func(Totals)) {
	e.calls.submit(noClient, inFlow, func() {
		for tokenName := range e.otherPartitions.Names { // These names may have fallen below their quotas.
			if a := e.accounts[tokenName]; a != nil {
				e.recheck(&a.blocked)
			}
		}
		for q := range e.outbox.fullQueues { // And so may the owners of these.
			e.markDirty(q)
		}
		clear(e.outbox.fullQueues)
		e.otherPartitions = others
		e.afterCommit(func() {
			done(Totals{
				Messages:      e.total.messages,
				Bytes:         e.total.bytes,
				Queues:        int64(e.countedQueues),
				Retained:      e.retained.total.messages,
				RetainedBytes: e.retained.total.bytes,
				Sessions:      e.sessions.count,
				Names:         e.heavyUsers(e.outbox.Partitions),
			})
		})
	})
}

// MoveSubscription moves a durable subscription whose topic has changed to the target partition, which has the
// new topic. Each call moves one turn's worth of messages, and the last deletes the subscription here.
func (e *Engine) MoveSubscription(query Query, target int) {
	e.runQuery(query, func(page *wire.QueuePage) *wire.Failure {
		q := e.findQueue(query.Queue)
		switch {
		case q == nil:
			return nil
		case q.binding != nil && q.policy.Topic != "":
			return q.errDeclaredOtherwise()
		case q.binding != nil && q.inUse():
			return q.errUsedOtherwise()
		}
		e.changeBinding(q, nil)
		var moved []*storepb.Parcel
		for work := 0; q.size.messages > 0 && work < e.queueBudget(); {
			m := e.firstInAnyState(q.start())
			if m.member != nil { // A group's messages must arrive in their own order, which is not that of their priorities.
				m = m.member.group.first
			}
			moved = append(moved, &storepb.Parcel{Envelope: e.readMessage(m).encoded(), Errand: storepb.Errand_ERRAND_MOVE, Queue: q.name})
			work += m.cost()
			e.removeEntry(m)
		}
		e.post(target, &storepb.Letter{Parcels: moved})
		if q.size.messages > 0 {
			page.Cursor = repeatCursor()
		} else {
			e.destroyQueue(q)
		}
		return nil
	}, target)
}

// applyForwarded stores one message of another partition's outbox entry.
func (e *Engine) applyForwarded(forwarded *storepb.Parcel) {
	m := e.decode(forwarded.Envelope)
	if e.turn.err != nil {
		return
	}
	deadLetters := cmp.Or(forwarded.Queue, name.DeadLetters)
	switch forwarded.Errand {
	case storepb.Errand_ERRAND_COMMIT:
		kind := name.KindOf(m.To)
		needsQueue := kind == name.Queue || kind == name.Topic && m.Decoded.Delay != 0
		if needsQueue && !name.IsTemporary(m.To) {
			e.ensureQueue(m.To, m.From) // The transaction is committed, so MaxQueues and the quota no longer apply.
		}
		failure := e.applyBatch(&Batch{Messages: []*Message{m}, prechecked: true})
		if failure != nil { // Its queue has been deleted since the transaction was prepared.
			e.metrics.dropped.WithLabelValues("purged").Inc()
		}
	case storepb.Errand_ERRAND_OFFER:
		e.enqueueBestEffort(m)
	case storepb.Errand_ERRAND_COPY:
		e.insertCopies(m, forwarded.Queues)
	case storepb.Errand_ERRAND_REMOVE:
		e.removeCopies(m)
	case storepb.Errand_ERRAND_BURY:
		e.addDeadLetter(deadLetters, m)
	case storepb.Errand_ERRAND_REPLAY:
		moved, _ := e.returnToOrigin(m, deadLetters)
		if !moved {
			e.addDeadLetter(deadLetters, m)
		}
	case storepb.Errand_ERRAND_MOVE:
		moved := m.newEntry(nil)
		moved.deliveryState = newDeliveryState(deliveryState{expires: moved.expires, due: moved.due, deliveries: m.Deliveries})
		m.Deliveries = 0 // The count belongs in the entry, not in the stored envelope.
		q := e.ensureQueue(forwarded.Queue, "")
		e.addEntry(q, moved, m.encoded(), m.groupIn(q))
	}
}
