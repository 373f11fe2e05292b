// Package socket opens the servers' TCP and UDP sockets, through a [Network] interface that tests can
// replace with a simulation. Its UDP sockets know which of the host's addresses a datagram was sent to,
// so that a server can answer from the same address. The package also has batched UDP I/O, address
// parsing, and the reserve of file descriptors that connections must leave free.
package socket

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
)

// BufferSize is large enough for any datagram that crosses an Ethernet unfragmented.
const BufferSize = 2048

// A Path is the local and the remote address of a datagram.
// IPv4 addresses are never in their IPv4-mapped IPv6 form.
type Path struct {
	Local, Remote netip.AddrPort
}

// A Conn is a UDP socket. One goroutine may read while any number write.
type Conn interface {
	// Read waits for a datagram. It fails only once the socket is closed or broken.
	Read(b []byte) (int, Path, error)
	// Write sends to p.Remote. On a wildcard socket it sends from p.Local's IP address, if that is set.
	Write(b []byte, p Path) error
	Addr() netip.AddrPort
	Close() error
}

// A Network opens sockets. The zero or unspecified IP address means all addresses, both IPv4 and IPv6.
type Network interface {
	ListenUDP(addr netip.AddrPort) (Conn, error)
	ListenTCP(addr netip.AddrPort) (net.Listener, error)
	DialTCP(ctx context.Context, address string) (net.Conn, error)
}

// OS is the operating system's network.
type OS struct{}

// OrOS returns n, or the operating system's network if n is nil.
func OrOS(n Network) Network {
	if n == nil {
		return OS{}
	}
	return n
}

// ListenTCP implements Network. Unlike those of net.Listen, its connections have TCP keep-alive
// off. The caller must detect dead clients by a timeout of its own, or call [SetKeepAlive].
func (OS) ListenTCP(addr netip.AddrPort) (net.Listener, error) {
	config := net.ListenConfig{KeepAlive: -1}
	return config.Listen(context.Background(), "tcp", net.TCPAddrFromAddrPort(addr).String())
}

// DialTCP implements Network.
func (OS) DialTCP(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// ListenUDP implements Network.
func (OS) ListenUDP(addr netip.AddrPort) (Conn, error) {
	udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return nil, err
	}
	c := &conn{udp: udp, addr: unmap(udp.LocalAddr().(*net.UDPAddr).AddrPort())}
	// Ask for enough buffer to absorb a burst of logins. The kernel grants what its own limit allows.
	_ = udp.SetReadBuffer(4 << 20)
	if c.addr.Addr().IsUnspecified() {
		if err := c.askForDestinations(); err != nil {
			return nil, errors.Join(fmt.Errorf("listen udp %v: %w", addr, err), udp.Close())
		}
	}
	return c, nil
}

type conn struct {
	udp  *net.UDPConn
	addr netip.AddrPort
	oob  []byte // the reader's buffer for control messages; nil if none are asked for
}

func (c *conn) Addr() netip.AddrPort { return c.addr }

func (c *conn) Close() error { return c.udp.Close() }

func unmap(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }
