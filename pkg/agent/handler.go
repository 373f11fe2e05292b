package agent

import (
	"context"
	"fmt"
	"runtime/debug"
)

// A Handler handles one received message. What happens to its results depends on the message:
//
//   - For a request, the reply, which may be nil, goes to the caller. An error or a panic fails the
//     request with [ErrHandler]. The context ends when the request times out.
//   - For a persistent message, a nil error acknowledges it, unless the subscription has [ClientAck].
//     An error or a panic rejects it, and it is delivered again later; see also [RetryAfter].
//   - For a notification, an error is only logged.
//
// If a persistent message or a notification has a ReplyTo, a reply that is not nil is sent there.
//
// One sender's notifications and persistent messages are handled one at a time, in order. Requests
// are handled concurrently. [SubscribeOptions].Concurrency changes both.
//
// A handler may call the Agent, even to send a request to its own caller.
// It must pass ctx to such calls, so that other handlers can run while it waits; see [Config].Workers.
type Handler func(ctx context.Context, m *Message) (reply *Message, err error)

type agentKey struct{}

// FromContext returns the Agent whose handler was given ctx, or a context derived
// from it. For any other context it returns nil.
func FromContext(ctx context.Context) *Agent {
	a, _ := ctx.Value(agentKey{}).(*Agent)
	return a
}

// handle is the Handler of the inbox and the mailbox. It picks one of Config.Handlers by the message's type.
func (a *Agent) handle(ctx context.Context, m *Message) (*Message, error) {
	if handler := a.handlers[m.Type]; handler != nil {
		return handler(ctx, m)
	}
	if a.fallback != nil {
		return a.fallback(ctx, m)
	}
	return nil, fmt.Errorf("%s has no handler for type %q", a.name, m.Type)
}

// handlersStopped reports whether the handlers' context has ended, because the Agent is closing.
func (a *Agent) handlersStopped() bool { return a.pool.ctx.Err() != nil }

// runHandler calls a handler on a worker of the pool, and turns a panic into an error. If the message
// is not a request, it also sends the handler's reply to ReplyTo. The caller must not hold a.mu.
func (a *Agent) runHandler(ctx context.Context, handler Handler, m *Message) (reply *Message, err error) {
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
		return nil, err // the request has timed out already, or the Agent is closing
	}
	reply, err = handler(ctx, m)
	if err != nil && !m.IsRequest() {
		a.log.Warn("a handler failed", "type", m.Type, "from", m.From, "cause", err)
	}
	if err == nil && reply != nil && !m.IsRequest() && m.ReplyTo != "" {
		// The work is done, so a reply that cannot be sent is no reason to do it again.
		// For the same reason it is sent even if Close has ended ctx meanwhile.
		if err := a.sendReply(ctx, m, reply); err != nil {
			a.log.Warn("a reply was not stored", "to", m.ReplyTo, "cause", err)
		}
	}
	return reply, err
}
