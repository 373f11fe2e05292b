package simulation

import (
	"context"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// tcpWindow is what an Agent's connection buffers in each direction before a write waits.
const tcpWindow = 128 << 10

// A network is TCP in memory.
type network struct {
	mu        sync.Mutex
	listeners map[string]*listener // by address
	conns     map[*conn]bool       // the ends that are open
	holds     map[*hold]bool
	lastPort  int
}

// A hold reports whether it keeps data from travelling from one end of a connection to the other.
// As in TCP, that data is not lost. It arrives once the hold is released, if the receiver is still open.
type hold func(from, to *conn) bool

// A machine is a place on the network, where one process runs at a time.
type machine struct {
	name    string
	ip      net.IP
	latency time.Duration // added to each connection that it has
}

// A host is one process's access to the network.
type host struct {
	network *network
	machine *machine
	dials   atomic.Int64 // connections that it has made
	dead    bool         // guarded by the network's mutex
}

var errRefused = os.NewSyscallError("connect", syscall.ECONNREFUSED)

func newNetwork() *network {
	return &network{listeners: make(map[string]*listener), conns: make(map[*conn]bool), holds: make(map[*hold]bool)}
}

// address returns where the machine's server listens.
func (m *machine) address() *net.TCPAddr { return &net.TCPAddr{IP: m.ip, Port: 4000} }

// hold applies h to present and future connections, until it is released.
func (n *network) hold(h hold) (release func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.holds[&h] = true
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.holds, &h)
		for c := range n.conns {
			c.changed.Broadcast()
		}
	}
}

// isolate holds all traffic to and from a machine.
func (n *network) isolate(m *machine) (release func()) {
	return n.hold(func(from, to *conn) bool { return from.host.machine == m || to.host.machine == m })
}

// isHeld needs the mutex held.
func (n *network) isHeld(from, to *conn) bool {
	for h := range n.holds {
		if (*h)(from, to) {
			return true
		}
	}
	return false
}

// connsOf returns the open ends on a machine.
func (n *network) connsOf(m *machine) (conns []*conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if c.host.machine == m {
			conns = append(conns, c)
		}
	}
	return conns
}

// reset fails the given ends. What was on its way to them is lost, and their peers are not told.
func (n *network) reset(ends ...*conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range ends {
		c.fail(errReset)
	}
}

// discard drops the data that is on its way from ends that are gone, where it matches.
// The end of a stream still arrives.
func (n *network) discard(matches hold) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if c.peer.err != nil && matches(c.peer, c) {
			c.incoming = slices.DeleteFunc(c.incoming, func(s segment) bool { return s.data != nil })
			c.incomingBytes = 0
		}
	}
}

// kill lets nothing more in or out of a process. With closeSockets its peers read to the end
// of each stream, as when the kernel outlives the process. Otherwise they hear nothing.
func (h *host) kill(closeSockets bool) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	h.dead = true
	for c := range n.conns {
		if c.host != h {
			continue
		}
		if closeSockets {
			c.transmit(nil)
		}
		c.fail(errReset)
	}
}

// connect makes a connection without waiting. It fails with os.ErrDeadlineExceeded
// if a hold would keep the attempt from getting an answer.
func (h *host) connect(address string, window int, instant bool) (net.Conn, error) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.listeners[address]
	if l == nil || h.dead {
		return nil, errRefused
	}
	n.lastPort++
	latency := h.machine.latency + l.host.machine.latency
	near := &conn{host: h, address: &net.TCPAddr{IP: h.machine.ip, Port: 10000 + n.lastPort%50000}}
	far := &conn{host: l.host, address: l.host.machine.address(), peer: near}
	near.peer = far
	if n.isHeld(near, far) || n.isHeld(far, near) {
		return nil, os.ErrDeadlineExceeded
	}
	if l.closed || l.host.dead {
		return nil, errRefused
	}
	for _, end := range []*conn{near, far} {
		end.changed = sync.NewCond(&n.mu)
		end.latency, end.window, end.instant = latency, window, instant
		n.conns[end] = true
	}
	h.dials.Add(1)
	l.backlog = append(l.backlog, far)
	l.changed.Broadcast()
	return near, nil
}

// dialGateway is an Agent's dialer. Like a kernel, it repeats an attempt that gets no answer.
func (h *host) dialGateway(ctx context.Context, _, address string) (net.Conn, error) {
	for {
		c, err := h.connect(address, tcpWindow, false)
		if !os.IsTimeout(err) {
			return c, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

// Dial is the NATS client's dialer. That client holds a mutex while it dials, shakes hands
// and writes. So a dial succeeds or fails at once, the handshake takes no time, and
// the connection's window has no limit.
func (h *host) Dial(_, address string) (net.Conn, error) { return h.connect(address, 0, true) }

// A listener accepts the connections to one machine. The network's mutex guards it.
type listener struct {
	host    *host
	changed *sync.Cond
	backlog []*conn
	closed  bool
}

// listen takes the place of any earlier listener on the machine.
func (h *host) listen() *listener {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	l := &listener{host: h, changed: sync.NewCond(&n.mu)}
	n.listeners[l.Addr().String()] = l
	return l
}

func (l *listener) Accept() (net.Conn, error) {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	for len(l.backlog) == 0 && !l.closed {
		l.changed.Wait()
	}
	if l.closed {
		return nil, net.ErrClosed
	}
	c := l.backlog[0]
	l.backlog = l.backlog[1:]
	return c, nil
}

func (l *listener) Close() error {
	l.changed.L.Lock()
	backlog := l.backlog
	l.backlog, l.closed = nil, true
	l.changed.Broadcast()
	l.changed.L.Unlock()
	for _, c := range backlog {
		c.Close()
	}
	return nil
}

func (l *listener) Addr() net.Addr { return l.host.machine.address() }
