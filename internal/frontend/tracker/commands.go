package tracker

import (
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// liveCredit is for notifications, each of which is handed back at once.
	liveCredit = 16 << 10
	// mailboxID is the link's one subscription. The ids above it are for commits.
	mailboxID = 1
)

// A mailbox has one command out at a time, so that a device gets them in order.
type mailbox struct {
	commit uint64 // the id of the last one
	tag    uint64 // of the command that it ends
	cost   uint64
}

func (s *session) send(kind wire.Kind, payload proto.Message) {
	s.frames = wire.AppendFrame(s.frames, kind, payload)
}

func (s *session) openMailbox() {
	s.mailbox = mailbox{commit: mailboxID}
	s.send(wire.KindSubscribe, &wire.Subscribe{Id: mailboxID, To: s.name, Kept: 1})
}

// Deliver does for a device what an Agent's Reactor does.
func (s *session) Deliver(now time.Time, kind wire.Kind, payload []byte) error {
	switch kind {
	case wire.KindNotify, wire.KindRequest, wire.KindKept:
		e := new(wire.Envelope)
		if err := wire.Decode(payload, e); err != nil {
			return err
		}
		return s.after(s.command(now, kind, e))
	case wire.KindAnswer:
		var answer wire.Answer
		if err := wire.Decode(payload, &answer); err != nil {
			return err
		}
		if answer.Id == s.mailbox.commit && answer.Id != mailboxID {
			s.nextMail(answer.Failure == nil)
		}
	}
	return s.after(nil)
}

func (s *session) command(now time.Time, kind wire.Kind, e *wire.Envelope) error {
	request := new(wire.Content)
	if wire.Decode(e.Content, request) != nil {
		request.Reset() // and so fails for want of a type
	}
	var expires time.Time
	switch {
	case kind == wire.KindNotify:
		s.send(wire.KindCredit, &wire.Credit{Live: uint64(wire.LiveCost(len(e.Content)))})
	case kind == wire.KindRequest:
		expires = now.Add(time.Duration(e.Timeout) * time.Millisecond)
	case e.Expires != 0:
		expires = time.UnixMilli(e.Expires)
	}
	return s.driver.Command(now, toMessage(request), expires, func(answer device.Message, err error) {
		var reply *wire.Content
		if err == nil {
			reply, err = toContent(answer)
		}
		s.listener.metrics.commands.WithLabelValues(outcomeOf(err)).Inc()
		switch {
		case kind == wire.KindRequest:
			s.reply(e, reply, err)
		case kind == wire.KindKept && !errors.Is(err, device.ErrGone): // else the next connection gets it
			s.endMail(e, request, reply, err)
		}
	})
}

func outcomeOf(err error) string {
	switch {
	case err == nil:
		return "answered"
	case errors.Is(err, device.ErrExpired):
		return "expired"
	}
	return "failed"
}

func (s *session) reply(request *wire.Envelope, reply *wire.Content, err error) {
	switch {
	case errors.Is(err, device.ErrExpired): // its caller has stopped waiting, and the Monitor ends it
	case err != nil:
		s.send(wire.KindReply, &wire.Envelope{Id: request.Id, Failure: toFailure(err)})
	default:
		s.send(wire.KindReply, &wire.Envelope{Id: request.Id, Content: encode(reply)})
	}
}

// endMail acknowledges a kept command and sends its outcome, in one commit.
func (s *session) endMail(e *wire.Envelope, request, reply *wire.Content, err error) {
	if err != nil {
		reply = &wire.Content{Body: []byte(toFailure(err).Text)}
	}
	m := &s.mailbox
	m.commit, m.tag, m.cost = m.commit+1, e.Id, uint64(wire.KeptCost(len(e.Content)))
	if request.ReplyTo != "" {
		outcome := broker.Outcome(s.name, e.MessageId, request, outcomeOf(err), reply)
		s.send(wire.KindStaged, &wire.Envelope{Id: m.commit, To: request.ReplyTo, Content: encode(outcome)})
	}
	s.send(wire.KindCommit, &wire.Commit{Id: m.commit, Acks: []*wire.Settle{m.ack()}})
}

func (m *mailbox) ack() *wire.Settle {
	return &wire.Settle{Subscription: mailboxID, Outcome: wire.Outcome_OUTCOME_ACK, Tags: []uint64{m.tag}}
}

func (s *session) nextMail(committed bool) {
	if !committed { // the reply-to is gone or full, which is no reason to run the command again
		s.send(wire.KindSettle, s.mailbox.ack())
	}
	s.send(wire.KindCredit, &wire.Credit{Subscription: mailboxID, Kept: s.mailbox.cost})
}
