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

// A call is a system call on a socket. It is pooled with its closures, which would escape.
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
	c.once = c.make
	c.ready = func(fd uintptr) bool {
		c.make(fd)
		return c.errno != syscall.EAGAIN
	}
	return c
}}

func (c *call) make(fd uintptr) {
	for c.errno = syscall.EINTR; c.errno == syscall.EINTR; {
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
	c.trap, c.p = syscall.SYS_READ, p
	if wait {
		err = raw.Read(c.ready)
	} else {
		err = raw.Control(c.once)
	}
	switch {
	case err != nil:
		return 0, err
	case c.errno == syscall.EAGAIN:
		return 0, errWouldWait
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
	c.trap, c.p = syscall.SYS_WRITE, p
	if raw.Control(c.once) != nil {
		return 0
	}
	return c.n
}
