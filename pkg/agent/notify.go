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

// handlerStallTimeout is how long a handler's Notify waits for a destination that takes nothing.
const handlerStallTimeout = 5 * time.Second

// A notifyFlow is the sending side of flow control, for the notifications to one destination. The
// gateway returns credit as it passes them on. A notifyFlow exists only while some credit is
// spent. Agent.mu guards it.
type notifyFlow struct {
	head  []byte // the last frame's bytes before the content; reused while the content's size stays the same
	size  int    // of the last content
	spent int
	stuck bool // no credit has come back for handlerStallTimeout, so handlers no longer wait for it
}

// Notify sends m to whoever is at the destination now: an Agent, one consumer of a queue, or all
// subscribers of a topic. The message arrives at most once and in order, and is never stored. If
// nobody is there it is dropped, so a nil error does not mean that it arrived.
//
// Notify waits only while there is no connection to a gateway, or while this destination has
// fallen behind with this Agent's notifications. Called from a handler, it fails with [ErrBusy] once
// the destination has taken nothing for 5 s, since the destination may be waiting for that handler.
//
// A retained value must be stored. So for a message with Retain, Notify is [Agent.SendSync].
func (a *Agent) Notify(ctx context.Context, to string, m *Message) error {
	if err := a.checkContext(ctx); err != nil {
		return err
	}
	if m != nil && m.Retain {
		_, err := a.SendSync(ctx, to, m)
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
	a.stats.Notified++
	size := content.Size()
	f.spent += wire.LiveCost(size)
	if f.head == nil || size != f.size {
		f.head = (&codec.Envelope{To: []byte(to)}).AppendHead(f.head[:0], wire.KindNotify, size)
		f.size = size
	}
	a.conn.out.Send(size, func(b []byte) []byte { return content.Append(append(b, f.head...)) })
	return nil
}

// awaitFlow waits until the current connection has credit for the destination. The caller holds a.mu.
func (a *Agent) awaitFlow(ctx context.Context, to string, m *Message) (*notifyFlow, error) {
	if conn := a.conn; conn != nil && !a.offline && !a.closing {
		if f := conn.flows[to]; f != nil && conn.hasCredit(f) { // the fast path: a flow's destination has been checked before
			return f, checkBody(m.bodySize(), a.maxBody)
		}
	}
	if err := a.checkDestination(to); err != nil {
		return nil, err
	}
	var stallTimer *time.Timer
	conn, err := a.awaitConnection(ctx, m, "the destination to catch up", func(conn *connection) bool {
		f := conn.flows[to]
		if stallTimer == nil && !conn.hasCredit(f) && inHandler(ctx) {
			stallTimer = time.AfterFunc(handlerStallTimeout, func() { a.markStuck(to) })
		}
		return conn.hasCredit(f) || (f.stuck && inHandler(ctx))
	})
	if stallTimer != nil {
		stallTimer.Stop()
	}
	switch {
	case err != nil:
		return nil, err
	case !conn.hasCredit(conn.flows[to]):
		return nil, fmt.Errorf("%w: %q has taken no notifications for %v; drop this one, or use Send",
			ErrBusy, to, handlerStallTimeout)
	case conn.flows[to] == nil:
		conn.flows[to] = new(notifyFlow)
	}
	return conn.flows[to], nil
}

func (conn *connection) hasCredit(f *notifyFlow) bool {
	return f == nil || f.spent < int(conn.welcome.Window)
}

// markStuck makes handlers stop waiting for a destination that still has no credit.
func (a *Agent) markStuck(to string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if conn := a.conn; conn != nil && !conn.hasCredit(conn.flows[to]) {
		conn.flows[to].stuck = true
		a.wake()
	}
}

// onCredit takes back the credit for notifications that the gateway has passed on.
func (a *Agent) onCredit(conn *connection, credit *wire.Credit) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if f := conn.flows[credit.To]; f != nil {
		f.spent -= int(credit.Live)
		f.stuck = false
		if f.spent <= 0 {
			delete(conn.flows, credit.To)
		}
		a.wake()
	}
}

// checkReplyTo fails for a ReplyTo that the token does not allow. The gateway would drop such a
// notification, and could not tell the sender, because notifications get no answer.
func (a *Agent) checkReplyTo(m *Message) error {
	if m == nil || m.ReplyTo == "" {
		return nil
	}
	claims := a.token.Load().Claims
	return errorOf(token.CheckReplyTo(claims, name.Instance(claims.Name, a.instance), m.ReplyTo))
}
