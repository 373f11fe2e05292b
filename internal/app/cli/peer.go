package cli

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// call runs do on a connection to the named Agent.
func (c *client) call(ctx context.Context, to string, do func(*callee) error) error {
	a, err := c.connect(ctx, agent.Config{})
	if err != nil {
		return err
	}
	defer a.Close()
	peer, err := a.Dial(ctx, to)
	if err != nil {
		return err
	}
	err = do(&callee{agent: a, name: to, peer: peer})
	switch failure, _ := errors.AsType[*wire.Failure](err); failure.GetCode() { // as a stream gives them
	case wire.Code_CODE_FORBIDDEN:
		return withStatus(statusRefused, err)
	case wire.Code_CODE_TIMEOUT:
		return withStatus(statusTimeout, err)
	default:
		return err
	}
}

// A callee is the other end of ping, cp or forward. It is dialled again if its connection has ended.
type callee struct {
	agent *agent.Agent
	name  string

	dialling sync.Mutex
	mu       sync.Mutex
	peer     *agent.Peer
}

func (c *callee) current() *agent.Peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.peer
}

func (c *callee) path() agent.Path { return c.current().Path() }

func (c *callee) OpenStream(ctx context.Context) (net.Conn, error) {
	if err := c.redial(ctx); err != nil {
		return nil, err
	}
	return c.current().OpenStream(ctx)
}

func (c *callee) redial(ctx context.Context) error {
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
