package tracker

import (
	"bytes"
	"context"
	"net/netip"

	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/device"
)

const maxDatagram = 64 << 10

// serveUDP gives each datagram to the link of its source, until ctx ends or the socket fails.
func (l *listener) serveUDP(ctx context.Context, conn socket.Conn) error {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	buffer := make([]byte, maxDatagram)
	for {
		n, path, err := conn.Read(buffer)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		remote := netip.AddrPortFrom(path.Remote.Addr().Unmap().WithZone(""), path.Remote.Port())
		send := func(datagram []byte) { _ = conn.Write(datagram, path) } // Any datagram may be lost.
		switch {
		case !l.admits(remote.Addr()):
		case n == 0:
			l.countFault(device.Noise)
		case !l.links.deliver(remote.String(), remote, send, inbound{raw: bytes.Clone(buffer[:n])}):
			l.countFault(overrun)
		}
	}
}
