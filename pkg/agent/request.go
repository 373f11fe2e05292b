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
	defaultTimeout = 30 * time.Second
	// Past maxRequests in flight, callers wait. Handlers cannot, as they might
	// wait for each other, so they get room up to maxNested and then ErrBusy.
	maxRequests = 1024
	maxNested   = 8192
)

// An outcome ends a request.
type outcome struct {
	reply *Message
	err   error
}

// Request sends m to an Agent, or to one consumer of a queue, and returns the
// reply. It waits until ctx ends, or 30 s if ctx has no deadline. Its errors
// tell what happened: ErrNobody, ErrLeft, ErrBusy, ErrHandler, ErrTimeout or
// ErrDisconnected.
func (a *Agent) Request(ctx context.Context, to string, m *Message) (*Message, error) {
	if err := a.checkContext(ctx); err != nil {
		return nil, err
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

	a.mu.Lock()
	l, err := a.awaitLink(ctx, m, "earlier requests", func(l *link) bool { return inHandler(ctx) || len(l.requests) < maxRequests })
	if err == nil && len(l.requests) >= maxNested {
		err = fmt.Errorf("%w: this Agent's handlers have %d requests in flight; try again later", ErrBusy, maxNested)
	}
	if err != nil {
		a.mu.Unlock()
		return nil, err
	}
	id, result := a.nextID(), make(chan outcome, 1)
	l.requests[id] = result
	l.queueLive(wire.KindRequest, &codec.Envelope{To: []byte(to), ID: id, Timeout: millis(max(time.Until(deadline), 1)), Content: content})
	alone := len(l.requests) == 1
	a.mu.Unlock()
	l.flush(alone)

	defer stepAside(ctx)()
	select {
	case r := <-result:
		if r.err != nil {
			return nil, r.err
		}
		return r.reply, nil
	case <-ctx.Done():
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(l.requests, id)
		a.wake()
		return nil, interrupted(ctx, "a reply from "+to)
	}
}

// prepare refuses here what the gateway would refuse, and encodes the rest.
func (a *Agent) prepare(to string, m *Message) ([]byte, error) {
	if err := a.checkDestination(to); err != nil {
		return nil, err
	}
	return m.encode()
}

func (a *Agent) checkDestination(to string) error {
	if err := name.CheckDestination(to); err != nil {
		return sorted{ErrInvalid, err}
	}
	if claims := a.token.Load().Claims; to != name.Gateway && !token.MaySend(claims, to) {
		return errorOf(token.NoSendGrant(claims, to))
	}
	return nil
}

// awaitLink returns a link that has room for m. The caller holds a.mu.
func (a *Agent) awaitLink(ctx context.Context, m *Message, waitingFor string, room func(*link) bool) (*link, error) {
	err := a.await(ctx, waitingFor, func() bool {
		return a.offline || a.leaving || a.link != nil && room(a.link)
	})
	switch {
	case err != nil:
		return nil, err
	case a.leaving:
		return nil, ErrClosed
	case a.offline:
		return nil, errOffline
	}
	return a.link, checkBody(m.bodySize(), a.maxBody)
}

func checkBody(size, limit int) error {
	if size > limit {
		return fmt.Errorf("%w: a body of %d bytes, limit %d; split it or raise gateway.max-body", ErrTooLarge, size, limit)
	}
	return nil
}
