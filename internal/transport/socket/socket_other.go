//go:build !linux

package socket

import (
	"errors"
	"syscall"
)

// errOversized is WSAEMSGSIZE. Windows fails the read of a datagram that is too large for the buffer,
// where other systems truncate it, and need not say how much it has read.
const errOversized = syscall.Errno(10040)

// On systems other than Linux, a wildcard socket reports the unspecified address
// as a datagram's destination, and the routing table chooses the source.

func (c *conn) askForDestinations() error { return nil }

func (c *conn) Read(b []byte) (int, Path, error) {
	for {
		n, from, err := c.udp.ReadFromUDPAddrPort(b)
		if !errors.Is(err, errOversized) {
			return n, Path{Local: c.addr, Remote: unmap(from)}, err
		}
	}
}

func (c *conn) Write(b []byte, p Path) error {
	_, err := c.udp.WriteToUDPAddrPort(b, p.Remote)
	return err
}

// NewBatcher returns a Batcher for c. From then on, read through the Batcher and not through c.
func NewBatcher(c Conn) Batcher { return &singleBatcher{conn: c} }
