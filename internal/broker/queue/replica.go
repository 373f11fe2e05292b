package queue

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// In a cluster, the topics of a pattern are spread over all partitions. The subscription's queue is in
// just one, its home, and every other partition has a replica of its binding:
//
//  1. The home commits the binding together with an outbox entry for each other partition.
//     Bind answers once all have applied theirs, so every later message finds the binding.
//  2. A partition that is sent a matching message commits an outbox entry for the home, in the
//     same commit as its own copies and the sender's deduplication record.
//  3. The home applies the entries, once and in order. The sender then gets its receipt.
//
// The home cannot refuse a copy, because the other subscriptions have theirs by then. Instead it tells
// the replicas when the queue is full, and they refuse further messages. Since a receipt waits for
// step 3, the queue goes past its limit by no more than its senders have in flight.

// A remoteCopy is a message for a queue in another partition.
type remoteCopy struct {
	message *Message
	replica *binding
}

// Bind is the first step of a subscription whose topics may be in other partitions; see HomeOf.
// It calls done once those store the subscription's messages. With checked, CheckMove has passed, and no limit applies any more.
func (e *Engine) Bind(client string, request *wire.Subscribe, filter *selector.Selector, checked bool, done func(*wire.Failure)) {
	e.calls.submit(client, inFlow, func() {
		q, failure := e.bind(name.Base(client), request, filter, checked)
		if failure == nil {
			e.awaitSubscriber(q)
		}
		if failure != nil || q.binding.replicated {
			e.afterCommit(func() { done(failure) })
			return
		}
		b := q.binding
		e.afterDelivery(func() {
			b.replicated = true
			done(nil)
		}, e.otherPartitionNumbers()...)
	})
}

// CheckMove says whether the limits have room for a durable subscription that is to move here from another partition,
// where its topics have the given weight. It must not be given up there before that is known.
func (e *Engine) CheckMove(client string, request *wire.Subscribe, filter *selector.Selector, weight int64, done func(*wire.Failure)) {
	e.calls.submit(client, inFlow, func() {
		wanted, failure := wantedBinding(name.Base(client), request, filter)
		if failure == nil {
			failure = e.checkBinding(wanted, name.Base(client), weight)
		}
		e.afterCommit(func() { done(failure) })
	})
}

// findBound returns the queue that Bind has prepared for a subscription. It changes nothing, because a
// consumer's subscription is repeated to each new owner, and must not undo what a later one has asked for.
func (e *Engine) findBound(owner string, request *wire.Subscribe, filter *selector.Selector) (*queue, *wire.Failure) {
	wanted, failure := wantedBinding(owner, request, filter)
	if failure != nil {
		return nil, failure
	}
	q := e.queues[wanted.name]
	if q == nil || q.binding == nil || q.policy.Topic == "" && !wanted.sameMessages(q.binding) {
		return nil, wire.Fail(wire.Code_CODE_BUSY, "%q has just been deleted, or given other topics; subscribe again", wanted.name)
	}
	return q, nil
}

func (e *Engine) otherPartitionNumbers() (others []int) {
	for partition := 0; e.outbox != nil && partition < e.outbox.Partitions; partition++ {
		if partition != e.outbox.Partition {
			others = append(others, partition)
		}
	}
	return others
}

// replicate tells the other partitions what a queue stores from now on, in place of its old binding.
func (e *Engine) replicate(q *queue, old *binding) {
	var wanted []int
	if b := q.binding; b != nil && b.spans() {
		wanted = e.replicaPartitions(b)
		update := &storepb.Letter{Queue: q.name, Replica: b.record()}
		for _, partition := range wanted {
			e.post(partition, update)
		}
	}
	for _, partition := range e.replicaPartitions(old) {
		if !slices.Contains(wanted, partition) {
			e.post(partition, &storepb.Letter{Queue: q.name})
		}
	}
}

// replicaPartitions returns the other partitions that need a replica of a binding that spans them. b may be nil.
func (e *Engine) replicaPartitions(b *binding) []int {
	if b == nil {
		return nil
	}
	return slices.DeleteFunc(e.otherPartitionNumbers(), func(partition int) bool {
		return !needsReplica(b.name, b.topics.Topics(), partition, e.outbox.Of)
	})
}

// needsReplica reports whether a partition must know the binding of another's queue. Sessions
// are many, and mostly name their topics outright, so only those topics' partitions know of them.
func needsReplica(dest string, topics []string, partition int, partitionOf func(string) int) bool {
	mayBeThere := func(text string) bool { return name.IsPattern(text) || partitionOf(text) == partition }
	return !name.IsSessionQueue(dest) || slices.ContainsFunc(topics, mayBeThere)
}

// storeReplica stores the binding of another partition's queue. A nil record deletes the replica.
func (e *Engine) storeReplica(dest string, record *storepb.QueueRecord) {
	if record == nil {
		e.deleteRecord([]byte(replicaPrefix + dest))
	} else {
		e.putRecord([]byte(replicaPrefix+dest), record)
	}
	e.failTurn(e.setReplica(dest, record))
}

func (e *Engine) loadReplica(key, value []byte) error {
	var record storepb.QueueRecord
	if proto.Unmarshal(value, &record) != nil || e.outbox == nil {
		return errDamaged
	}
	return e.setReplica(string(key), &record)
}

