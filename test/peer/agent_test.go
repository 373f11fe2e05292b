//go:build unix

package peer

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/nettest"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

func (c *cluster) agent(name string, config agent.Config, tokenFlags ...string) *agent.Agent {
	c.t.Helper()
	config.Server, config.Token = c.server, c.user(here{}, name, tokenFlags...).token
	a, err := agent.Connect(rig.Context(c.t), config)
	rig.Check(c.t, err)
	c.t.Cleanup(a.Close)
	return a
}

func connect(t *testing.T, caller, callee *agent.Agent) (near, far *agent.Peer) {
	t.Helper()
	listener, err := callee.Listen(nil)
	rig.Check(t, err)
	defer listener.Close()
	near, err = caller.Dial(rig.Context(t), callee.Name())
	rig.Check(t, err)
	far, err = listener.Accept(rig.Context(t))
	rig.Check(t, err)
	return near, far
}

func streams(t *testing.T, near, far *agent.Peer) (opened, accepted net.Conn) {
	t.Helper()
	opened, err := near.OpenStream(rig.Context(t))
	rig.Check(t, err)
	accepted, err = far.AcceptStream(rig.Context(t))
	rig.Check(t, err)
	return opened, accepted
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func TestStreamsAreNetConns(t *testing.T) {
	c := newCluster(t, here{})
	near, far := connect(t, c.agent("a", agent.Config{}), c.agent("b", agent.Config{}))
	nettest.TestConn(t, func() (a, b net.Conn, stop func(), err error) {
		a, b = streams(t, near, far)
		return a, b, func() {
			a.Close()
			b.Close()
		}, nil
	})
}

func TestTheCalleeDecides(t *testing.T) {
	c, ctx := newCluster(t, here{}), rig.Context(t)
	callee, stranger, friend := c.agent("door", agent.Config{}), c.agent("stranger", agent.Config{}), c.agent("friend", agent.Config{}, "--shared")
	_, err := friend.Dial(ctx, "door")
	wantError(t, err, agent.ErrForbidden)

	listener, err := callee.Listen(func(caller string) bool { return caller == "friend" })
	rig.Check(t, err)
	_, err = callee.Listen(nil)
	wantError(t, err, agent.ErrInvalid)
	_, err = stranger.Dial(ctx, "door")
	wantError(t, err, agent.ErrForbidden)
	_, err = friend.Dial(ctx, "door")
	rig.Check(t, err)
	accepted, err := listener.Accept(ctx)
	if err != nil || accepted.Name() != friend.Name() {
		t.Fatalf("accepted %v, %v; want %s", accepted, err, friend.Name())
	}

	unaccepted, err := friend.Dial(ctx, "door")
	rig.Check(t, err)
	listener.Close()
	_, err = unaccepted.AcceptStream(ctx)
	wantError(t, err, agent.ErrLeft)
	_, err = listener.Accept(ctx)
	wantError(t, err, agent.ErrClosed)
	_, err = friend.Dial(ctx, "door")
	wantError(t, err, agent.ErrForbidden)
}

func TestDiallingNeitherReachesNorWaitsForHandlers(t *testing.T) {
	c, ctx := newCluster(t, here{}), rig.Context(t)
	handled := make(chan string, 3)
	callee := c.agent("b", agent.Config{Workers: 1, Handlers: map[string]agent.Handler{
		"*": func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
			handled <- m.Type
			<-ctx.Done()
			return nil, nil
		},
	}})
	caller := c.agent("a", agent.Config{})
	rig.Check(t, caller.Notify(ctx, "b", &agent.Message{Type: "block"}))
	rig.Next(t, handled)
	connect(t, caller, callee)

	_, err := callee.Listen(nil)
	rig.Check(t, err)
	for _, kind := range []string{"mooring.peer", "mooring.other"} {
		_, err := caller.Request(ctx, "b", &agent.Message{Type: kind, Body: []byte("rubbish")})
		wantError(t, err, agent.ErrHandler)
	}
	if len(handled) > 0 {
		t.Errorf("a handler got %s", <-handled)
	}
}

func TestClosingAnAgentEndsItsPeers(t *testing.T) {
	c, ctx := newCluster(t, here{}), rig.Context(t)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	caller, callee := c.agent("a", agent.Config{NoLogin: true}), c.agent("b", agent.Config{})
	defer callee.Close()
	near, far := connect(t, caller, callee)
	brief, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	_, err := near.ReceiveDatagram(brief)
	wantError(t, err, agent.ErrTimeout)
	wantError(t, near.SendDatagram(make([]byte, agent.MaxDatagram+1)), agent.ErrTooLarge)

	caller.Close()
	_, err = near.OpenStream(ctx)
	wantError(t, err, agent.ErrClosed)
	_, err = caller.Dial(ctx, "b")
	wantError(t, err, agent.ErrClosed)
	_, err = far.ReceiveDatagram(ctx)
	wantError(t, err, agent.ErrLeft)
}

// Login and peers share one socket and its reader.
func TestAFloodedStreamLeavesHeartbeatsAndMessagesAlone(t *testing.T) {
	c, ctx := newCluster(t, here{}), rig.Context(t)
	config := agent.Config{Schedule: agent.Schedule{Heartbeat: time.Second}}
	caller, callee := c.agent("a", config), c.agent("b", config)
	near, far := connect(t, caller, callee)
	rig.Eventually(t, "the path is direct", func() bool { return near.Path().Direct && callee.Status().Classified() })
	opened, accepted := streams(t, near, far)
	var flood sync.WaitGroup
	defer flood.Wait()
	defer near.Close()
	flood.Go(func() { _, _ = io.Copy(opened, zeros{}) })
	flood.Go(func() { _, _ = io.Copy(io.Discard, accepted) })

	before := callee.Status()
	rig.Eventually(t, "a heartbeat is answered", func() bool { return callee.Status().RTT != before.RTT })
	if after := callee.Status(); after.State != agent.Heartbeating || after.Local != before.Local {
		t.Errorf("the session went from %+v to %+v", before, after)
	}
	_, err := caller.Request(ctx, "b", nil)
	wantError(t, err, agent.ErrHandler) // its answer, since it has none
}

type zeros struct{}

func (zeros) Read(b []byte) (int, error) {
	clear(b)
	return len(b), nil
}
