package socket

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"
)

func (c *conn) askForDestinations() error {
	raw, err := c.udp.SyscallConn()
	if err != nil {
		return err
	}
	level, option := unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO // also covers IPv4 on a dual-stack socket
	if c.addr.Addr().Is4() {
		level, option = unix.IPPROTO_IP, unix.IP_PKTINFO
	}
	c.oob = make([]byte, unix.CmsgSpace(unix.SizeofInet6Pktinfo))
	var optionErr error
	err = raw.Control(func(fd uintptr) { optionErr = unix.SetsockoptInt(int(fd), level, option, 1) })
	return errors.Join(err, optionErr)
}

func (c *conn) Read(b []byte) (int, Path, error) {
	n, oobn, _, from, err := c.udp.ReadMsgUDPAddrPort(b, c.oob)
	path := Path{Local: c.addr, Remote: unmap(from)}
	if oobn > 0 && err == nil {
		// The one control message that was asked for: an in_pktinfo or an in6_pktinfo.
		info := c.oob[unix.CmsgLen(0):]
		ip := netip.AddrFrom16([16]byte(info)).Unmap()
		if c.addr.Addr().Is4() {
			ip = netip.AddrFrom4([4]byte(info[8:]))
		}
		path.Local = netip.AddrPortFrom(ip, c.addr.Port())
	}
	return n, path, err
}

func (c *conn) Write(b []byte, p Path) error {
	var oob []byte
	switch from := p.Local.Addr(); {
	case c.oob == nil || !from.IsValid() || from.IsUnspecified():
	case from.Is4():
		oob = unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: from.As4()})
	default:
		oob = unix.PktInfo6(&unix.Inet6Pktinfo{Addr: from.As16()})
	}
	_, _, err := c.udp.WriteMsgUDPAddrPort(b, oob, p.Remote)
	return err
}
