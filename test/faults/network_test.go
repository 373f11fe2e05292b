//go:build linux

package faults

import (
	"context"
	"net"
	"sync"

	"github.com/mooring/mooring/internal/testkit/natlab"
)

// A faultyNetwork opens one Agent's connections, and can make that Agent stop reading or writing.
type faultyNetwork struct {
	host *natlab.Host

	mu      sync.Mutex
	current *faultyConn
	resumed chan struct{} // closed by resume, and nil unless reading has stopped
	muted   bool
}

// stopReading holds back all that arrives, and any new connection, until resume.
// The Agent goes on writing, so the gateway still gets its pings.
func (n *faultyNetwork) stopReading() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.resumed = make(chan struct{})
}

// freeze also discards all that the Agent writes, as if its process had been suspended.
func (n *faultyNetwork) freeze() {
	n.stopReading()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.muted = true
}

func (n *faultyNetwork) resume() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.resumed != nil {
		close(n.resumed)
	}
	n.resumed, n.muted = nil, false
}

// cut closes the present connection. The Agent never sees what was being held back.
func (n *faultyNetwork) cut() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.current.wasCut = true
	n.current.Close()
}

func (n *faultyNetwork) awaitResume() {
	n.mu.Lock()
	resumed := n.resumed
	n.mu.Unlock()
	if resumed != nil {
		<-resumed
	}
}

func (n *faultyNetwork) dial(ctx context.Context, _, address string) (net.Conn, error) {
	n.awaitResume()
	conn, err := dialSmall(ctx, n.host, address)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.current = &faultyConn{Conn: conn, network: n}
	return n.current, nil
}

// dialSmall opens a connection with a small receive buffer, so that the gateway soon notices if it is not read.
func dialSmall(ctx context.Context, host *natlab.Host, address string) (net.Conn, error) {
	conn, err := host.DialTCP(ctx, address)
	if err != nil {
		return nil, err
	}
	if err := conn.(*net.TCPConn).SetReadBuffer(128 << 10); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

type faultyConn struct {
	net.Conn
	network *faultyNetwork
	wasCut  bool // guarded by network.mu
}

// Read waits after reading rather than before, because the Agent is usually inside Read already when it is stopped.
func (c *faultyConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.network.awaitResume()
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if c.wasCut {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *faultyConn) Write(b []byte) (int, error) {
	c.network.mu.Lock()
	muted := c.network.muted
	c.network.mu.Unlock()
	if muted {
		return len(b), nil
	}
	return c.Conn.Write(b)
}