func (e *Engine) setReplica(dest string, record *storepb.QueueRecord) error {
	old := e.outbox.replicas[dest]
	delete(e.outbox.replicas, dest)
	e.replaceInTable(old, nil)
	if record == nil {
		return nil
	}
	b, err := restoreBinding(dest, record)
	if b != nil && err == nil {
		e.outbox.replicas[dest] = b
		e.replaceInTable(nil, b)
	}
	return err
}

// checkRemoteCopies refuses copies for a queue that is full, and those that the disk or the totals have no room for.
// A session gives way when the totals are short, so only the disk can refuse a copy for one.
func (e *Engine) checkRemoteCopies(copies []remoteCopy) *wire.Failure {
	var growth size
	needsSpace := false
	for _, c := range copies {
		if e.isLossyTopic(c.message.To) {
			continue
		}
		needsSpace = true
		if name.IsSessionQueue(c.replica.name) {
			continue
		}
		if c.replica.full {
			return wire.Fail(wire.Code_CODE_QUEUE_FULL,
				"%q is full; consume a tenth of its messages, or raise queues.max-messages or queues.max-bytes", c.replica.name)
		}
		growth = size{messages: growth.messages + 1, bytes: max(growth.bytes, int64(len(c.message.Content)))}
	}
	if !needsSpace {
		return nil
	}
	if failure := e.checkSpace(); failure != nil || growth.messages == 0 {
		return failure
	}
	return e.checkTotals(growth)
}

// forwardCopies posts each message once to each partition that has queues for it. One message's copies must be adjacent.
func (e *Engine) forwardCopies(copies []remoteCopy) {
	for len(copies) > 0 {
		m := copies[0].message
		queues := make(map[int][]string) // by home
		for len(copies) > 0 && copies[0].message == m {
			dest := popFront(&copies).replica.name
			home := e.outbox.Of(dest)
			queues[home] = append(queues[home], dest)
		}
		for home, names := range queues {
			forwarded := &storepb.Parcel{Envelope: m.encoded(), Errand: storepb.Errand_ERRAND_COPY, Queues: names}
			e.post(home, &storepb.Letter{Parcels: []*storepb.Parcel{forwarded}})
		}
	}
}

// insertCopies stores the copies that forwardCopies has posted.
func (e *Engine) insertCopies(m *Message, queues []string) {
	var placements []placement
	for _, dest := range queues {
		if q := e.queues[dest]; q != nil && e.stillTakes(q, m.To) {
			placements = append(placements, e.placeCopy(m, q))
		} else { // The subscription has ended while the message was on its way.
			e.metrics.dropped.WithLabelValues("purged").Inc()
		}
	}
	e.shareBody(m, placements)
	for _, p := range placements {
		e.insert(p)
	}
}

// updateFull tells a queue's replicas when it becomes full, and when a tenth of its room is free
// again. Without that margin, a queue at its limit would write to every partition for each message.
func (e *Engine) updateFull(q *queue) {
	b := q.binding
	if b == nil || e.outbox == nil || !b.spans() || q.sessions != nil {
		return
	}
	next := size{messages: 1, bytes: 1}
	if b.full {
		next = size{messages: max(q.policy.MaxMessages/10, 1), bytes: max(q.policy.MaxBytes/10, 1)}
	}
	full := !q.dropsOldest() && (q.size.plus(next).exceeds(q.policy.MaxMessages, q.policy.MaxBytes) || e.exceedsBacklogQuota(q, next))
	if full {
		e.outbox.fullQueues[q] = true
	} else {
		delete(e.outbox.fullQueues, q)
	}
	if full != b.full {
		b.full = full
		e.writeQueue(q)
		e.replicate(q, b)
	}
}

// A pendingAnswer is the answer to a batch that waits for other partitions, or for the answers before it in its chain.
type pendingAnswer struct {
	give  func()
	ready bool
}

// answerAfterCopies gives a batch's answer after the commit, and once the homes of the replicas that
// match its topics have stored their copies. A resend waits for those too, although it posts nothing.
// The answers of one chain keep their order.
func (e *Engine) answerAfterCopies(b *Batch, stored bool, give func()) {
	o := e.outbox
	if o == nil || len(o.replicas)+len(o.answers) == 0 {
		e.afterCommit(give)
		return
	}
	var homes []int
	for i := 0; stored && i < len(b.Messages); i++ {
		for _, matched := range e.topics.Match(b.Messages[i].To) {
			if matched.queue == nil {
				homes = append(homes, o.Of(matched.name))
			}
		}
	}
	id := chainID{issuer: b.Client, chain: b.Chain} // The answers keep their order across the client's series.
	if len(homes) == 0 && o.answers[id] == nil {
		e.afterCommit(give)
		return
	}
	answer := &pendingAnswer{give: give}
	o.answers[id] = append(o.answers[id], answer)
	e.afterDelivery(func() {
		answer.ready = true
		pending := o.answers[id]
		for len(pending) > 0 && pending[0].ready {
			popFront(&pending).give()
		}
		o.answers[id] = pending
		if len(pending) == 0 {
			delete(o.answers, id)
		}
	}, homes...)
}
