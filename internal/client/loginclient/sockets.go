package loginclient

import (
	"bytes"
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/transport/socket"
)

// maxResolving bounds the lookups that a slow resolver can pile up.
const maxResolving = 4

// send sends a datagram for the machine, resolving its host name in the background if it has one.
// Any failure is treated as packet loss: the machine will repeat the datagram.
func (c *Client) send(ctx context.Context, d loginstate.Datagram) {
	conn, err := c.openSocket(ctx, d.Socket)
	if err != nil {
		c.cfg.Logger.Warn("cannot open a UDP socket", "err", err)
		return
	}
	if literal, err := netip.ParseAddrPort(d.Host); err == nil {
		d.To = literal
	}
	if d.To.IsValid() {
		c.write(conn, d.Data, d.To)
		return
	}
	if c.resolving == maxResolving {
		return
	}
	c.resolving++
	c.lookups++
	turn := c.lookups
	c.goroutines.Go(func() {
		lookupCtx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		addrs, err := socket.Resolve(lookupCtx, d.Host)
		if err != nil {
			c.cfg.Logger.Debug("cannot resolve", "address", d.Host, "err", err)
		}
		for _, to := range onePerFamily(addrs, turn) {
			c.write(conn, d.Data, to)
		}
		c.post(ctx, func(time.Time) { c.resolving-- })
	})
}

// onePerFamily picks one IPv4 and one IPv6 address, and rotates through the others as turn rises.
// The caller tries both at once, since either family may be broken.
func onePerFamily(addrs []netip.AddrPort, turn int) []netip.AddrPort {
	var picked []netip.AddrPort
	for _, v4 := range []bool{true, false} {
		family := slices.DeleteFunc(slices.Clone(addrs), func(a netip.AddrPort) bool { return a.Addr().Is4() != v4 })
		if len(family) > 0 {
			slices.SortFunc(family, netip.AddrPort.Compare)
			picked = append(picked, family[turn%len(family)])
		}
	}
	return picked
}

func (c *Client) write(conn socket.Conn, b []byte, to netip.AddrPort) {
	if err := conn.Write(b, socket.Path{Remote: to}); err != nil {
		c.cfg.Logger.Debug("cannot send", "to", to, "err", err)
	}
}

// openSocket returns the socket with the machine's number. On first use it opens the socket and
// starts its reader.
func (c *Client) openSocket(ctx context.Context, number loginstate.Socket) (socket.Conn, error) {
	if conn, ok := c.sockets[number]; ok {
		return conn, nil
	}
	conn, err := c.cfg.Network.ListenUDP(netip.AddrPort{})
	if err != nil {
		return nil, err
	}
	c.sockets[number] = conn
	main, _ := c.machine.Sockets()
	if number == main {
		c.shared.Store(&conn)
	}
	c.goroutines.Go(func() { c.readLoop(ctx, number, conn, number == main) })
	return conn, nil
}

func (c *Client) closeUnusedSockets() {
	main, side := c.machine.Sockets()
	if c.sockets[main] == nil {
		c.shared.Store(nil)
	}
	for number, conn := range c.sockets {
		if number != main && number != side {
			conn.Close()
			delete(c.sockets, number)
		}
	}
}

// readLoop passes a socket's datagrams to the machine or to OnPeerDatagram, until the socket is
// closed. If the socket breaks instead, the machine's requests time out and it asks for a new one.
func (c *Client) readLoop(ctx context.Context, number loginstate.Socket, conn socket.Conn, shared bool) {
	buf := make([]byte, socket.BufferSize)
	for {
		n, path, err := conn.Read(buf)
		switch {
		case err != nil:
			return
		case n == 0:
		case isPeerDatagram(buf[0]):
			if shared && c.cfg.OnPeerDatagram != nil {
				c.cfg.OnPeerDatagram(buf[:n], path.Remote)
			}
		default:
			if path.Local.Addr().IsUnspecified() { // this operating system does not report the local address
				ip, _ := socket.SourceFor(path.Remote)
				path.Local = netip.AddrPortFrom(ip, path.Local.Port())
			}
			b := bytes.Clone(buf[:n])
			c.post(ctx, func(now time.Time) { c.machine.Receive(now, number, path, b) })
		}
	}
}

// isPeerDatagram tells peer traffic from the login protocol by a datagram's first byte.
func isPeerDatagram(first byte) bool {
	const pathProbe, lowestQUIC = 15, 64
	return first == pathProbe || first >= lowestQUIC
}
