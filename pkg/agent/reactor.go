package agent

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// reactor returns the Reactor of a link: it hands each frame to whoever waits for
// it. It never waits itself, so the socket is always read.
func (a *Agent) reactor(l *link) func(data []byte) error {
	frames := wire.Splitter{Limit: 2 * wire.MaxBody} // a page of browsed messages may hold the largest and more
	react := func(kind wire.Kind, payload []byte) error { return a.react(l, kind, payload) }
	return func(data []byte) error {
		defer a.endRun(l)
		return frames.Feed(data, react)
	}
}

func (a *Agent) react(l *link, kind wire.Kind, payload []byte) error {
	if kind <= wire.KindKept {
		return a.onEnvelope(l, kind, payload)
	}
	a.endRun(l) // no frame overtakes another
	switch kind {
	case wire.KindRelay:
		return a.peers.onRelay(payload)
	case wire.KindCredit:
		return stream.Heed(payload, func(credit *wire.Credit) { a.onCredit(l, credit) })
	case wire.KindAnswer:
		return stream.Heed(payload, a.onAnswer)
	case wire.KindPong:
		return a.onPong(l, payload)
	case wire.KindClose:
		return stream.CloseReason(payload)
	}
	return nil
}

func (a *Agent) onEnvelope(l *link, kind wire.Kind, payload []byte) error {
	var in codec.Envelope
	if err := in.Parse(payload); err != nil {
		return err
	}
	if kind == wire.KindNotify && !in.Persistent {
		a.extendRun(l, &in)
		return nil
	}
	a.endRun(l)
	if !in.Persistent && in.Failure == nil {
		a.onMessage(l, kind, &wire.Envelope{
			To: string(in.To), From: string(in.From), Id: in.ID, Subscription: in.Subscription, Timeout: in.Timeout, Content: in.Content,
		})
		return nil
	}
	var e wire.Envelope
	if err := wire.Decode(payload, &e); err != nil {
		return err
	}
	a.onMessage(l, kind, &e)
	return nil
}

func (a *Agent) onMessage(l *link, kind wire.Kind, e *wire.Envelope) {
	if e.To == "" {
		e.To = a.name
	}
	m, err := decode(e)
	a.mu.Lock()
	defer a.mu.Unlock()
	if kind == wire.KindReply {
		if caller, ok := l.requests[e.Id]; ok {
			delete(l.requests, e.Id)
			caller <- outcome{m, errors.Join(err, errorOf(e.Failure))}
			a.wake()
		}
		return
	}

	s := a.subscription(e.Subscription)
	d := &delivery{sub: s, link: l, kind: kind, id: e.Id, size: len(e.Content)}
	if kind == wire.KindRequest {
		d.deadline = time.Now().Add(time.Duration(e.Timeout) * time.Millisecond)
	}
	switch {
	case kind == wire.KindRequest && s == nil:
		d.answer(nil, wire.Fail(wire.Code_CODE_LEFT, "%s no longer serves %s", a.name, e.To))
	case kind == wire.KindRequest && err == nil && strings.HasPrefix(m.Type, reservedPrefix):
		a.onReserved(d, m)
	case kind == wire.KindRequest && a.asked.full():
		d.answer(nil, wire.Fail(wire.Code_CODE_BUSY, "%s has %d requests waiting; try again later", a.name, a.asked.count))
	case s == nil, kind == wire.KindKept && s.closing:
		// The gateway takes back deliveries that a Cancel does not own up to.
	case err != nil: // one sender's rubbish must not cost this Agent its link
		a.log.Warn("dropped a message", "cause", err)
		s.admit(d)
		d.finish(nil, err)
	default:
		m.delivery = d
		s.admit(d)
		s.offer(m)
	}
}

// subscription returns nil for one that has ended. The caller holds a.mu.
func (a *Agent) subscription(id uint64) *Subscription {
	if id == 0 {
		return a.inbox
	}
	return a.subs[id]
}

func (a *Agent) onAnswer(answer *wire.Answer) {
	a.mu.Lock()
	hadMailbox := a.mailboxErr == nil
	if s := a.subs[answer.Id]; s != nil {
		s.onAnswer(answer)
	} else {
		a.calls.resolve(answer.Id, errorOf(answer.Failure))
	}
	lostMailbox := hadMailbox && a.mailboxErr != nil
	a.wake()
	a.mu.Unlock()
	if lostMailbox {
		a.report()
	}
}

// A backlog counts the requests that an Agent has taken on. They spend no
// credit, so that a call back is never stuck behind notifications.
type backlog struct{ count, bytes int }

func (b backlog) full() bool { return b.count >= 16384 || b.bytes >= 128<<20 }

// handle chooses among the Agent's own handlers.
func (a *Agent) handle(ctx context.Context, m *Message) (*Message, error) {
	if handler := a.handlers[m.Type]; handler != nil {
		return handler(ctx, m)
	} else if a.fallback != nil {
		return a.fallback(ctx, m)
	}
	return nil, fmt.Errorf("%s has no handler for type %q", a.name, m.Type)
}

// invoke runs a handler, and sends on its reply to a kept message.
func (a *Agent) invoke(ctx context.Context, handler Handler, m *Message) (reply *Message, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			a.log.Error("a handler panicked", "type", m.Type, "cause", cause, "stack", string(debug.Stack()))
			reply, err = nil, fmt.Errorf("panic: %v", cause)
		}
	}()
	if m.IsRequest() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, m.delivery.deadline)
		defer cancel()
	}
	if err := ctx.Err(); err != nil {
		return nil, err // the caller has given up, or the Agent has
	}
	reply, err = handler(ctx, m)
	if err != nil && !m.IsRequest() {
		a.log.Warn("a handler failed", "type", m.Type, "from", m.From, "cause", err)
	}
	if err == nil && reply != nil && !m.IsRequest() && m.ReplyTo != "" {
		// The work is done, so a reply that cannot be sent is no reason to do it again.
		// For the same reason it is sent even if Close has ended ctx meanwhile.
		if err := a.sendReply(ctx, m, reply); err != nil {
			a.log.Warn("a reply was not kept", "to", m.ReplyTo, "cause", err)
		}
	}
	return reply, err
}
