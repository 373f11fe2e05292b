package broker

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxAsking bounds one link's requests in flight. They spend no credit, so that a
	// handler's call back is never stuck behind notifications.
	maxAsking  = 16384
	maxTimeout = 24 * time.Hour
)

// A request waits, with the link that serves it, for its reply. That link alone can
// answer it, and only once, which is why a reply needs no grant.
type request struct {
	caller      *link
	id          uint64 // the caller's
	since, ends time.Time
}

func (l *link) onRequest(in *codec.Envelope) {
	to, now := string(in.To), time.Now()
	timeout := time.Duration(min(in.Timeout, uint64(maxTimeout.Milliseconds()))) * time.Millisecond
	if timeout == 0 {
		timeout = 30 * time.Second
	}
	r := &request{caller: l, id: in.ID, since: now, ends: now.Add(timeout)}
	switch {
	case l.asking.Add(1) > maxAsking:
		r.fail(wire.Fail(wire.Code_CODE_BUSY, "this link has %d requests in flight; wait for some replies", maxAsking))
	case to == name.Gateway:
		l.g.answer(r, in.Content)
	case l.g.isService(to):
		l.g.callService(r, to, in.Content)
	default:
		if failure := l.forward(r, to, in); failure != nil {
			r.fail(failure)
		}
	}
}

func (l *link) forward(r *request, to string, in *codec.Envelope) *wire.Failure {
	if failure := cmp.Or(l.checkSend(to), l.checkReplyTo(in.Content)); failure != nil {
		return failure
	}
	m := passing{Envelope: codec.Envelope{To: in.To, From: l.stamp, Timeout: uint64(r.ends.Sub(r.since).Milliseconds()), Content: in.Content}}
	return l.hand(r, to, l.g.pick(to, &m), &m)
}

// hand passes a request to the outlet that was chosen for it, if one was.
func (l *link) hand(r *request, to string, o *outlet, m *passing) *wire.Failure {
	switch kind := name.KindOf(to); {
	case kind == name.Topic:
		return wire.Fail(wire.Code_CODE_INVALID, "a topic cannot answer; ask an Agent or a queue")
	case o == nil && kind == name.Queue:
		return wire.Fail(wire.Code_CODE_NOBODY, "%q has no consumer that takes this; start one, or use send to have the message kept", to)
	case o == nil:
		return wire.Fail(wire.Code_CODE_NOBODY, "%q is not connected; check the name, or use send to have the message kept", to)
	case o.link.out.Queued() > l.g.settings.LinkBacklog:
		return wire.Fail(wire.Code_CODE_BUSY, "%q is not reading what it is sent; try again later", to)
	}
	callee := o.link
	defer l.touch(callee)
	callee.mu.Lock()
	defer callee.mu.Unlock()
	if o.closed || callee.reason.Load() != nil {
		return wire.Fail(wire.Code_CODE_NOBODY, "%q has just left", to)
	}
	if callee.serving == nil {
		callee.serving = make(map[uint64]*request)
	}
	callee.lastRequest++
	m.ID, callee.serving[callee.lastRequest] = callee.lastRequest, r
	o.address(&m.Envelope)
	callee.queueLive(wire.KindRequest, &m.Envelope)
	return nil
}

func (l *link) checkSend(to string) *wire.Failure {
	if err := name.CheckDestination(to); err != nil {
		return wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	}
	if !token.MaySend(l.claims, to) {
		return token.NoSendGrant(l.claims, to)
	}
	return nil
}

// checkReplyTo checks the reply-to of a live message, whose content is otherwise not looked into.
func (l *link) checkReplyTo(content []byte) *wire.Failure {
	replyTo := codec.ReplyTo(content)
	if len(replyTo) == 0 {
		return nil
	}
	return token.CheckReplyTo(l.claims, l.client, string(replyTo))
}

// served returns the request that a reply is for, unless that has ended.
func (l *link) served(id uint64) *request {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.serving[id]
	delete(l.serving, id)
	if r == nil {
		l.g.metrics.dropped.WithLabelValues("late").Inc()
	}
	return r
}

func (l *link) onReply(in *codec.Envelope) {
	r, forbidden := l.served(in.ID), l.checkReplyTo(in.Content)
	switch {
	case r == nil:
	case len(in.Failure) > 0:
		r.fail(calleeFailure(in.Failure))
	case forbidden != nil:
		r.fail(wire.Fail(wire.Code_CODE_HANDLER, "its reply was refused: %s", forbidden.Text))
	case r.caller.congested():
		r.fail(wire.Fail(wire.Code_CODE_BUSY, "the reply was dropped, since the way between two gateways is full; try again later"))
	default:
		r.reply(&codec.Envelope{From: l.stamp, Content: in.Content})
		l.touch(r.caller)
	}
}

// calleeFailure lets an Agent report only what it can know, in a form that the caller can read.
func calleeFailure(encoded []byte) *wire.Failure {
	var given wire.Failure
	if proto.Unmarshal(encoded, &given) != nil || given.Code != wire.Code_CODE_BUSY && given.Code != wire.Code_CODE_LEFT {
		given.Code = wire.Code_CODE_HANDLER
	}
	return wire.Fail(given.Code, "%s", given.Text)
}

// reply queues the request's one answer.
func (r *request) reply(m *codec.Envelope) {
	m.ID = r.id
	r.caller.asking.Add(-1)
	r.caller.queueLive(wire.KindReply, m)
}

func (r *request) fail(failure *wire.Failure) {
	encoded, _ := proto.Marshal(failure) // Fail makes only what encodes
	r.reply(&codec.Envelope{Failure: encoded})
	r.caller.out.Flush()
	r.caller.g.metrics.failed.WithLabelValues(failure.Code.Label()).Inc()
}

// failRequests ends those that l serves and that are hopeless.
func (l *link) failRequests(hopeless func(*request) bool, failure *wire.Failure) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, r := range l.serving {
		if hopeless(r) {
			delete(l.serving, id)
			r.fail(failure)
		}
	}
	if len(l.serving) == 0 {
		l.serving = nil
	}
}

// servingSince reports whether l has yet to answer a request from before t.
func (l *link) servingSince(t time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.serving {
		if !r.since.After(t) && r.caller.reason.Load() == nil {
			return true
		}
	}
	return false
}
