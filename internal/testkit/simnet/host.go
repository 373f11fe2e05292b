package simnet

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/mooring/mooring/internal/transport/socket"
)

const (
	queueLength        = 4096 // how many datagrams may wait in a socket
	firstEphemeralPort = 32768
)

// A Host is a machine on the Internet, and implements socket.Network. Routers and bad links affect only its UDP.
type Host struct {
	in     *Internet
	ips    []netip.Addr
	router *router
	link   Link
	port   uint16 // the last ephemeral port that was given out
	udp    map[netip.AddrPort]*conn
	tcp    map[uint16]*listener
}

// SetLink changes the host's connection.
func (h *Host) SetLink(l Link) {
	h.in.mu.Lock()
	defer h.in.mu.Unlock()
	h.link = l
}

// Rebind makes the host's NAT forget its mappings and take a new public address.
func (h *Host) Rebind(public string) {
	h.in.mu.Lock()
	defer h.in.mu.Unlock()
	delete(h.in.hosts, h.router.public)
	h.router.public = netip.MustParseAddr(public)
	h.in.hosts[h.router.public] = h
	h.router.forget()
}

// Sockets returns how many UDP sockets are open.
func (h *Host) Sockets() int {
	h.in.mu.Lock()
	defer h.in.mu.Unlock()
	return len(h.udp)
}

func wildcard(port uint16) netip.AddrPort { return netip.AddrPortFrom(netip.IPv6Unspecified(), port) }

// ListenUDP implements socket.Network.
func (h *Host) ListenUDP(addr netip.AddrPort) (socket.Conn, error) {
	h.in.mu.Lock()
	defer h.in.mu.Unlock()
	port := addr.Port()
	if port == 0 {
		h.port = max(h.port+1, firstEphemeralPort)
		port = h.port
	}
	switch ip := addr.Addr(); {
	case !ip.IsValid() || ip.IsUnspecified():
		addr = wildcard(port)
	case slices.Contains(h.ips, ip):
		addr = netip.AddrPortFrom(ip, port)
	default:
		return nil, fmt.Errorf("listen udp %v: %w", addr, syscall.EADDRNOTAVAIL)
	}
	if h.udp[addr] != nil || h.udp[wildcard(port)] != nil {
		return nil, fmt.Errorf("listen udp %v: %w", addr, syscall.EADDRINUSE)
	}
	h.udp[addr] = &conn{host: h, addr: addr, ready: make(chan struct{}, 1)}
	return h.udp[addr], nil
}

// send passes a datagram through the host's router and link. Like receive, it runs under the Internet's lock.
func (h *Host) send(p Packet) {
	ok := true
	if h.router != nil {
		p, ok = h.router.outbound(p)
	}
	if ok && (h.in.filter == nil || h.in.filter(p)) {
		h.in.cross(h.link, func() { h.in.route(p) })
	}
}

func (h *Host) receive(p Packet) {
	ok := true
	if h.router != nil {
		p, ok = h.router.inbound(p)
	}
	c := h.udp[p.To]
	if c == nil {
		c = h.udp[wildcard(p.To.Port())]
	}
	if ok && c != nil && len(c.queue) < queueLength {
		c.queue = append(c.queue, p)
		c.signal()
	}
}

type conn struct {
	host  *Host
	addr  netip.AddrPort
	queue []Packet
	ready chan struct{}
}

func (c *conn) Addr() netip.AddrPort { return c.addr }

func (c *conn) closed() bool { return c.host.udp[c.addr] != c }

func (c *conn) signal() {
	select {
	case c.ready <- struct{}{}:
	default:
	}
}

func (c *conn) Read(b []byte) (int, socket.Path, error) {
	mu := &c.host.in.mu
	mu.Lock()
	defer mu.Unlock()
	for len(c.queue) == 0 && !c.closed() {
		mu.Unlock()
		<-c.ready
		mu.Lock()
	}
	if c.closed() {
		return 0, socket.Path{}, net.ErrClosed
	}
	p := c.queue[0]
	c.queue = c.queue[1:]
	return copy(b, p.Data), socket.Path{Local: p.To, Remote: p.From}, nil
}

func (c *conn) Write(b []byte, path socket.Path) error {
	h := c.host
	h.in.mu.Lock()
	defer h.in.mu.Unlock()
	if c.closed() {
		return net.ErrClosed
	}
	for _, from := range append([]netip.Addr{c.addr.Addr(), path.Local.Addr()}, h.ips...) {
		if slices.Contains(h.ips, from) && from.Is4() == path.Remote.Addr().Is4() {
			h.send(Packet{From: netip.AddrPortFrom(from, c.addr.Port()), To: path.Remote, Data: bytes.Clone(b)})
			return nil
		}
	}
	return syscall.ENETUNREACH
}

func (c *conn) Close() error {
	c.host.in.mu.Lock()
	defer c.host.in.mu.Unlock()
	if !c.closed() {
		delete(c.host.udp, c.addr)
	}
	c.signal()
	return nil
}

// ListenTCP implements socket.Network. It listens on all the host's addresses.
func (h *Host) ListenTCP(addr netip.AddrPort) (net.Listener, error) {
	h.in.mu.Lock()
	defer h.in.mu.Unlock()
	l := &listener{addr: addr, conns: make(chan net.Conn)}
	l.open, l.stop = context.WithCancel(context.Background())
	h.tcp[addr.Port()] = l
	return l, nil
}

// DialTCP implements socket.Network, for IP addresses.
func (h *Host) DialTCP(ctx context.Context, address string) (net.Conn, error) {
	addr, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	var l *listener
	h.in.mu.Lock()
	if remote := h.in.hosts[addr.Addr()]; remote != nil {
		l = remote.tcp[addr.Port()]
	}
	h.in.mu.Unlock()
	if l == nil {
		return nil, syscall.ECONNREFUSED
	}
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.open.Done():
		return nil, syscall.ECONNREFUSED
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type listener struct {
	addr  netip.AddrPort
	conns chan net.Conn
	open  context.Context
	stop  context.CancelFunc
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

func (l *listener) Close() error {
	l.stop()
	return nil
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}
