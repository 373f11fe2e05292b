package queue

import (
	"slices"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A queue is a mailbox, a named or temporary queue, or a durable subscription. A queue
// that has a topic's name holds the delayed messages of that topic.
//
// Its entries are not in the struct, but in the Engine's trees, which all queues share.
type queue struct {
	name     string
	number   uint64 // orders queues in the Engine's trees
	policy   *Declared
	binding  *binding      // nil unless it stores the messages of topics
	account  *account      // whose quota it counts against, or nil
	sessions *sessionQueue // nil unless it belongs to a session, or is shared by sessions

	size         size
	chargedBytes int64  // its bytes, counting only its own part of each shared body
	ready        int    // messages that can be delivered now
	held         int    // messages that are leased to its consumers
	delayed      int    // messages that wait for their sender's delay, or for redelivery
	missed       uint64 // messages that it dropped when full, which no delivery has reported yet
	lastPage     *page

	consumers  []*consumer       // including those in their grace period
	unfiltered consumerSet       // the consumers without a selector
	filters    *filters          // the selectors of the other consumers, or nil
	active     ring[consumerSet] // the sets that it may have a message for

	groups     map[uint64]*group // by the hash of their keys; nil while there are none
	assignees  ring[consumer]    // the consumers that have credit, and may have groups assigned to them
	abandoned  []*ring[group]    // the groups that were assigned to consumers which have stopped
	exclusives []*consumer       // in the order in which they subscribed
	standbys   ring[consumer]    // the consumers that wait because of an exclusive one

	unusedSince, deleteAt int64 // see unused.go

	dirty      bool // it is in Engine.dirty
	unfinished bool // it is in Engine.unfinished
	declared   bool // the settings declare it by its own name
	lossy      bool // When it is full, it drops messages and does not refuse their senders; see overflow.go.
	destroyed  bool // it is no longer in Engine.queues
	halfFull   bool // it counts in the gauge of half-full queues
}

// maxTemporaryQueues keeps one client from using up MaxQueues.
const maxTemporaryQueues = 256

// A size is a number of messages and the bytes of their content.
type size struct{ messages, bytes int64 }

func (s *size) add(messages int64, bytesEach uint32) {
	s.messages += messages
	s.bytes += messages * int64(bytesEach)
}

func (s size) plus(other size) size {
	return size{messages: s.messages + other.messages, bytes: s.bytes + other.bytes}
}

func (s size) exceeds(messages, bytes int64) bool { return s.messages > messages || s.bytes > bytes }

// isMailbox reports whether dest is the mailbox of a permanent name. A mailbox stays out of memory while it is idle.
func isMailbox(dest string) bool { return name.KindOf(dest) == name.Agent && !name.IsTemporary(dest) }

// isCounted reports whether a queue counts against MaxQueues.
func isCounted(dest string) bool {
	return name.KindOf(dest) != name.Agent && dest != name.DeadLetters && !name.IsSessionQueue(dest)
}

// findQueue returns a queue, or nil if it does not exist. It loads an idle mailbox from the store.
func (e *Engine) findQueue(dest string) *queue {
	q := e.queues[dest]
	if q != nil || !isMailbox(dest) || e.turn.destroyed[dest] {
		return q
	}
	var record storepb.QueueRecord
	if e.getRecord([]byte(queuePrefix+dest), &record) {
		return e.registerQueue(dest, &record)
	}
	return nil
}

// findQueueToStoreIn is findOrCreateQueue for the destination of a message.
func (e *Engine) findQueueToStoreIn(m *Message) (*queue, *wire.Failure) {
	if q := e.queues[m.To]; q != nil {
		return q, nil
	}
	switch owner := e.clients[name.Owner(m.To)]; {
	case owner == nil:
	case owner.session != nil && m.To != owner.name: // Any client may send to a temporary queue, and this one would last for weeks.
		return nil, errNoTemporaryQueue(m.To)
	case owner.declares && name.KindOf(m.To) == name.Queue:
		return nil, errNoTemporaryQueue(m.To)
	}
	return e.findOrCreateQueue(m.To, m.From)
}

// errNoTemporaryQueue is the same whether or not the queue's owner is there. Any
// client may send to a temporary queue, and an MQTT client's name is easy to guess.
func errNoTemporaryQueue(dest string) *wire.Failure {
	return wire.Fail(wire.Code_CODE_NOBODY,
		"the temporary queue %q has been deleted, or the client that it belonged to has gone; drop the reply, or let callers name a lasting queue", dest)
}

// findOrCreateQueue returns the queue that a client sends or subscribes to. It creates the queue
// if that kind is created on first use, and if the limits and the client's quota allow it.
func (e *Engine) findOrCreateQueue(dest, client string) (*queue, *wire.Failure) {
	if q := e.findQueue(dest); q != nil {
		return q, nil
	}
	switch {
	case name.IsTemporary(dest):
		owner := e.clients[name.Owner(dest)]
		if owner == nil && dest == name.Owner(dest) {
			return nil, wire.Fail(wire.Code_CODE_NOBODY,
				"the instance %q has gone, and has no stored session; check its name in `mooring who %s`, or send to a lasting name", dest, name.Base(dest))
		}
		if owner == nil {
			return nil, errNoTemporaryQueue(dest)
		}
		if len(owner.temporary) >= maxTemporaryQueues {
			return nil, wire.Fail(wire.Code_CODE_QUEUE_FULL,
				"an Agent has at most %d temporary queues; use one for many replies, or delete some", maxTemporaryQueues)
		}
	case isMailbox(dest) && e.getRecord([]byte(RegistryPrefix+dest), new(emptypb.Empty)):
		return e.ensureQueue(dest, client), nil // A registered name can be sent mail before it has ever connected.
	case isMailbox(dest):
		return nil, wire.Fail(wire.Code_CODE_NOBODY,
			"%q has no mailbox: it has never connected to a gateway, or has been forgotten or deleted; "+
				"check the name, which is case-sensitive, or register it with `mooring fleet set`, or send to queue:NAME", dest)
	}
	if failure := e.checkNewQueue(dest, client); failure != nil {
		return nil, failure
	}
	return e.ensureQueue(dest, client), nil
}

// checkNewQueue refuses to create dest past the limit on queues, or past the client's quota.
func (e *Engine) checkNewQueue(dest, client string) *wire.Failure {
	if !isCounted(dest) {
		return nil
	}
	if e.countedQueues+int(e.otherPartitions.Queues) >= e.settings.MaxQueues {
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"%d queues exist, which is the limit; delete some or raise queues.max-queues", e.settings.MaxQueues)
	}
	return e.checkQueueQuota(dest, quotaOwner(dest, name.Base(client)))
}

