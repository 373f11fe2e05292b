package socket

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// NewBatcher returns a Batcher for c. From then on, read through the Batcher and not through c.
func NewBatcher(c Conn) Batcher {
	udp, ok := c.(*conn)
	if !ok {
		return &singleBatcher{conn: c}
	}
	b := &mmsgBatcher{conn: udp}
	b.raw, _ = udp.udp.SyscallConn() // fails only for a nil socket
	b.in.try = func(fd uintptr) bool { return b.in.call(unix.SYS_RECVMMSG, fd) }
	b.out.try = func(fd uintptr) bool { return b.out.call(unix.SYS_SENDMMSG, fd) }
	return b
}

// An mmsgBatcher calls recvmmsg and sendmmsg directly. Package x/net/ipv4 offers the same calls,
// but allocates for every datagram.
type mmsgBatcher struct {
	conn     *conn
	raw      syscall.RawConn
	in, out  mmsgCall
	bufs     [batchSize][BufferSize]byte
	controls [batchSize][controlSize]byte
	read     [batchSize]Datagram

	// These cache the control message that selects a source address, because building it allocates.
	lastSource    netip.Addr
	sourceControl []byte
}

// An mmsgCall holds the arguments and the result of one call to recvmmsg or sendmmsg.
type mmsgCall struct {
	headers [batchSize]struct { // struct mmsghdr
		unix.Msghdr
		size uint32
	}
	iovecs [batchSize]unix.Iovec
	names  [batchSize]sockaddr
	count  int // before the call, the datagrams to transfer; after it, those transferred
	errno  syscall.Errno
	try    func(fd uintptr) (done bool) // the callback for syscall.RawConn, made once so that calls do not allocate
}

// setHeader points header i at data, at the first nameSize bytes of v.names[i], and at a control message.
func (v *mmsgCall) setHeader(i int, data []byte, nameSize int, control []byte) {
	v.iovecs[i].Base = unsafe.SliceData(data)
	v.iovecs[i].SetLen(len(data))
	h := &v.headers[i].Msghdr
	*h = unix.Msghdr{
		Name: &v.names[i][0], Namelen: uint32(nameSize),
		Iov: &v.iovecs[i], Iovlen: 1,
		Control: unsafe.SliceData(control),
	}
	h.SetControllen(len(control))
}

// call makes the system call, and returns false if the socket is not ready. The socket never blocks,
// so call uses RawSyscall6 to bypass the Go scheduler. The scheduler would mistake the time that a
// full batch takes for a blocked call, and wake another thread.
func (v *mmsgCall) call(trap, fd uintptr) (done bool) {
	n, _, errno := unix.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&v.headers)), uintptr(v.count), 0, 0, 0)
	v.errno = errno
	if errno == 0 {
		v.count = int(n)
	}
	return errno != unix.EAGAIN
}

func (b *mmsgBatcher) ReadBatch() ([]Datagram, error) {
	in := &b.in
	for i := range batchSize {
		in.setHeader(i, b.bufs[i][:], len(sockaddr{}), b.controls[i][:len(b.conn.oob)])
	}
	in.count = batchSize
	if err := b.raw.Read(in.try); err != nil {
		return nil, err
	}
	if in.errno != 0 {
		return nil, in.errno
	}
	for i := range in.count {
		h := &in.headers[i]
		b.read[i] = Datagram{
			Data: b.bufs[i][:h.size],
			Path: Path{Local: b.conn.destination(b.controls[i][:h.Controllen]), Remote: in.names[i].get()},
		}
	}
	return b.read[:in.count], nil
}

func (b *mmsgBatcher) WriteBatch(batch []Datagram) (failed int) {
	out := &b.out
	for len(batch) > 0 {
		out.count = min(len(batch), batchSize)
		for i, d := range batch[:out.count] {
			if source := d.Path.Local.Addr(); source != b.lastSource {
				b.lastSource = source
				b.sourceControl = b.conn.source(source)
			}
			nameSize := out.names[i].set(d.Path.Remote, b.conn.addr.Addr().Is4())
			out.setHeader(i, d.Data, nameSize, b.sourceControl)
		}
		// sendmmsg returns an error only if the first datagram fails. Skip that one, and send the rest again.
		err := b.raw.Write(out.try)
		if err != nil || out.errno != 0 {
			failed++
			out.count = 1
		}
		batch = batch[out.count:]
	}
	return failed
}

// A sockaddr holds a C sockaddr_in or sockaddr_in6. Both start with the family (2 bytes) and the port (2).
// An IPv4 address is at offset 4. An IPv6 address is at offset 8, and its zone, an interface's number, at 24.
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

// set stores a in s, and returns the size of the C structure.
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
		scope, _ := strconv.Atoi(zone) // get writes a zone as a number
		binary.NativeEndian.PutUint32(s[24:], uint32(scope))
	}
	return unix.SizeofSockaddrInet6
}
