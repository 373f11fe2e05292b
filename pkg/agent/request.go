package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// defaultTimeout applies to a request whose context has no deadline.
	defaultTimeout = 30 * time.Second
	// With maxRequests in flight, further callers wait. Handlers must not wait, since the replies
	// might depend on them, so they may go on up to maxHandlerRequests and then get ErrBusy.
	maxRequests        = 1024
	maxHandlerRequests = 8192
)

// A requestResult ends a request. The Reactor sends it when the reply arrives, and the Connector
// when the connection is lost.
type requestResult struct {
	reply *Message
	err   error
}

// Request sends m to an Agent, or to one consumer of a queue, and returns the reply. It waits
// until ctx ends, or for 30 s if ctx has no deadline. A request is never stored or sent twice.
//
// The error tells what happened to the request:
//
//   - [ErrNobody]: nobody is connected under that name, or consumes that queue.
//   - [ErrBusy]: too many requests are waiting already.
//   - [ErrHandler]: the receiver's handler failed.
//   - [ErrLeft]: the receiver disconnected before it replied.
//   - [ErrDisconnected]: this Agent is offline, or lost its connection before the reply came.
//   - [ErrTimeout]: no reply came in time.
//
// After the last three, the receiver may or may not have handled the request.
func (a *Agent) Request(ctx context.Context, to string, m *Message) (*Message, error) {
	if err := a.checkContext(ctx); err != nil {
		return nil, err
	}
	if m != nil && m.Retain {
		return nil, fmt.Errorf("%w: a request cannot be retained; use Send", ErrInvalid)
	}
	content, err := a.prepare(to, m)
	if err != nil {
		return nil, err
	}
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(defaultTimeout)
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}

	// Register the request under a new id, and send it.
	hasCapacity := func(conn *connection) bool { return inHandler(ctx) || len(conn.requests) < maxRequests }
	a.mu.Lock()
	conn, err := a.awaitConnection(ctx, m, "earlier requests", hasCapacity)
	if err == nil && len(conn.requests) >= maxHandlerRequests {
		err = fmt.Errorf("%w: this Agent's handlers have %d requests in flight; try again later", ErrBusy, maxHandlerRequests)
	}
	if err != nil {
		a.mu.Unlock()
		return nil, err
	}
	a.stats.Requested++
	id := a.nextID()
	result := make(chan requestResult, 1) // buffered, so that the Reactor never blocks on it
	conn.requests[id] = result
	timeout := millis(max(time.Until(deadline), 1)) // for the gateway, and for the context of the receiver's handler
	conn.queueEnvelope(wire.KindRequest, &codec.Envelope{To: []byte(to), ID: id, Timeout: timeout, Content: content})
	alone := len(conn.requests) == 1
	a.mu.Unlock()
	conn.flush(alone)

	// Wait for onMessage to match a reply to the id.
	defer releaseSlot(ctx)()
	select {
	case r := <-result:
		if r.err != nil {
			return nil, r.err
		}
		return r.reply, nil
	case <-ctx.Done():
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(conn.requests, id)
		a.wake()
		return nil, interrupted(ctx, "a reply from "+to)
	}
}

// prepare encodes m, after making the checks for which the gateway would refuse it.
func (a *Agent) prepare(to string, m *Message) ([]byte, error) {
	if err := a.checkDestination(to); err != nil {
		return nil, err
	}
	return m.encode()
}

// checkDestination checks that the name is well formed, and that the token may send to it.
func (a *Agent) checkDestination(to string) error {
	if err := name.CheckDestination(to); err != nil {
		return sentinelError{ErrInvalid, err}
	}
	if claims := a.token.Load().Claims; to != name.Gateway && !token.MaySend(claims, to) {
		return errorOf(token.NoSendGrant(claims, to))
	}
	return nil
}

// awaitConnection waits for a connection that has capacity for m, and checks m's size against that
// gateway's limit. The caller holds a.mu.
func (a *Agent) awaitConnection(
	ctx context.Context, m *Message, waitingFor string, hasCapacity func(*connection) bool,
) (*connection, error) {
	err := a.await(ctx, waitingFor, func() bool {
		return a.offline || a.closing || (a.conn != nil && hasCapacity(a.conn))
	})
	switch {
	case err != nil:
		return nil, err
	case a.closing:
		return nil, ErrClosed
	case a.offline:
		return nil, errOffline
	}
	return a.conn, checkBody(m.bodySize(), a.maxBody)
}

func checkBody(size, limit int) error {
	if size > limit {
		return fmt.Errorf("%w: a body of %d bytes, limit %d; split it or raise gateway.max-body", ErrTooLarge, size, limit)
	}
	return nil
}
