package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/mooring/mooring/internal/name"
	"github.com/mooring/mooring/internal/token"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	defaultTimeout  = 30 * time.Second
	handlerPatience = 5 * time.Second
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

// Notify sends m to whoever is at the destination now: an Agent, one consumer
// of a queue, or all subscribers of a topic. It arrives at most once, in order,
// and is never stored; if nobody is there it is dropped.
//
// Notify waits only while there is no link, or while this one destination is
// behind with what this Agent sent it. A handler gets ErrBusy instead once the
// destination has taken nothing for 5 s, as it may be waiting for this very handler.
func (a *Agent) Notify(ctx context.Context, to string, m *Message) error {
	content, err := a.prepare(to, m)
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	var patience *time.Timer
	l, err := a.awaitLink(ctx, m, "the destination to catch up", func(l *link) bool {
		if patience == nil && !l.hasCredit(to) && inHandler(ctx) {
			patience = time.AfterFunc(handlerPatience, func() { a.markStuck(to) })
		}
		return l.hasCredit(to) || l.stuck[to] && inHandler(ctx)
	})
	if patience != nil {
		patience.Stop()
	}
	if err != nil {
		return err
	}
	if !l.hasCredit(to) {
		return fmt.Errorf("%w: %q has taken no notifications for %v; drop this one, or use Send", ErrBusy, to, handlerPatience)
	}
	l.spent[to] += wire.LiveCost(len(content))
	l.sendLive(wire.KindNotify, &wire.Live{To: []byte(to), Content: content})
	return nil
}

func (l *link) hasCredit(to string) bool { return l.spent[to] < int(l.welcome.Window) }

func (a *Agent) markStuck(to string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if l := a.link; l != nil && !l.hasCredit(to) {
		l.stuck[to] = true
		a.wake()
	}
}

func (a *Agent) onCredit(l *link, credit *wire.Credit) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(l.stuck, credit.To)
	if l.spent[credit.To] -= int(credit.Live); l.spent[credit.To] <= 0 {
		delete(l.spent, credit.To)
	}
	a.wake()
}

// Request sends m to an Agent, or to one consumer of a queue, and returns the
// reply. It waits until ctx ends, or 30 s if ctx has no deadline. Its errors
// tell what happened: ErrNobody, ErrLeft, ErrBusy, ErrHandler, ErrTimeout or
// ErrDisconnected.
func (a *Agent) Request(ctx context.Context, to string, m *Message) (*Message, error) {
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
	l.sendLive(wire.KindRequest, &wire.Live{To: []byte(to), ID: id, Timeout: millis(max(time.Until(deadline), 1)), Content: content})
	a.mu.Unlock()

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
	if err := name.CheckDestination(to); err != nil {
		return nil, sorted{ErrInvalid, err}
	}
	if to != name.Gateway && !token.MaySend(a.token.Claims, to) {
		return nil, errorOf(token.NoSendGrant(a.token.Claims, to))
	}
	return m.encode()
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
