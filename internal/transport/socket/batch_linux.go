package socket

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// NewBatcher returns a Batcher that takes the place of c.Read.
func NewBatcher(c Conn) Batcher {
	udp, ok := c.(*conn)
	if !ok {
		return &oneByOne{conn: c}
	}
	b := &mmsg{conn: udp}
	b.raw, _ = udp.udp.SyscallConn() // fails only for a nil socket
	b.in.try = func(fd uintptr) bool { return b.in.call(unix.SYS_RECVMMSG, fd) }
	b.out.try = func(fd uintptr) bool { return b.out.call(unix.SYS_SENDMMSG, fd) }
	return b
}

// mmsg calls recvmmsg and sendmmsg. So does x/net/ipv4, but it allocates for every datagram.
type mmsg struct {
	conn     *conn
	raw      syscall.RawConn
	in, out  vector
	bufs     [batchSize][BufferSize]byte
	controls [batchSize][controlSize]byte
	read     [batchSize]Datagram

	from   netip.Addr // of the last datagram written
	source []byte     // its control message
}

// A vector is the arguments and the result of one such call.
type vector struct {
	headers [batchSize]struct {
		unix.Msghdr
		size uint32
	}
	iovecs [batchSize]unix.Iovec
	names  [batchSize]sockaddr
	count  int // to move, and then moved
	errno  syscall.Errno
	try    func(fd uintptr) (done bool)
}

// point makes the ith header describe data, with so much of the ith name.
func (v *vector) point(i int, data []byte, name int, control []byte) {
	v.iovecs[i].Base = unsafe.SliceData(data)
	v.iovecs[i].SetLen(len(data))
	h := &v.headers[i].Msghdr
	*h = unix.Msghdr{Name: &v.names[i][0], Namelen: uint32(name), Iov: &v.iovecs[i], Iovlen: 1, Control: unsafe.SliceData(control)}
	h.SetControllen(len(control))
}

// call never blocks, so it goes past the scheduler, which would take a full batch
// for a blocked call and wake another thread.
func (v *vector) call(trap, fd uintptr) (done bool) {
	n, _, errno := unix.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&v.headers)), uintptr(v.count), 0, 0, 0)
	v.errno = errno
	if errno == 0 {
		v.count = int(n)
	}
	return errno != unix.EAGAIN
}

func (b *mmsg) ReadBatch() ([]Datagram, error) {
	in := &b.in
	for i := range batchSize {
		in.point(i, b.bufs[i][:], len(sockaddr{}), b.controls[i][:len(b.conn.oob)])
	}
	in.count = batchSize
	if err := b.raw.Read(in.try); err != nil {
		return nil, err
	} else if in.errno != 0 {
		return nil, in.errno
	}
	for i := range in.count {
		h := &in.headers[i]
		b.read[i] = Datagram{b.bufs[i][:h.size], Path{b.conn.destination(b.controls[i][:h.Controllen]), in.names[i].get()}}
	}
	return b.read[:in.count], nil
}

func (b *mmsg) WriteBatch(batch []Datagram) (failed int) {
	for out := &b.out; len(batch) > 0; batch = batch[out.count:] {
		out.count = min(len(batch), batchSize)
		for i, d := range batch[:out.count] {
			if from := d.Path.Local.Addr(); from != b.from {
				b.from, b.source = from, b.conn.source(from)
			}
			out.point(i, d.Data, out.names[i].set(d.Path.Remote, b.conn.addr.Addr().Is4()), b.source)
		}
		if b.raw.Write(out.try) != nil || out.errno != 0 { // an error is always the first datagram's
			failed, out.count = failed+1, 1
		}
	}
	return failed
}

// A sockaddr is a sockaddr_in or a sockaddr_in6. Its zone is an interface's number.
type sockaddr [unix.SizeofSockaddrInet6]byte

func (s *sockaddr) get() netip.AddrPort {
	ip := netip.AddrFrom4([4]byte(s[4:]))
	if binary.NativeEndian.Uint16(s[:]) == unix.AF_INET6 {
		ip = netip.AddrFrom16([16]byte(s[8:])).Unmap()
		if scope := binary.NativeEndian.Uint32(s[24:]); scope != 0 {
			ip = ip.WithZone(strconv.Itoa(int(scope)))
		}
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(s[2:]))
}

// set returns the size of what it wrote.
func (s *sockaddr) set(a netip.AddrPort, socketIs4 bool) int {
	*s = sockaddr{}
	binary.BigEndian.PutUint16(s[2:], a.Port())
	if socketIs4 && a.Addr().Is4() {
		binary.NativeEndian.PutUint16(s[:], unix.AF_INET)
		*(*[4]byte)(s[4:]) = a.Addr().As4()
		return unix.SizeofSockaddrInet4
	}
	binary.NativeEndian.PutUint16(s[:], unix.AF_INET6)
	*(*[16]byte)(s[8:]) = a.Addr().As16()
	if zone := a.Addr().Zone(); zone != "" {
		scope, _ := strconv.Atoi(zone) // as get wrote it
		binary.NativeEndian.PutUint32(s[24:], uint32(scope))
	}
	return unix.SizeofSockaddrInet6
}
