package broker

import (
	"cmp"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/wire"
)

// queueing is the part of a link that only deliveries and heavy use of the queues need.
// It is made on first use, since most links are idle and each pays for every byte.
type queueing struct {
	deliveries deliveries
	otherCalls atomic.Int32 // the cost of its unanswered calls that count against maxOtherCalls
	answered   await.Signal // rings when the queues have answered one of its calls
}

func (l *link) needQueueing() *queueing {
	if l.queueing.Load() == nil {
		l.queueing.CompareAndSwap(nil, &queueing{deliveries: deliveries{written: make(map[uint64]uint64)}, answered: await.NewSignal()})
	}
	return l.queueing.Load()
}

// A transaction is what a link has staged since its last commit.
type transaction struct {
	messages    []*queue.Message
	steps, cost int
	weight      int           // in memory
	failure     *wire.Failure // the first reason to refuse it
}

var tooManySteps = wire.Fail(wire.Code_CODE_TOO_LARGE, "a transaction or a settle holds at most %d steps and %d MiB; do less at once",
	wire.MaxTransactionSteps, wire.MaxTransaction>>20)

func (l *link) onKept(in *codec.Envelope) error {
	m, failure := l.newMessage(in)
	batch := &queue.Batch{Chain: string(in.To), ID: in.ID, Previous: in.Previous, Messages: []*queue.Message{m}, Refusal: failure}
	return l.keep(batch, wire.LiveCost(len(in.Content)))
}

func (l *link) onStaged(in *codec.Envelope) error {
	if l.staged == nil {
		l.staged = new(transaction)
	}
	tx := l.staged
	tx.steps, tx.cost = tx.steps+1, tx.cost+wire.LiveCost(len(in.Content))
	if tx.steps > wire.MaxTransactionSteps || tx.cost > wire.MaxTransaction {
		return tooManySteps
	}
	m, failure := l.newMessage(in)
	tx.messages, tx.failure = append(tx.messages, m), cmp.Or(tx.failure, failure)
	if failure == nil {
		weight := wire.LiveCost(len(in.Content)) + propertyWeight*len(m.Decoded.Properties)
		tx.weight += weight
		l.grew(weight)
	}
	return nil
}

func (l *link) onCommit(commit *wire.Commit) error {
	tx := cmp.Or(l.staged, new(transaction))
	l.staged = nil
	l.grew(-tx.weight)
	for _, ack := range commit.Acks {
		tx.steps += max(len(ack.Tags), 1)
	}
	if tx.steps > wire.MaxTransactionSteps {
		return tooManySteps
	}
	return l.keep(&queue.Batch{
		Chain: queue.CommitChain, ID: commit.Id, Previous: commit.Previous, Messages: tx.messages, Acks: commit.Acks, Refusal: tx.failure,
	}, tx.cost)
}

func (l *link) newMessage(in *codec.Envelope) (*queue.Message, *wire.Failure) {
	to := string(in.To)
	if failure := l.checkSend(to); failure != nil {
		return nil, failure
	}
	m, failure := queue.NewMessage(l.name, to, wire.MessageID(l.instance, in.ID), in.Content, l.g.options.Clock())
	if limit := l.g.settings.MaxBody; failure == nil && len(m.Decoded.Body) > limit {
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE, "a body of %d bytes, limit %d; split it or raise gateway.max-body", len(m.Decoded.Body), limit)
	}
	if failure == nil {
		failure = cmp.Or(token.CheckReplyTo(l.claims, l.client, m.Decoded.ReplyTo), l.checkCommand(m))
	}
	return m, failure
}

func (l *link) keep(batch *queue.Batch, cost int) error {
	switch {
	case batch.ID == 0: // it would pass for a resend, and be answered without being kept
		return wire.Fail(wire.Code_CODE_PROTOCOL, "a kept message or a commit needs an id above 0")
	case l.unanswered.Add(int32(cost)) >= int32(wire.KeptWindow+cost):
		return wire.Fail(wire.Code_CODE_PROTOCOL, "it sent over %d MiB of kept messages without waiting for answers", wire.KeptWindow>>20)
	}
	call := callCost{all: wire.KeptCost(cost)}
	if batch.Chain == queue.CommitChain { // The window does not limit those that only acknowledge.
		call.other = 1
		for _, ack := range batch.Acks {
			call.other += l.settleCost(ack.Subscription, len(ack.Tags))
		}
		call.all += call.other
	}
	if err := l.beginCall(call); err != nil {
		return err
	}
	id := batch.ID
	answer := func(failure *wire.Failure) {
		l.unanswered.Add(int32(-cost))
		l.queueAnswer(id, failure)
		l.endCall(call)
	}
	batch.Client = l.client
	if batch.Refusal == nil && l.reservePending(cost) {
		l.g.queues.Enqueue(batch, func(failure *wire.Failure) {
			l.g.pending.Release(int64(cost))
			answer(failure)
		})
		return nil
	}
	if why := l.reason.Load(); why != nil {
		l.endCall(call)
		return why
	}
	if batch.Refusal == nil {
		batch.Refusal = l.g.tooMuchPending()
		l.g.metrics.busy.Inc()
		if int(l.unanswered.Load()) == cost && batch.Chain != queue.CommitChain {
			answer(batch.Refusal) // No earlier answer is due, so this one need not wait for the store.
			l.touch(l)
			return nil
		}
	}
	// The refusal goes through the queues, so that it overtakes no answer to an earlier batch.
	batch.Messages = nil
	l.g.queues.Enqueue(batch, answer)
	return nil
}

func (l *link) onSettle(settle *wire.Settle) error {
	if len(settle.Tags) > wire.MaxTransactionSteps {
		return tooManySteps
	}
	cost := otherCost(l.settleCost(settle.Subscription, len(settle.Tags)))
	if err := l.beginCall(cost); err != nil {
		return err
	}
	l.g.queues.Settle(l.client, settle, func() {
		l.queueAnswer(settle.Id, nil)
		l.endCall(cost)
	})
	return nil
}

// queueAnswer leaves the flush to the end of the queues' turn, as deliver does.
func (l *link) queueAnswer(id uint64, failure *wire.Failure) {
	if failure != nil {
		l.queue(wire.KindAnswer, &wire.Answer{Id: id, Failure: failure})
		return
	}
	const fieldID = 1 // of wire.Answer
	l.append(0, func(b []byte) []byte {
		b = wire.AppendHeader(b, wire.KindAnswer, 1+protowire.SizeVarint(id))
		return protowire.AppendVarint(protowire.AppendTag(b, fieldID, protowire.VarintType), id)
	})
}
