package queue

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/pkg/wire"
)

// Within one Engine a transaction is a Batch for Enqueue. In a cluster a transaction may span
// partitions, and then takes a two-phase commit that the client's own partition coordinates:
//
//  1. Prepare runs in each partition where the transaction sends or acknowledges. It checks the
//     sends, and pins the acknowledged messages: their leases pass to a pseudo-client, the
//     prepared transaction, so that no other consumer can get them while the outcome is open.
//  2. Decide runs in the client's partition. It commits the client's deduplication record
//     together with outbox entries that carry the verdict and the sends.
//  3. Each partition receives its outbox entry, stores the sends and settles the pinned messages.
//
// If the gateway dies before Decide, the prepared transaction's grace period ends, and it asks
// the coordinator for a verdict.

// These chains cannot be a destination's name.
const (
	// CommitChain is the Chain of a client's transactions.
	CommitChain = "*"
	// abortedChain records the highest ID of a transaction that must never be committed.
	abortedChain = "**"
)

// preparedTxPrefix starts no client's name.
const preparedTxPrefix = "\x00"

// preparedTxName returns the name of the pseudo-client that holds a transaction's pinned messages.
// No client can have this name, or the same token name.
func preparedTxName(issuer string, id uint64) string {
	return preparedTxPrefix + strconv.FormatUint(id, 10) + " " + issuer
}

func isPreparedTx(client string) bool { return strings.HasPrefix(client, preparedTxPrefix) }

// parsePreparedTx is the inverse of preparedTxName. The number is the transaction's ID in decimal.
func parsePreparedTx(txName string) (issuer, number string) {
	number, issuer, _ = strings.Cut(strings.TrimPrefix(txName, preparedTxPrefix), " ")
	return issuer, number
}

// clientOfPreparedTx returns the client whose transaction a pseudo-client stands for.
func clientOfPreparedTx(txName string) string {
	issuer, _ := parsePreparedTx(txName)
	return clientOf(issuer)
}

// Prepare checks whether a transaction's messages for this partition can be stored. It pins the
// acknowledged messages that the client holds here, and tells done how many those are.
func (e *Engine) Prepare(b *Batch, done func(pinned int, failure *wire.Failure)) {
	e.calls.submit(b.Client, inFlow, func() {
		pinned := e.pin(b)
		failure := e.applyBatch(&Batch{Messages: b.Messages, checkOnly: true, pinned: pinned})
		e.afterCommit(func() { done(len(pinned), failure) })
	})
}

// pin returns the transaction's pinned messages, including those that an earlier try of Prepare pinned.
func (e *Engine) pin(b *Batch) (pinned []*entry) {
	txName := preparedTxName(b.issuer(), b.ID)
	for _, ack := range b.Acks {
		original := e.findConsumer(b.Client, ack.Subscription)
		for _, tag := range ack.Tags {
			if original != nil && original.held[tag] != nil {
				holder := e.ensureClient(txName).ensureConsumer(ack.Subscription, original.queue)
				e.transferLease(original.held[tag], holder)
			}
			holder := e.findConsumer(txName, ack.Subscription)
			if holder != nil && holder.held[tag] != nil {
				pinned = append(pinned, holder.held[tag])
			}
		}
	}
	if tx := e.clients[txName]; tx != nil {
		e.disconnect(tx) // This starts the grace period.
	}
	return pinned
}

// disowned is a bit that no real consumer's id has. applyVerdict finds no consumer to return a message to under such an id.
const disowned = 1 << 63

// disownPinned makes sure that a pinned message which its consumer has settled is never returned to that consumer.
//
// One gateway can refuse a resent commit while another is still at work on the first try. The client then rejects
// the commit's messages, and forgets them. If the late verdict returned them, they would stay leased for ever.
func (e *Engine) disownPinned(client string, request *wire.Settle) {
	for _, tx := range e.preparedTxs[client] {
		holder := tx.findConsumer(request.Subscription)
		for _, tag := range request.Tags {
			if holder != nil && holder.held[tag] != nil {
				e.transferLease(holder.held[tag], tx.ensureConsumer(holder.id|disowned, holder.queue))
			}
		}
	}
}

// transferLease gives a leased message to another consumer, under the same tag.
func (e *Engine) transferLease(m *entry, to *consumer) {
	e.detach(m)
	m.lease.holder = to
	e.markChanged(m)
	e.attach(m)
	if m.member != nil {
		e.unassign(m.member.group) // Its next message follows the lease.
	}
}

