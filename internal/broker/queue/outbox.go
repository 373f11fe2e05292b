package queue

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/storepb"
)

// An outbox holds what one partition has to do to the others, as in the transactional outbox pattern.
// Each outbox entry is a storepb.Letter with a rising number. It travels in four steps:
//
//  1. post commits the entry together with its cause, and calls PartitionOptions.Posted.
//  2. The cluster reads the entry with ReadOutbox, and sends it to the target partition.
//  3. The target's ApplyOutbox commits the entry's effect together with its number.
//  4. The cluster calls ConfirmOutbox, which deletes the entry.
//
// So each entry takes effect once and in order, however often either partition changes its owner.
type outbox struct {
	PartitionOptions
	targets  map[int]*outboxTarget // by partition
	received map[int]uint64        // the number of the last entry applied, by source partition

	// These are for the subscriptions that span partitions; see replica.go.
	replicas   map[string]*binding // by the name of their queues
	fullQueues map[*queue]bool     // this partition's, whose replicas refuse messages
	answers    map[chainID][]*pendingAnswer
}

// An outboxTarget is what memory holds about the outbox entries for one partition.
type outboxTarget struct {
	lastPosted, lastDelivered uint64
	wills                     map[string]uint64 // the number of the undelivered entry that holds a will, by its sender
	waiters                   []deliveryWaiter  // in the order of their numbers
}

// A deliveryWaiter is called once the outbox entry with its number has been delivered.
type deliveryWaiter struct {
	number uint64
	done   func()
}

const (
	// partitionDigits is the length of a partition's number in a key.
	partitionDigits = 3
	// outboxEntryOverhead is about what an entry takes on its way beside its own bytes.
	outboxEntryOverhead = 64
)

func partitionKey(prefix string, partition int) string {
	return fmt.Sprintf("%s%0*d", prefix, partitionDigits, partition)
}

func (o *outbox) target(partition int) *outboxTarget {
	if o.targets[partition] == nil {
		o.targets[partition] = new(outboxTarget)
	}
	return o.targets[partition]
}

// loadOutboxEntry is called with the stored entries in order, and remembers the last number for each target.
func (e *Engine) loadOutboxEntry(key, value []byte) error {
	var target int
	_, err := fmt.Sscanf(string(key), "%3d", &target)
	if err != nil || len(key) != partitionDigits+numberSize || e.outbox == nil {
		return errDamaged
	}
	t := e.outbox.target(target)
	t.lastPosted = binary.BigEndian.Uint64(key[partitionDigits:])
	var outboxEntry storepb.Letter
	if err := proto.Unmarshal(value, &outboxEntry); err != nil {
		return err
	}
	for _, parcel := range outboxEntry.Parcels {
		if parcel.Errand == storepb.Errand_ERRAND_OFFER { // It may be a will.
			t.noteWill(e.decode(parcel.Envelope).From)
		}
	}
	return nil
}

// noteWill records that the entry which was posted last holds a sender's will.
func (t *outboxTarget) noteWill(sender string) {
	if t.wills == nil {
		t.wills = make(map[string]uint64)
	}
	t.wills[sender] = t.lastPosted
}

// post adds an outbox entry for the target partition to the turn's commit.
func (e *Engine) post(target int, outboxEntry *storepb.Letter) {
	t := e.outbox.target(target)
	t.lastPosted = e.nextNumber()
	e.putRecord(numberKey(partitionKey(outboxPrefix, target), t.lastPosted), outboxEntry)
	e.turn.sync = true
	e.turn.work += len(outboxEntry.Parcels)
	e.afterCommit(func() { e.outbox.Posted(target) })
}

// forward posts one message to the partition of dest.
func (e *Engine) forward(dest string, forwarded *storepb.Parcel) {
	e.post(e.outbox.Of(dest), &storepb.Letter{Parcels: []*storepb.Parcel{forwarded}})
}

// afterDelivery runs a callback once the turn is committed and the targets have applied all that was posted to them so far.
func (e *Engine) afterDelivery(callback func(), targets ...int) {
	remaining := 1 // for the commit
	done := func() {
		remaining--
		if remaining == 0 {
			callback()
		}
	}
	for _, target := range targets {
		t := e.outbox.target(target)
		if t.lastDelivered < t.lastPosted {
			t.waiters = append(t.waiters, deliveryWaiter{number: t.lastPosted, done: done})
			remaining++
		}
	}
	e.afterCommit(done)
}

// FlushOutbox calls done once all that is in the outbox has taken effect.
func (e *Engine) FlushOutbox(done func()) {
	e.calls.submit(noClient, barrier, func() { e.afterDelivery(done, slices.Collect(maps.Keys(e.outbox.targets))...) })
}

// ReadOutbox reads outbox entries for the target partition from an Engine's store. It returns those
// whose numbers follow after, up to about limit bytes.
func ReadOutbox(store Store, target int, after uint64, limit int) (numbers []uint64, entries [][]byte, err error) {
	prefix := partitionKey(outboxPrefix, target)
	err = store.Scan([]byte(prefix), numberKey(prefix, after+1), func(key, value []byte) bool {
		numbers = append(numbers, binary.BigEndian.Uint64(key[len(prefix):]))
		entries = append(entries, slices.Clone(value))
		limit -= len(value) + outboxEntryOverhead
		return limit > 0
	})
	return numbers, entries, err
}

// ApplyOutbox applies those of the source partition's outbox entries that it has not applied before.
func (e *Engine) ApplyOutbox(source int, numbers []uint64, entries [][]byte, done func()) {
	e.calls.submit(noClient, barrier, func() {
		key := []byte(partitionKey(receivedPrefix, source))
		last, known := e.outbox.received[source]
		if !known {
			var stored storepb.Mark
			e.getRecord(key, &stored)
			last = stored.Id
		}
		for i, number := range numbers {
			if number > last {
				last = number
				e.applyOutboxEntry(source, entries[i])
			}
		}
		e.outbox.received[source] = last
		e.putRecord(key, &storepb.Mark{Id: last, Time: e.now})
		e.turn.sync = true
		e.afterCommit(done)
	})
}

func (e *Engine) applyOutboxEntry(source int, encoded []byte) {
	var outboxEntry storepb.Letter
	e.failTurn(proto.Unmarshal(encoded, &outboxEntry))
	switch outboxEntry.Verdict {
	case storepb.Verdict_VERDICT_UNSPECIFIED:
	case storepb.Verdict_VERDICT_WANTED:
		e.answerVerdictRequest(outboxEntry.Client, outboxEntry.Id, source)
	default:
		e.applyVerdict(outboxEntry.Client, outboxEntry.Id, outboxEntry.Verdict)
	}
	if outboxEntry.Queue != "" {
		e.storeReplica(outboxEntry.Queue, outboxEntry.Replica)
	}
	for _, forwarded := range outboxEntry.Parcels {
		e.applyForwarded(forwarded)
	}
}

// ConfirmOutbox deletes the outbox entries that the target partition has applied.
func (e *Engine) ConfirmOutbox(target int, numbers []uint64) {
	e.calls.submit(noClient, inFlow, func() {
		t := e.outbox.target(target)
		prefix := partitionKey(outboxPrefix, target)
		for _, number := range numbers {
			e.deleteRecord(numberKey(prefix, number))
			t.lastDelivered = number
		}
		maps.DeleteFunc(t.wills, func(_ string, number uint64) bool { return number <= t.lastDelivered })
		for len(t.waiters) > 0 && t.waiters[0].number <= t.lastDelivered {
			e.afterCommit(popFront(&t.waiters).done)
		}
	})
}
