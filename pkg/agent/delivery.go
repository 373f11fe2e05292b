package agent

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// A delivery tracks what the Agent owes the gateway for one received message: the return of its
// credit and, depending on its kind, the reply to a request or the settlement of a persistent
// message. To settle a message is to acknowledge, reject or release it.
type delivery struct {
	sub      *Subscription
	conn     *connection // where a request came from; its reply means nothing on another connection
	kind     wire.Kind
	id       uint64    // a request's id, or a persistent message's tag
	size     int       // of the encoded content
	deadline time.Time // of a request

	// Guarded by Agent.mu.
	seen    bool        // the application has been given the message
	settled bool        // or, for a request, answered
	inTx    bool        // a transaction will settle it, unless its handler fails first
	overdue bool        // it was rejected because its AckDeadline passed
	timer   *time.Timer // for the AckDeadline

	grouped  bool      // the message has a group
	recalled bool      // the gateway is taking it back; see Subscription.settle
	later    *delivery // the next of its group, if the gateway has delivered that behind it
	lane     laneKey   // in which it waits for its handler
}

// IsRequest reports whether the sender is waiting for a reply.
func (m *Message) IsRequest() bool { return m.delivery != nil && m.delivery.kind == wire.KindRequest }

// Reply answers a received message. A handler need not call it, and can return its reply instead.
//
// If m is a request, the reply goes to the waiting caller. Otherwise Reply sends a persistent message
// to m.ReplyTo and waits for the receipt. Unless the reply has its own CorrelationID, it is sent
// with the first of m's CorrelationID, SenderID and ID that is set.
func (m *Message) Reply(ctx context.Context, reply *Message) error {
	d := m.delivery
	if d == nil || (!m.IsRequest() && m.ReplyTo == "") {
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

// sendReply sends reply to m.ReplyTo, even if ctx has ended, and waits for the receipt.
func (a *Agent) sendReply(ctx context.Context, m, reply *Message) error {
	correlated := *cmp.Or(reply, new(Message))
	correlated.CorrelationID = cmp.Or(correlated.CorrelationID, m.CorrelationID, m.SenderID, m.ID)
	receipt, err := a.send(ctx, m.ReplyTo, &correlated)
	if err != nil {
		return err
	}
	return receipt.Wait(ctx)
}

// The callers of all the methods below hold Agent.mu.

// charge counts a received message against its credit or, for a request, against the backlog.
func (s *Subscription) charge(d *delivery) {
	switch d.kind {
	case wire.KindRequest:
		s.agent.requestBacklog.count++
		s.agent.requestBacklog.bytes += d.size
	case wire.KindKept:
		s.persistentCredit.spend(wire.KeptCost(d.size))
		if s.unsettled == nil {
			s.unsettled = make(map[uint64]*delivery)
		}
		s.lastTag = d.id
		s.unsettled[d.id] = d
	default:
		s.notifyCredit.spend(wire.LiveCost(d.size))
	}
}

// refund undoes charge, and grants the gateway the credit that has become free.
func (d *delivery) refund() {
	switch s := d.sub; d.kind {
	case wire.KindRequest:
		s.agent.requestBacklog.count--
		s.agent.requestBacklog.bytes -= d.size
	case wire.KindKept:
		s.persistentCredit.used -= wire.KeptCost(d.size)
	default:
		s.notifyCredit.used -= wire.LiveCost(d.size)
	}
	d.sub.grant()
}

// finish answers or settles a message, according to its handler's result, and returns its credit.
func (d *delivery) finish(reply *Message, err error) {
	s := d.sub
	switch d.kind {
	case wire.KindRequest:
		d.finishRequest(reply, err)
	case wire.KindKept:
		d.finishPersistent(err)
	}
	if s.options.Ack != DupsOK || len(s.unsettled) == 0 || len(s.pendingAcks) >= s.persistentCredit.window/2 {
		s.flushAcks()
	}
	d.refund()
}

func (d *delivery) finishRequest(reply *Message, err error) {
	s := d.sub
	switch {
	case err == nil:
		_ = d.reply(reply) // if the reply cannot be sent, the requester is told
	case s.agent.handlersStopped() || (s.closing && !d.seen):
		d.answer(nil, wire.Fail(wire.Code_CODE_LEFT, "%s closed before it replied", s.agent.name))
	default:
		d.answer(nil, wire.Fail(wire.Code_CODE_HANDLER, "%v", err))
	}
}

func (d *delivery) finishPersistent(err error) {
	s := d.sub
	applicationAcks := err == nil && (s.options.Ack == ClientAck || d.inTx)
	if applicationAcks || !d.claim() {
		return
	}
	if err != nil {
		s.settle(s.agent.failure(err), d)
		return
	}
	s.pendingAcks = append(s.pendingAcks, d.id)
}

// reply answers a request with a message or, if that cannot be sent, with a failure.
func (d *delivery) reply(reply *Message) error {
	content, err := reply.encode()
	err = cmp.Or(err, checkBody(reply.bodySize(), d.sub.agent.maxBody))
	if err != nil {
		d.answer(nil, wire.Fail(wire.Code_CODE_HANDLER, "its reply could not be sent: %v", err))
		return err
	}
	d.answer(content, nil)
	return nil
}

// answer writes a request's reply frame. Only the first call has an effect.
func (d *delivery) answer(content []byte, failure *wire.Failure) {
	if d.settled {
		return
	}
	d.settled = true
	encoded, _ := proto.Marshal(failure) // what wire.Fail returns always encodes
	d.conn.queueEnvelope(wire.KindReply, &codec.Envelope{ID: d.id, Content: content, Failure: encoded})
	alone := d.sub != nil && d.sub.agent.requestBacklog.count == 1
	d.conn.flush(alone)
}
