package transport

import (
	"cmp"
	"errors"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const canPoll = true

// watchEvents are edge-triggered, so that parking a connection again needs no system call.
const watchEvents = unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLET

// A poller watches the sockets of parked connections with one epoll set. A parked connection
// needs no goroutine, which saves the stack and the collector's time to scan it.
// The poller's own goroutine waits on the epoll set through Go's network poller.
type poller struct {
	fd      int
	file    *os.File
	running sync.WaitGroup

	mu    sync.Mutex
	conns map[int32]*Conn // by descriptor
}

func newPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(fd, true)
	p := &poller{fd: fd, file: os.NewFile(uintptr(fd), "epoll"), conns: make(map[int32]*Conn)}
	raw, rawErr := p.file.SyscallConn()
	if err = cmp.Or(err, rawErr); err != nil {
		return nil, errors.Join(err, p.file.Close())
	}
	events := make([]unix.EpollEvent, 128)
	p.running.Go(func() {
		var err error
		for err == nil { // Closing the file ends the loop.
			err = raw.Read(func(uintptr) bool { return p.poll(events) })
		}
	})
	return p, nil
}

// poll wakes the connections that have events, and reports whether there may be more events.
func (p *poller) poll(events []unix.EpollEvent) (more bool) {
	n, err := unix.EpollWait(p.fd, events, 0)
	for _, event := range events[:max(n, 0)] {
		p.mu.Lock()
		c := p.conns[event.Fd] // If the descriptor has been reused, its new owner is woken needlessly, which is harmless.
		p.mu.Unlock()
		if c != nil {
			c.markReadable(event.Events&^unix.EPOLLIN != 0)
		}
	}
	return n == len(events) || errors.Is(err, unix.EINTR)
}

func (p *poller) close() {
	p.file.Close()
	p.running.Wait()
}

func (p *poller) load() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.conns)
}

func (p *poller) add(c *Conn) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.control(c, unix.EPOLL_CTL_ADD, watchEvents); err != nil {
		return err
	}
	p.conns[c.fd] = c
	return nil
}

// suspend stops the events of a connection whose Receiver blocks on the socket itself.
// Like resume, it can fail only on a closed socket, which the next read reports.
func (p *poller) suspend(c *Conn) { _ = p.control(c, unix.EPOLL_CTL_MOD, unix.EPOLLONESHOT) }

// resume undoes suspend. If data has arrived meanwhile, the kernel reports it at once.
func (p *poller) resume(c *Conn) { _ = p.control(c, unix.EPOLL_CTL_MOD, watchEvents) }

// remove forgets c. Closing the socket takes it out of the epoll set.
func (p *poller) remove(c *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, c.fd)
}

// control goes through the RawConn, which keeps the descriptor from being closed and reused meanwhile.
func (p *poller) control(c *Conn, op int, events uint32) error {
	tcp, ok := c.socket.(*net.TCPConn)
	if !ok {
		return errors.ErrUnsupported
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return err
	}
	var controlErr error
	err = raw.Control(func(fd uintptr) {
		c.fd = int32(fd)
		controlErr = unix.EpollCtl(p.fd, op, int(fd), &unix.EpollEvent{Events: events, Fd: c.fd})
	})
	return cmp.Or(err, controlErr)
}
