package cli

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// withPeer connects an Agent, dials the Agent named to, and calls do with that peer connection.
func (c *client) withPeer(ctx context.Context, to string, do func(*peerConn) error) error {
	a, err := c.connect(ctx, agent.Config{})
	if err != nil {
		return err
	}
	defer a.Close()
	peer, err := a.Dial(ctx, to)
	if err != nil {
		return err
	}
	err = do(&peerConn{agent: a, name: to, peer: peer})
	failure, _ := errors.AsType[*wire.Failure](err) // a stream reports these, not the errors that statusOf knows
	switch failure.GetCode() {
	case wire.Code_CODE_FORBIDDEN:
		return withStatus(statusRefused, err)
	case wire.Code_CODE_TIMEOUT:
		return withStatus(statusTimeout, err)
	default:
		return err
	}
}

// A peerConn is the connection of ping, cp or forward to the other Agent. It redials if the connection has ended.
type peerConn struct {
	agent *agent.Agent
	name  string

	dialling sync.Mutex // held during a dial, so that only one runs at a time
	mu       sync.Mutex // guards peer
	peer     *agent.Peer
}

func (c *peerConn) current() *agent.Peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.peer
}

func (c *peerConn) path() agent.Path { return c.current().Path() }

func (c *peerConn) OpenStream(ctx context.Context) (net.Conn, error) {
	if err := c.redial(ctx); err != nil {
		return nil, err
	}
	return c.current().OpenStream(ctx)
}

// redial replaces the peer connection if it has ended.
func (c *peerConn) redial(ctx context.Context) error {
	c.dialling.Lock()
	defer c.dialling.Unlock()
	select {
	case <-c.current().Done():
	default:
		return nil
	}
	peer, err := c.agent.Dial(ctx, c.name)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.peer = peer
	}
	return err
}
