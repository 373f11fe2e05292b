package stream

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
)

func rawConn(conn net.Conn) syscall.RawConn {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			return raw
		}
	}
	return nil
}

// A call is a read or a write system call on a socket. Calls are pooled with their
// closures, which would otherwise be allocated for each.
type call struct {
	trap  uintptr
	p     []byte
	n     int
	errno syscall.Errno
	once  func(fd uintptr)
	ready func(fd uintptr) bool
}

var calls = sync.Pool{New: func() any {
	c := new(call)
	c.once = c.run
	c.ready = func(fd uintptr) bool {
		c.run(fd)
		return c.errno != syscall.EAGAIN
	}
	return c
}}

func (c *call) run(fd uintptr) {
	c.errno = syscall.EINTR
	for c.errno == syscall.EINTR {
		c.n, c.errno = transfer(c.trap, fd, c.p)
	}
}

func (c *call) free() {
	c.p = nil
	calls.Put(c)
}

func read(raw syscall.RawConn, p []byte, wait bool) (n int, err error) {
	c := calls.Get().(*call)
	defer c.free()
	c.trap = syscall.SYS_READ
	c.p = p
	if wait {
		err = raw.Read(c.ready)
	} else {
		err = raw.Control(c.once)
	}
	switch {
	case err != nil:
		return 0, err
	case c.errno == syscall.EAGAIN:
		return 0, errWouldBlock
	case c.errno != 0:
		return 0, os.NewSyscallError("read", c.errno)
	case c.n == 0:
		return 0, io.EOF
	}
	return c.n, nil
}

func write(raw syscall.RawConn, p []byte) int {
	c := calls.Get().(*call)
	defer c.free()
	c.trap = syscall.SYS_WRITE
	c.p = p
	if raw.Control(c.once) != nil {
		return 0
	}
	return c.n
}
