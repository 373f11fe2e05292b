package agent

import (
	"errors"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// reactor returns a connection's Reactor: the function that splits incoming bytes into frames and
// passes each frame to whoever waits for it. The Reactor never blocks and runs no handler itself,
// so the socket is always being read.
func (a *Agent) reactor(conn *connection) func(data []byte) error {
	frames := wire.Splitter{Limit: 2 * wire.MaxBody} // a page from Browse can hold the largest message and more
	handleFrame := func(kind wire.Kind, payload []byte) error { return a.handleFrame(conn, kind, payload) }
	return func(data []byte) error {
		defer a.flushBatch(conn)
		return frames.Feed(data, handleFrame)
	}
}

func (a *Agent) handleFrame(conn *connection, kind wire.Kind, payload []byte) error {
	if kind <= wire.KindKept { // the kinds that carry a message come first
		return a.onEnvelope(conn, kind, payload)
	}
	a.flushBatch(conn) // so that this frame does not overtake earlier notifications
	switch kind {
	case wire.KindRelay:
		return a.peers.onRelay(payload)
	case wire.KindCredit:
		return stream.Apply(payload, func(credit *wire.Credit) { a.onCredit(conn, credit) })
	case wire.KindAnswer:
		return stream.Apply(payload, a.onAnswer)
	case wire.KindPong:
		return a.onPong(conn, payload)
	case wire.KindClose:
		return stream.CloseReason(payload)
	}
	return nil
}

// onEnvelope handles a frame that carries a message. Notifications are collected into batches.
// Only persistent messages and failures need the full protobuf decoder.
func (a *Agent) onEnvelope(conn *connection, kind wire.Kind, payload []byte) error {
	var in codec.Envelope
	if err := in.Parse(payload); err != nil {
		return err
	}
	if kind == wire.KindNotify && !in.Persistent {
		a.addToBatch(conn, &in)
		return nil
	}
	a.flushBatch(conn)
	if !in.Persistent && in.Failure == nil {
		a.onMessage(conn, kind, &wire.Envelope{
			To:           string(in.To),
			From:         string(in.From),
			Id:           in.ID,
			Subscription: in.Subscription,
			Timeout:      in.Timeout,
			Content:      in.Content,
		})
		return nil
	}
	var e wire.Envelope
	if err := wire.Decode(payload, &e); err != nil {
		return err
	}
	a.onMessage(conn, kind, &e)
	return nil
}

// onMessage passes a reply to the Request that waits for it, and any other message to its subscription.
func (a *Agent) onMessage(conn *connection, kind wire.Kind, e *wire.Envelope) {
	if e.To == "" {
		e.To = a.name
	}
	m, err := decode(e)
	a.mu.Lock()
	defer a.mu.Unlock()
	if kind == wire.KindReply {
		if result, ok := conn.requests[e.Id]; ok { // otherwise the caller has given up
			delete(conn.requests, e.Id)
			result <- requestResult{reply: m, err: errors.Join(err, errorOf(e.Failure))}
			a.wake()
		}
		return
	}

	s := a.subscription(e.Subscription)
	d := &delivery{sub: s, conn: conn, kind: kind, id: e.Id, size: len(e.Content)}
	if kind == wire.KindRequest {
		d.deadline = time.Now().Add(time.Duration(e.Timeout) * time.Millisecond)
	}
	switch {
	case kind == wire.KindRequest && s == nil:
		d.answer(nil, wire.Fail(wire.Code_CODE_LEFT, "%s no longer serves %s", a.name, e.To))
	case kind == wire.KindRequest && err == nil && strings.HasPrefix(m.Type, reservedPrefix):
		a.onReserved(d, m)
	case kind == wire.KindRequest && a.requestBacklog.full():
		d.answer(nil, wire.Fail(wire.Code_CODE_BUSY, "%s has %d requests waiting; try again later", a.name, a.requestBacklog.count))
	case s == nil, kind == wire.KindKept && s.closing:
		// Drop it. The subscription's Cancel frame names the last tag that was received, and the
		// gateway takes back all later deliveries.
	case err != nil: // one sender's bad message must not end this Agent's connection
		a.log.Warn("dropped a message", "cause", err)
		s.charge(d)
		d.finish(nil, err)
	default:
		m.delivery = d
		d.grouped = kind == wire.KindKept && m.Group != ""
		s.charge(d)
		a.stats.Received++
		if m.Redelivered {
			a.stats.Redelivered++
		}
		if !d.grouped || s.followGroup(d, e.Previous) {
			s.dispatch(m)
		}
	}
}

// subscription returns the subscription with the given id, or nil if it has ended. The caller holds a.mu.
func (a *Agent) subscription(id uint64) *Subscription {
	if id == 0 {
		return a.inbox
	}
	return a.subs[id]
}

// onAnswer handles the gateway's answer to a Subscribe frame or to a call.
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
		a.reportStatus()
	}
}

// The most requests, and bytes of requests, that an Agent holds before it answers with ErrBusy.
const (
	maxBacklogCount = 16384
	maxBacklogBytes = 128 << 20
)

// A requestBacklog counts the requests that an Agent has received and not answered. Requests have
// this limit instead of credit, so that a request is never held up behind notifications.
type requestBacklog struct{ count, bytes int }

func (b requestBacklog) full() bool { return b.count >= maxBacklogCount || b.bytes >= maxBacklogBytes }
