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

const handlerPatience = 5 * time.Second

// A flow is a link's credit for notifications to one destination. It exists only
// while some is spent. Agent.mu guards it.
type flow struct {
	head  []byte // of the last frame, which serves while the content keeps its size
	size  int
	spent int
	stuck bool // handlers no longer wait for it
}

// Notify sends m to whoever is at the destination now: an Agent, one consumer
// of a queue, or all subscribers of a topic. It arrives at most once, in order,
// and is never stored; if nobody is there it is dropped.
//
// Notify waits only while there is no link, or while this one destination is
// behind with what this Agent sent it. A handler gets ErrBusy instead once the
// destination has taken nothing for 5 s, as it may be waiting for this very handler.
func (a *Agent) Notify(ctx context.Context, to string, m *Message) error {
	if err := a.checkContext(ctx); err != nil {
		return err
	}
	if err := a.checkReplyTo(m); err != nil {
		return err
	}
	var content codec.Content
	if err := m.view(&content); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	f, err := a.awaitFlow(ctx, to, m)
	if err != nil {
		return err
	}
	size := content.Size()
	f.spent += wire.LiveCost(size)
	if f.head == nil || size != f.size {
		f.head, f.size = (&codec.Envelope{To: []byte(to)}).AppendHead(f.head[:0], wire.KindNotify, size), size
	}
	a.link.out.Send(size, func(b []byte) []byte { return content.Append(append(b, f.head...)) })
	return nil
}

// awaitFlow returns one of a.link's that has credit. The caller holds a.mu.
func (a *Agent) awaitFlow(ctx context.Context, to string, m *Message) (*flow, error) {
	if l := a.link; l != nil && !a.offline && !a.leaving {
		if f := l.flows[to]; f != nil && l.hasCredit(f) { // whose destination has been checked
			return f, checkBody(m.bodySize(), a.maxBody)
		}
	}
	if err := a.checkDestination(to); err != nil {
		return nil, err
	}
	var patience *time.Timer
	l, err := a.awaitLink(ctx, m, "the destination to catch up", func(l *link) bool {
		f := l.flows[to]
		if patience == nil && !l.hasCredit(f) && inHandler(ctx) {
			patience = time.AfterFunc(handlerPatience, func() { a.markStuck(to) })
		}
		return l.hasCredit(f) || f.stuck && inHandler(ctx)
	})
	if patience != nil {
		patience.Stop()
	}
	switch {
	case err != nil:
		return nil, err
	case !l.hasCredit(l.flows[to]):
		return nil, fmt.Errorf("%w: %q has taken no notifications for %v; drop this one, or use Send", ErrBusy, to, handlerPatience)
	case l.flows[to] == nil:
		l.flows[to] = new(flow)
	}
	return l.flows[to], nil
}

func (l *link) hasCredit(f *flow) bool { return f == nil || f.spent < int(l.welcome.Window) }

func (a *Agent) markStuck(to string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if l := a.link; l != nil && !l.hasCredit(l.flows[to]) {
		l.flows[to].stuck = true
		a.wake()
	}
}

func (a *Agent) onCredit(l *link, credit *wire.Credit) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if f := l.flows[credit.To]; f != nil {
		f.spent, f.stuck = f.spent-int(credit.Live), false
		if f.spent <= 0 {
			delete(l.flows, credit.To)
		}
		a.wake()
	}
}

// checkReplyTo refuses a notification that the gateway would drop, since that has no answer to tell of it.
func (a *Agent) checkReplyTo(m *Message) error {
	if m == nil || m.ReplyTo == "" {
		return nil
	}
	claims := a.token.Load().Claims
	return errorOf(token.CheckReplyTo(claims, name.Instance(claims.Name, a.instance), m.ReplyTo))
}
