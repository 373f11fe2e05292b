package queue

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/pkg/wire"
)

// In a cluster a transaction may span partitions, so it takes three steps:
//
//	Prepare, wherever it sends or acknowledges → Decide, in its client's partition → letters
//
// Prepare checks the sends, and pins the acknowledged messages: they pass to a stand-in
// for the transaction, so that no other consumer can get them while the outcome is open.
// Decide commits the verdict, the sends and the client's mark together. Should the
// gateway die in between, the stand-in's grace ends and it asks for a verdict.

// Chains that cannot be a destination's name.
const (
	// CommitChain is the Chain of a client's transactions.
	CommitChain = "*"
	// abandonedChain marks the last transaction that must never be committed.
	abandonedChain = "**"
)

// standIn returns a name that no client can have, and that has no base in common with one.
func standIn(client string, id uint64) string {
	return standInPrefix + strconv.FormatUint(id, 10) + " " + client
}

// Prepare says why a transaction's messages for this partition cannot be kept, if so. It
// pins those of its acknowledgements that the client holds here, and says how many.
func (e *Engine) Prepare(b *Batch, done func(pinned int, failure *wire.Failure)) {
	e.do(func() {
		pinned := e.pin(b)
		failure := e.keep(&Batch{Messages: b.Messages, trial: true, leaving: pinned})
		e.then(func() { done(len(pinned), failure) })
	})
}

func (e *Engine) pin(b *Batch) (pinned []*entry) {
	holder := standIn(b.Client, b.ID)
	for _, ack := range b.Acks {
		own := e.consumer(b.Client, ack.Subscription)
		for _, tag := range ack.Tags {
			if own != nil && own.held[tag] != nil {
				e.pass(own.held[tag], e.client(holder).consumer(ack.Subscription, own.queue))
			}
			if c := e.consumer(holder, ack.Subscription); c != nil && c.held[tag] != nil {
				pinned = append(pinned, c.held[tag])
			}
		}
	}
	if c := e.clients[holder]; c != nil {
		e.cut(c)
	}
	return pinned
}

// pass gives a held message to another consumer, under the same tag.
func (e *Engine) pass(m *entry, to *consumer) {
	e.lift(m)
	m.lease.holder = to
	e.change(m)
	e.place(m)
}

// unpin carries out a verdict.
func (e *Engine) unpin(letter *storepb.Letter) {
	holder := e.clients[standIn(letter.Client, letter.Id)]
	if holder == nil {
		return
	}
	for _, c := range holder.consumers {
		own := e.consumer(letter.Client, c.id)
		for _, m := range slices.Collect(maps.Values(c.held)) {
			if letter.Verdict == storepb.Verdict_VERDICT_ACKNOWLEDGE {
				e.acknowledge(m)
			} else if letter.Verdict == storepb.Verdict_VERDICT_RELEASE && own != nil && own.queue == c.queue {
				e.pass(m, own)
			}
		}
	}
	e.forget(holder)
}

// Decide commits a transaction that every partition has prepared, or refuses it with
// b.Refusal. It calls done once the outcome has taken effect everywhere. pinned are
// the partitions that may hold pins.
func (e *Engine) Decide(b *Batch, pinned []int, done func(*wire.Failure)) {
	e.do(func() {
		fresh, failure := e.decide(b)
		verdict := storepb.Verdict_VERDICT_RELEASE // after a resend, this follows the true one and finds nothing
		if fresh {
			verdict = storepb.Verdict_VERDICT_ACKNOWLEDGE
		}
		letters, targets := make(map[int]*storepb.Letter), slices.Clone(pinned)
		for _, target := range pinned {
			letters[target] = &storepb.Letter{Client: b.Client, Id: b.ID, Verdict: verdict}
		}
		for _, m := range b.Messages {
			target := e.outbox.Of(m.To)
			targets = append(targets, target)
			if !fresh {
				continue
			}
			if letters[target] == nil {
				letters[target] = new(storepb.Letter)
			}
			letters[target].Parcels = append(letters[target].Parcels, &storepb.Parcel{Envelope: m.encoded(), Errand: storepb.Errand_ERRAND_COMMIT})
		}
		for target, letter := range letters {
			e.post(target, letter)
		}
		slices.Sort(targets)
		e.afterDelivery(func() { done(failure) }, slices.Compact(targets)...)
	})
}

// decide reports whether the transaction is committed now, rather than before or never.
func (e *Engine) decide(b *Batch) (fresh bool, failure *wire.Failure) {
	last := e.mark(b.Client, CommitChain)
	kept, failure := last.check(b)
	switch {
	case kept:
		e.metrics.resent.Inc()
		return false, nil
	case failure != nil:
	case b.Refusal != nil:
		failure = b.Refusal
	case b.ID <= e.mark(b.Client, abandonedChain).id:
		failure = ErrTakenBack
	default:
		e.markKept(last, b)
		e.turn.sync = true
		return true, nil
	}
	e.bar(b.Client, b.ID) // another gateway may be at work on the same one
	e.metrics.refused.WithLabelValues(failure.Code.Label()).Inc()
	return false, failure
}

// bar sees to it that a transaction is not committed from now on.
func (e *Engine) bar(client string, id uint64) {
	if barred := e.mark(client, abandonedChain); id > barred.id {
		e.setMark(barred, id)
		e.turn.sync = true
	}
}

// standInPrefix starts no Agent's name.
const standInPrefix = "\x00"

// inquire reports whether c is a stand-in. At the end of its grace, it asks for its verdict.
func (e *Engine) inquire(c *client) bool {
	rest, ok := strings.CutPrefix(c.name, standInPrefix)
	if ok && e.clients[c.name] == c {
		number, client, _ := strings.Cut(rest, " ")
		id, err := strconv.ParseUint(number, 10, 64)
		e.fail(err)
		e.post(e.outbox.Of(client), &storepb.Letter{Client: client, Id: id, Verdict: storepb.Verdict_VERDICT_WANTED})
	}
	return ok
}

// abandon answers an inquiry. If the transaction was committed, that letter is ahead of this one.
func (e *Engine) abandon(client string, id uint64, inquirer int) {
	e.bar(client, id)
	e.post(inquirer, &storepb.Letter{Client: client, Id: id, Verdict: storepb.Verdict_VERDICT_RECOVER})
}
