package rig

import (
	"net"
	"sync"
	"testing"
)

// A Proxy forwards TCP connections to a target. A test puts one between a client and a server
// in order to cut or stall their connections.
type Proxy struct {
	listener   net.Listener
	target     string
	goroutines sync.WaitGroup

	mu      sync.Mutex
	resumed sync.Cond  // signalled when stalled becomes false
	conns   []net.Conn // two for each forwarded connection
	down    bool
	stalled bool
}

// NewProxy starts a proxy on a loopback port. It stops when the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	p := &Proxy{listener: listener, target: target}
	p.resumed.L = &p.mu
	p.goroutines.Go(p.acceptLoop)
	t.Cleanup(func() {
		listener.Close()
		p.SetDown(true)
		p.goroutines.Wait()
	})
	return p
}

// Addr returns the address that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut resets every connection, which loses the data in flight, and returns how many there were.
// It also ends a Stall. New connections are still accepted.
func (p *Proxy) Cut() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.(*net.TCPConn).SetLinger(0)
		conn.Close()
	}
	count := len(p.conns) / 2
	p.conns = nil
	p.stalled = false
	p.resumed.Broadcast()
	return count
}

// SetDown with true cuts every connection and closes new ones at once. With false it forwards new ones again.
func (p *Proxy) SetDown(down bool) {
	p.mu.Lock()
	p.down = down
	p.mu.Unlock()
	if down {
		p.Cut()
	}
}

// Stall stops forwarding what the target sends, as if the clients had stopped reading, until the next Cut.
// What the clients send still reaches the target.
func (p *Proxy) Stall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled = true
}

func (p *Proxy) acceptLoop() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.forward(client)
	}
}

// forward connects a new client to the target. It holds the lock throughout, so that a Cut cannot miss the connection.
func (p *Proxy) forward(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	target, err := net.Dial("tcp", p.target)
	if err != nil {
		client.Close()
		return
	}
	if p.down {
		client.Close()
		target.Close()
		return
	}
	p.conns = append(p.conns, client, target)
	p.goroutines.Go(func() { p.copy(target, client, false) })
	p.goroutines.Go(func() { p.copy(client, target, true) })
}

// copy forwards one direction of a connection until either side fails.
func (p *Proxy) copy(to, from net.Conn, canStall bool) {
	defer func() { _ = to.(*net.TCPConn).CloseWrite() }()
	buf := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buf)
		p.mu.Lock()
		for canStall && p.stalled {
			p.resumed.Wait()
		}
		p.mu.Unlock()
		_, writeErr := to.Write(buf[:n])
		if readErr != nil || writeErr != nil {
			return
		}
	}
}
