package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mooring/mooring/internal/client/peer"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// maxCallers bounds both the callers that await a decision and those that await Accept.
const maxCallers = 128

// A Listener accepts the peer connections that other Agents dial.
type Listener struct {
	agent *Agent
	host  *peer.Host
	allow func(caller string) bool

	// Guarded by Agent.mu.
	deciding int          // callers on whom allow has yet to decide
	waiting  []*peer.Conn // for Accept
}

// Listen lets other Agents dial this one. An Agent has one Listener at a time.
//
// The function allow decides whether to accept each caller, before the caller learns any of this
// Agent's addresses. It is given the name in the caller's token, without the instance that a shared
// token adds. Its calls may overlap, and [Agent.Close] waits for them. If allow is nil, anyone whose
// token may send to this Agent is accepted.
func (a *Agent) Listen(allow func(caller string) bool) (*Listener, error) {
	host, err := a.peerHost()
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.peers.listener != nil {
		return nil, fmt.Errorf("%w: the Agent has a Listener already; close that first", ErrInvalid)
	}
	l := &Listener{agent: a, host: host, allow: allow}
	a.peers.listener = l
	return l, nil
}

// Accept waits for the next connection, and returns it.
func (l *Listener) Accept(ctx context.Context) (*Peer, error) {
	a := l.agent
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.await(ctx, "a caller", func() bool { return l.closed() || len(l.waiting) > 0 }); err != nil {
		return nil, err
	}
	if l.closed() {
		return nil, ErrClosed
	}
	return &Peer{popFront(&l.waiting)}, nil
}

// Close declines further callers. Connections that Accept has returned stay open.
func (l *Listener) Close() {
	a := l.agent
	a.mu.Lock()
	defer a.mu.Unlock()
	if !l.closed() {
		a.peers.listener = nil
		for _, conn := range l.waiting {
			conn.Abort()
		}
		a.wake()
	}
}

// closed reports whether Close has been called. The caller holds Agent.mu.
func (l *Listener) closed() bool { return l.agent.peers.listener != helloHandler(l) }

// onHello answers a caller's request for a connection, in the background. It is called with Agent.mu held.
func (l *Listener) onHello(d *delivery, m *Message) {
	a := l.agent
	l.waiting = slices.DeleteFunc(l.waiting, func(conn *peer.Conn) bool { return conn.Err() != nil })
	if l.deciding >= maxCallers || len(l.waiting) >= maxCallers {
		d.answer(nil, wire.Fail(wire.Code_CODE_BUSY, "%s has %d callers waiting; try again later", a.name, maxCallers))
		return
	}
	l.deciding++
	a.peers.goroutines.Go(func() { // not in the pool, where it could wait behind handlers
		reply, err := l.decide(m)
		a.mu.Lock()
		defer a.mu.Unlock()
		l.deciding--
		if failure, ok := errors.AsType[*wire.Failure](err); ok {
			d.answer(nil, failure)
		} else if err != nil {
			d.answer(nil, wire.Fail(wire.Code_CODE_LEFT, "%s cannot take the connection: %v", a.name, err))
		} else {
			_ = d.reply(&Message{Body: reply}) // if the reply cannot be sent, the caller is told
		}
	})
}

// decide returns the reply that accepts or declines a caller's hello.
func (l *Listener) decide(m *Message) ([]byte, error) {
	if caller := name.Base(m.From); l.allow != nil && !l.allow(caller) {
		return peer.Decline("%s declines connections from %s", l.agent.name, caller), nil
	}
	return l.host.Answer(m.From, m.Body, func(conn *peer.Conn) {
		l.agent.mu.Lock()
		defer l.agent.mu.Unlock()
		if l.closed() {
			conn.Abort()
			return
		}
		l.waiting = append(l.waiting, conn)
		l.agent.wake()
	})
}
