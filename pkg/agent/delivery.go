package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// A delivery is what the Agent owes the gateway for one received message:
// credit, and an answer or a settlement.
type delivery struct {
	sub      *Subscription
	link     *link // a request's answer means nothing on another
	kind     wire.Kind
	id       uint64 // a request's id, or a kept message's tag
	size     int
	deadline time.Time // of a request

	// Guarded by Agent.mu.
	seen, settled bool
	inTx          bool // a transaction is to settle it, unless its handler fails first
}

// IsRequest reports whether the sender is waiting for a reply.
func (m *Message) IsRequest() bool { return m.delivery != nil && m.delivery.kind == wire.KindRequest }

// Reply answers a request. For another message it sends the reply to ReplyTo, with
// the message's CorrelationID or else its ID, and waits for the receipt.
// Handlers can simply return their reply.
func (m *Message) Reply(ctx context.Context, reply *Message) error {
	d := m.delivery
	if d == nil || !m.IsRequest() && m.ReplyTo == "" {
		return fmt.Errorf("%w: only a received request, or a received message with ReplyTo, takes a reply", ErrInvalid)
	}
	a := d.sub.agent
	if m.IsRequest() {
		a.mu.Lock()
		defer a.mu.Unlock()
		return d.reply(reply)
	}
	if err := a.checkContext(ctx); err != nil {
		return err
	}
	return a.sendReply(ctx, m, reply)
}

// sendReply sends reply to m's ReplyTo, also if ctx has ended, and waits for the receipt.
func (a *Agent) sendReply(ctx context.Context, m, reply *Message) error {
	correlated := *cmp.Or(reply, new(Message))
	correlated.CorrelationID = cmp.Or(correlated.CorrelationID, m.CorrelationID, m.ID)
	receipt, err := a.send(ctx, m.ReplyTo, &correlated)
	if err != nil {
		return err
	}
	return receipt.Wait(ctx)
}

// Ack acknowledges this one message and returns once that is on disk. Like Reject
// and Release, it does nothing to a message that is settled, that was never kept, or
// that the gateway took back after a cut longer than its grace. If ctx has ended,
// the acknowledgement is still sent, and Ack only does not wait for it.
func (m *Message) Ack(ctx context.Context) error { return m.settle(wire.Outcome_OUTCOME_ACK).Wait(ctx) }

// Reject has the message delivered again on the gateway's schedule, and after its
// last try moved to queue:dead-letters.
func (m *Message) Reject() { m.settle(wire.Outcome_OUTCOME_REJECT) }

// Release hands the message back as if it had never been delivered.
func (m *Message) Release() { m.settle(wire.Outcome_OUTCOME_RELEASE) }

func (m *Message) settle(outcome wire.Outcome) *Receipt {
	d := m.delivery
	if d == nil || d.kind != wire.KindKept {
		return nothingToKeep
	}
	d.sub.agent.mu.Lock()
	defer d.sub.agent.mu.Unlock()
	if !d.claim() {
		return nothingToKeep
	}
	return d.sub.settle(outcome, []uint64{d.id})
}

// All below needs Agent.mu held.

// admit charges a message to its allowance; free undoes that.
func (s *Subscription) admit(d *delivery) {
	switch d.kind {
	case wire.KindRequest:
		s.agent.asked.count++
		s.agent.asked.bytes += d.size
	case wire.KindKept:
		s.kept.spend(wire.KeptCost(d.size))
		if s.unsettled == nil {
			s.unsettled = make(map[uint64]*delivery)
		}
		s.highest, s.unsettled[d.id] = d.id, d
	default:
		s.live.spend(wire.LiveCost(d.size))
	}
}

func (d *delivery) free() {
	switch s := d.sub; d.kind {
	case wire.KindRequest:
		s.agent.asked.count--
		s.agent.asked.bytes -= d.size
	case wire.KindKept:
		s.kept.used -= wire.KeptCost(d.size)
	default:
		s.live.used -= wire.LiveCost(d.size)
	}
	d.sub.grant()
}

// finish does what is still owed once the application has had the message.
func (d *delivery) finish(reply *Message, err error) {
	s := d.sub
	switch {
	case d.kind == wire.KindRequest && err == nil:
		_ = d.reply(reply) // the caller is told of a reply that cannot be sent
	case d.kind == wire.KindRequest && (s.agent.pool.ctx.Err() != nil || s.closing && !d.seen):
		d.answer(nil, wire.Fail(wire.Code_CODE_LEFT, "%s closed before it replied", s.agent.name))
	case d.kind == wire.KindRequest:
		d.answer(nil, wire.Fail(wire.Code_CODE_HANDLER, "%v", err))
	case d.kind != wire.KindKept, err == nil && (s.options.Ack == ClientAck || d.inTx), !d.claim():
	case err != nil && s.agent.pool.ctx.Err() != nil:
		s.settle(wire.Outcome_OUTCOME_RECOVER, []uint64{d.id}) // cut short by Close: not the message's fault
	case err != nil:
		s.settle(wire.Outcome_OUTCOME_REJECT, []uint64{d.id})
	default:
		s.lazyAcks = append(s.lazyAcks, d.id)
	}
	if s.options.Ack != DupsOK || len(s.unsettled) == 0 || len(s.lazyAcks) >= s.kept.window/2 {
		s.flushAcks()
	}
	d.free()
}

func (d *delivery) reply(reply *Message) error {
	content, err := reply.encode()
	if err = cmp.Or(err, checkBody(reply.bodySize(), d.sub.agent.maxBody)); err != nil {
		d.answer(nil, wire.Fail(wire.Code_CODE_HANDLER, "its reply could not be sent: %v", err))
		return err
	}
	d.answer(content, nil)
	return nil
}

func (d *delivery) answer(content []byte, failure *wire.Failure) {
	if !d.settled {
		d.settled = true
		encoded, _ := proto.Marshal(failure) // Fail makes only what encodes
		d.link.queueLive(wire.KindReply, &codec.Envelope{ID: d.id, Content: content, Failure: encoded})
		d.link.flush(d.sub != nil && d.sub.agent.asked.count == 1)
	}
}

// claim reserves the right to settle a kept message. It succeeds once.
func (d *delivery) claim() bool {
	if d.settled {
		return false
	}
	d.settled = true
	delete(d.sub.unsettled, d.id)
	if d.sub.closing {
		d.sub.agent.wake()
	}
	return true
}

func (s *Subscription) claim(wanted func(*delivery) bool) (tags []uint64) {
	for tag, d := range s.unsettled {
		if wanted(d) && d.claim() {
			tags = append(tags, tag)
		}
	}
	return tags
}

func (s *Subscription) flushAcks() {
	s.settle(wire.Outcome_OUTCOME_ACK, s.lazyAcks)
	s.lazyAcks = nil
}

// settle returns the receipt of its last frame; the gateway answers in order.
func (s *Subscription) settle(outcome wire.Outcome, tags []uint64) *Receipt {
	if s.err != nil && len(tags) > 0 {
		return resolved(fmt.Errorf("the subscription has ended, so its messages will be delivered again: %w", s.err))
	}
	a, receipt := s.agent, nothingToKeep
	for some := range slices.Chunk(tags, wire.MaxTransactionSteps) {
		id := a.nextID()
		receipt = a.calls.start(a.link, id, control(wire.KindSettle, &wire.Settle{Id: id, Subscription: s.id, Outcome: outcome, Tags: some}))
	}
	return receipt
}