// applyVerdict ends a prepared transaction. Its pinned messages are acknowledged, or returned to the
// consumer that had them, or else requeued when the pseudo-client is removed.
func (e *Engine) applyVerdict(issuer string, id uint64, verdict storepb.Verdict) {
	tx := e.clients[preparedTxName(issuer, id)]
	if tx == nil {
		return
	}
	for _, holder := range tx.consumers {
		original := e.findConsumer(clientOf(issuer), holder.id)
		for _, tag := range slices.Sorted(maps.Keys(holder.held)) {
			m := holder.held[tag]
			canReturn := original != nil && original.queue == m.queue
			// If a message before it in its group has been taken from that consumer meanwhile, it must follow.
			inOrder := m.member == nil || m.member.earlier == nil || m.member.earlier.lease.holder == original
			if verdict == storepb.Verdict_VERDICT_ACKNOWLEDGE {
				e.acknowledge(m)
			} else if verdict == storepb.Verdict_VERDICT_RELEASE && canReturn && inOrder {
				e.transferLease(m, original)
			}
		}
	}
	e.removeClient(tx)
}

// Decide commits a transaction that every partition has prepared, or aborts it if b.Refusal
// is set. It calls done once the outcome has taken effect everywhere. pinnedIn lists the
// partitions that may hold pinned messages.
func (e *Engine) Decide(b *Batch, pinnedIn []int, done func(*wire.Failure)) {
	e.calls.submit(b.Client, inFlow, func() {
		committedNow, failure := e.decide(b)
		// After a resend, this release follows the true verdict and finds nothing left to release.
		verdict := storepb.Verdict_VERDICT_RELEASE
		if committedNow {
			verdict = storepb.Verdict_VERDICT_ACKNOWLEDGE
		}
		entries := make(map[int]*storepb.Letter) // by target
		for _, target := range pinnedIn {
			entries[target] = &storepb.Letter{Client: b.issuer(), Id: b.ID, Verdict: verdict}
		}
		// A resend posts no messages, but its answer still waits until the first try's have arrived.
		targets := slices.Clone(pinnedIn)
		for _, m := range b.Messages {
			target := e.outbox.Of(m.To)
			targets = append(targets, target)
			if !committedNow {
				continue
			}
			if entries[target] == nil {
				entries[target] = new(storepb.Letter)
			}
			send := &storepb.Parcel{Envelope: m.encoded(), Errand: storepb.Errand_ERRAND_COMMIT}
			entries[target].Parcels = append(entries[target].Parcels, send)
		}
		for target, outboxEntry := range entries {
			e.post(target, outboxEntry)
		}
		slices.Sort(targets)
		e.afterDelivery(func() { done(failure) }, slices.Compact(targets)...)
	})
}

// decide records a transaction's outcome. It returns false and no failure if the transaction was committed before.
func (e *Engine) decide(b *Batch) (committedNow bool, failure *wire.Failure) {
	record := e.dedupRecord(b.issuer(), CommitChain)
	duplicate, failure := e.checkResend(record, b)
	switch {
	case duplicate:
		e.metrics.resent.Inc()
		return false, nil
	case failure != nil:
	case b.Refusal != nil:
		failure = b.Refusal
	case b.ID <= e.dedupRecord(b.issuer(), abortedChain).last:
		failure = ErrTakenBack
	default:
		e.recordStored(record, b)
		e.receivePacketID(b)
		e.turn.sync = true
		return true, nil
	}
	// Another gateway may be at work on a resend of the transaction. A Brief one is never resent.
	if !b.Brief {
		e.recordAborted(b.issuer(), b.ID)
	}
	e.metrics.countRefusal(failure)
	return false, failure
}

// recordAborted ensures that a transaction is not committed from now on.
func (e *Engine) recordAborted(issuer string, id uint64) {
	aborted := e.dedupRecord(issuer, abortedChain)
	if id > aborted.last {
		e.setLastID(aborted, id)
		e.turn.sync = true
	}
}

// requestVerdict is called when a prepared transaction's grace period ends. If the transaction
// is still open, it asks the coordinator for the outcome.
func (e *Engine) requestVerdict(tx *client) {
	if e.clients[tx.name] != tx {
		return
	}
	issuer, number := parsePreparedTx(tx.name)
	id, err := strconv.ParseUint(number, 10, 64)
	e.failTurn(err)
	e.post(e.outbox.Of(clientOf(issuer)), &storepb.Letter{Client: issuer, Id: id, Verdict: storepb.Verdict_VERDICT_WANTED})
}

// answerVerdictRequest aborts a transaction that the source partition has asked about. If the transaction
// was committed already, that verdict is ahead of this one in the outbox, and this one has no effect.
func (e *Engine) answerVerdictRequest(issuer string, id uint64, source int) {
	e.recordAborted(issuer, id)
	e.post(source, &storepb.Letter{Client: issuer, Id: id, Verdict: storepb.Verdict_VERDICT_RECOVER})
}