// ensureQueue returns a queue, and creates it if necessary without checking any limit.
// The client is the one that asked for it, or "".
func (e *Engine) ensureQueue(dest, client string) *queue {
	q := e.findQueue(dest)
	if q == nil {
		q = e.registerQueue(dest, &storepb.QueueRecord{Creator: name.Base(client)})
		e.syncQueue(q)
	}
	return q
}

// registerQueue puts a new or loaded queue into memory.
func (e *Engine) registerQueue(dest string, record *storepb.QueueRecord) *queue {
	q := &queue{name: dest, number: e.nextNumber(), missed: record.Missed}
	q.unfiltered.init(nil)
	if name.IsSessionQueue(dest) {
		q.sessions = &sessionQueue{backlog: &e.sessions.unowned}
	}
	e.applyPolicy(q)
	if tokenName := quotaOwner(dest, record.Creator); tokenName != "" {
		q.account = e.ensureAccount(tokenName)
	}
	e.countQueue(q, +1)
	e.queues[dest] = q
	if name.IsTemporary(dest) && q.sessions == nil {
		owner := e.ensureClient(name.Owner(dest))
		owner.temporary = append(owner.temporary, q)
	}
	e.markDirty(q)
	return q
}

// syncQueue is writeQueue for a change that must survive a loss of power.
func (e *Engine) syncQueue(q *queue) {
	e.writeQueue(q)
	e.turn.sync = true
}

// writeQueue adds a queue's record to the turn's commit.
func (e *Engine) writeQueue(q *queue) {
	record := q.binding.record()
	record.Missed = q.missed
	record.UnusedSince = q.unusedSince
	if q.account != nil && quotaOwner(q.name, "") == "" { // The queue's name does not tell its owner.
		record.Creator = q.account.name
	}
	e.putRecord([]byte(queuePrefix+q.name), record)
}

// purge drops up to limit messages of a queue, and returns how many it dropped. The reason is as for discard.
func (e *Engine) purge(q *queue, limit int64, reason string) int64 {
	n := min(limit, q.size.messages)
	e.turn.work += int(n)
	for range n {
		e.discard(e.firstInAnyState(q.start()), reason)
	}
	return n
}

// destroyQueue deletes a queue with its messages and its consumers.
func (e *Engine) destroyQueue(q *queue) {
	if e.queues[q.name] != q {
		return
	}
	e.purge(q, q.size.messages, "purged")
	for len(q.consumers) > 0 {
		e.removeConsumer(q.consumers[0])
	}
	e.changeBinding(q, nil)
	if owner := e.clients[name.Owner(q.name)]; owner != nil {
		owner.temporary = without(owner.temporary, q)
	}
	delete(e.queues, q.name)
	q.destroyed = true
	e.countQueue(q, -1)
	delete(e.turn.missedChanged, q)
	e.deleteRecord([]byte(queuePrefix + q.name))
	e.turn.sync = true
	e.turn.destroyed[q.name] = true
}

// without removes the first occurrence of item from list, in place.
func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
