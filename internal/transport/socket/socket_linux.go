package socket

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"
)

// controlSize is large enough for a control message with an in_pktinfo or an in6_pktinfo.
const controlSize = 40

// askForDestinations makes the kernel attach each datagram's destination address as a control message.
func (c *conn) askForDestinations() error {
	raw, err := c.udp.SyscallConn()
	if err != nil {
		return err
	}
	level, option := unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO // also covers IPv4 on a dual-stack socket
	if c.addr.Addr().Is4() {
		level, option = unix.IPPROTO_IP, unix.IP_PKTINFO
	}
	c.oob = make([]byte, controlSize)
	var optionErr error
	err = raw.Control(func(fd uintptr) { optionErr = unix.SetsockoptInt(int(fd), level, option, 1) })
	return errors.Join(err, optionErr)
}

func (c *conn) Read(b []byte) (int, Path, error) {
	n, oobn, _, from, err := c.udp.ReadMsgUDPAddrPort(b, c.oob)
	if err != nil {
		return 0, Path{}, err
	}
	return n, Path{Local: c.destination(c.oob[:oobn]), Remote: unmap(from)}, nil
}

func (c *conn) Write(b []byte, p Path) error {
	_, _, err := c.udp.WriteMsgUDPAddrPort(b, c.source(p.Local.Addr()), p.Remote)
	return err
}

// destination returns the local address to which a datagram was sent. control is empty, or holds
// the in_pktinfo or in6_pktinfo that askForDestinations requested.
func (c *conn) destination(control []byte) netip.AddrPort {
	if len(control) == 0 {
		return c.addr
	}
	info := control[unix.CmsgLen(0):]
	if c.addr.Addr().Is4() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(info[8:])), c.addr.Port())
	}
	return netip.AddrPortFrom(netip.AddrFrom16([16]byte(info)).Unmap(), c.addr.Port())
}

// source returns the control message, if any, that makes a datagram leave from the given address.
func (c *conn) source(from netip.Addr) []byte {
	switch {
	case c.oob == nil || !from.IsValid() || from.IsUnspecified():
		return nil
	case from.Is4():
		return unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: from.As4()})
	default:
		return unix.PktInfo6(&unix.Inet6Pktinfo{Addr: from.As16()})
	}
}
