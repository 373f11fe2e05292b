package broker

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxOpenRequests limits one client's requests in flight. Requests spend no credit,
	// so that a handler's own request is never stuck behind notifications.
	maxOpenRequests = 16384
	defaultTimeout  = 30 * time.Second
	// MaxTimeout is the longest that a request waits for its reply.
	MaxTimeout = 24 * time.Hour
)

// A request waits for its reply in the map of the endpoint that serves it. Only that
// endpoint can answer it, and only once, which is why a reply needs no grant.
type request struct {
	caller          *endpoint
	id              uint64 // the caller's number for it
	began, deadline time.Time
}

// Request routes a request. Its reply, or the reason why there is none, comes to the Outbound with the same id.
func (c *Client) Request(in *codec.Envelope) {
	b := c.broker
	b.metrics.messages[wire.KindRequest].Inc()
	to := string(in.To)
	timeout := cmp.Or(time.Duration(min(in.Timeout, uint64(MaxTimeout.Milliseconds())))*time.Millisecond, defaultTimeout)
	now := time.Now()
	r := &request{caller: &c.endpoint, id: in.ID, began: now, deadline: now.Add(timeout)}

	var failure *wire.Failure
	switch {
	case c.openRequests.Add(1) > maxOpenRequests:
		failure = wire.Fail(wire.Code_CODE_BUSY, "this connection has %d requests in flight; wait for some replies", maxOpenRequests)
	case b.answersItself(to):
		failure = c.callBroker(r, to, in.Content)
	default:
		failure = cmp.Or(c.CheckSend(to), c.checkReplyTo(string(codec.ReplyTo(in.Content))))
		if failure == nil {
			m := routedMessage{Envelope: codec.Envelope{To: in.To, From: c.sender, Timeout: uint64(timeout.Milliseconds()), Content: in.Content}}
			failure = c.forwardRequest(r, to, b.pick(to, &m), m.Envelope)
		}
		if c.audited && failure == nil {
			c.auditCommand("request", to, in.Content)
		}
	}
	if failure != nil {
		r.fail(failure)
	}
}

func notConnected(to string) *wire.Failure {
	return wire.Fail(wire.Code_CODE_NOBODY, "%q is not connected; check the name, or use send to have the message stored", to)
}

// forwardRequest passes a request to the subscriber that was chosen for it, which is nil if there is none.
func (e *endpoint) forwardRequest(r *request, to string, s *subscriber, envelope codec.Envelope) *wire.Failure {
	switch kind := name.KindOf(to); {
	case kind == name.Topic:
		return wire.Fail(wire.Code_CODE_INVALID, "a topic cannot answer; ask an Agent or a queue")
	case s == nil && kind == name.Queue:
		return wire.Fail(wire.Code_CODE_NOBODY, "%q has no consumer that takes this; start one, or use send to have the message stored", to)
	case s == nil && len(e.broker.clients.Peek(to)) > 0:
		return wire.Fail(wire.Code_CODE_NOBODY, "%q is connected, and does not read what is sent to its name; have it subscribe to that", to)
	case s == nil:
		return notConnected(to)
	}
	callee := s.owner.base()
	if callee.out.Backlog() > e.broker.settings.LinkBacklog {
		if callee.shared {
			return wire.Fail(wire.Code_CODE_BUSY, "the way to the gateway of %q is full; try again later", to)
		}
		return wire.Fail(wire.Code_CODE_BUSY, "%q is not reading what it is sent; try again later", to)
	}
	defer e.flushLater(callee)
	callee.mu.Lock()
	defer callee.mu.Unlock()
	if s.closed || callee.out.CloseReason() != nil {
		return wire.Fail(wire.Code_CODE_NOBODY, "%q has just left", to)
	}
	if callee.serving == nil {
		callee.serving = make(map[uint64]*request)
	}
	callee.lastRequestID++
	callee.serving[callee.lastRequestID] = r
	envelope.ID = callee.lastRequestID
	s.address(&envelope)
	callee.out.Forward(wire.KindRequest, envelope)
	return nil
}

// Reply passes on the client's reply to the request that was forwarded to it with the same id.
func (c *Client) Reply(in *codec.Envelope) {
	c.broker.metrics.messages[wire.KindReply].Inc()
	r := c.takeRequest(in.ID)
	if r == nil {
		return
	}
	forbidden := c.checkReplyTo(string(codec.ReplyTo(in.Content)))
	switch {
	case len(in.Failure) > 0:
		r.fail(calleeFailure(in.Failure))
	case forbidden != nil:
		r.fail(wire.Fail(wire.Code_CODE_HANDLER, "its reply was refused: %s", forbidden.Text))
	default:
		c.forwardReply(r, codec.Envelope{From: c.sender, Content: in.Content})
	}
}

// forwardReply passes a reply from e to the request's caller.
func (e *endpoint) forwardReply(r *request, envelope codec.Envelope) {
	if r.caller.shared && r.caller.out.Backlog() > 2*e.broker.settings.LinkBacklog {
		// The replies to one caller must not overfill, and so end, the trunk that all share.
		r.fail(wire.Fail(wire.Code_CODE_BUSY, "the reply was dropped, since the way between two gateways is full; try again later"))
		return
	}
	r.reply(envelope)
	e.flushLater(r.caller)
}

// takeRequest returns the request that a reply is for, or nil if that has ended already.
func (e *endpoint) takeRequest(id uint64) *request {
	e.mu.Lock()
	defer e.mu.Unlock()
	r := e.serving[id]
	delete(e.serving, id)
	if r == nil {
		e.broker.metrics.drop("late", 1)
	}
	return r
}

// calleeFailure decodes the failure that a callee reports. A callee may give only the codes that describe itself.
func calleeFailure(encoded []byte) *wire.Failure {
	var given wire.Failure
	err := proto.Unmarshal(encoded, &given)
	if err != nil || given.Code != wire.Code_CODE_BUSY && given.Code != wire.Code_CODE_LEFT {
		given.Code = wire.Code_CODE_HANDLER
	}
	return wire.Fail(given.Code, "%s", given.Text)
}

// reply gives the caller the request's one answer, without flushing it.
func (r *request) reply(envelope codec.Envelope) {
	envelope.ID = r.id
	r.caller.openRequests.Add(-1)
	r.caller.out.Forward(wire.KindReply, envelope)
}

func (r *request) fail(failure *wire.Failure) {
	r.reply(codec.Envelope{Failure: codec.Encode(failure)})
	r.caller.out.Flush()
	r.caller.broker.metrics.failed.WithLabelValues(failure.Code.Label()).Inc()
}

func everyRequest(*request) bool { return true }

// failRequests fails those of the requests that e serves for which the condition holds.
func (e *endpoint) failRequests(condition func(*request) bool, failure *wire.Failure) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for id, r := range e.serving {
		if condition(r) {
			delete(e.serving, id)
			r.fail(failure)
		}
	}
	if len(e.serving) == 0 {
		e.serving = nil
	}
}

// owesReplySince reports whether e has yet to answer a request from before t whose caller is still there.
func (e *endpoint) owesReplySince(t time.Time) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, r := range e.serving {
		if !r.began.After(t) && r.caller.out.CloseReason() == nil {
			return true
		}
	}
	return false
}
