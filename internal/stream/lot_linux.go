package stream

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// page is less than a chunk, since thousands of handlers may each hold one while they wait.
const page = 4 << 10

var pages = sync.Pool{New: func() any { return new([page]byte) }}

// A Lot is where idle connections are parked, with no goroutine and no buffer.
// Beside the memory, that spares the collector a stack to scan for each.
type Lot struct {
	fd      int
	file    *os.File // the same, for Go's own poller to wait on
	watcher sync.WaitGroup

	mu    sync.Mutex
	spots map[int32]*Spot // by descriptor
}

// A Spot is one connection's place in a Lot.
type Spot struct {
	lot    *Lot
	raw    syscall.RawConn
	fd     int32
	wake   func()
	hungUp atomic.Bool // so no later event will tell of its end
}

// NewLot returns a Lot that works until Close.
func NewLot() (*Lot, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(fd, true)
	l := &Lot{fd: fd, file: os.NewFile(uintptr(fd), "epoll"), spots: make(map[int32]*Spot)}
	raw, rawErr := l.file.SyscallConn()
	if err = cmp.Or(err, rawErr); err != nil {
		return nil, errors.Join(err, l.file.Close())
	}
	events := make([]unix.EpollEvent, 128)
	l.watcher.Go(func() {
		for raw.Read(func(uintptr) bool { return l.poll(events) }) == nil { //nolint:revive // until Close
		}
	})
	return l, nil
}

// poll wakes the spots that have news, and reports whether there may be more.
func (l *Lot) poll(events []unix.EpollEvent) (more bool) {
	n, err := unix.EpollWait(l.fd, events, 0)
	for _, event := range events[:max(n, 0)] {
		l.mu.Lock()
		s := l.spots[event.Fd]
		l.mu.Unlock()
		if s == nil {
			continue
		}
		if event.Events&^unix.EPOLLIN != 0 {
			s.hungUp.Store(true)
		}
		s.wake()
	}
	return n == len(events) || errors.Is(err, unix.EINTR)
}

// Close ends the Lot, once nothing is being parked. No wake is called after it returns.
func (l *Lot) Close() {
	l.file.Close()
	l.watcher.Wait()
}

// Park has wake called whenever a TCP connection may have something new to read,
// perhaps before Park returns. Wake must not block.
func (l *Lot) Park(conn net.Conn, wake func()) (*Spot, error) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return nil, err
	}
	s := &Spot{lot: l, raw: raw, wake: wake}
	var added error
	err = raw.Control(func(fd uintptr) {
		l.mu.Lock()
		defer l.mu.Unlock()
		s.fd = int32(fd)
		event := &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLET, Fd: s.fd}
		if added = unix.EpollCtl(l.fd, unix.EPOLL_CTL_ADD, int(fd), event); added == nil {
			l.spots[s.fd] = s
		}
	})
	return s, cmp.Or(err, os.NewSyscallError("epoll_ctl", added))
}

// Read hands over what has arrived, if anything, and does not wait. The data is
// valid only during the call. With more, call it again: wake will not tell of that.
func (s *Spot) Read(handle func(data []byte) error) (more bool, err error) {
	buf := pages.Get().(*[page]byte)
	defer pages.Put(buf)
	var read struct {
		n   int
		err error
	}
	if err := s.raw.Control(func(fd uintptr) { read.n, read.err = unix.Read(int(fd), buf[:]) }); err != nil {
		return false, err
	}
	switch {
	case errors.Is(read.err, unix.EAGAIN), errors.Is(read.err, unix.EINTR):
		return errors.Is(read.err, unix.EINTR), nil
	case read.err != nil:
		return false, read.err
	case read.n == 0:
		return false, io.EOF
	}
	return read.n == page || s.hungUp.Load(), handle(buf[:read.n])
}

// Leave frees the spot. Call it just before closing the connection.
func (s *Spot) Leave() {
	s.lot.mu.Lock()
	defer s.lot.mu.Unlock()
	if s.lot.spots[s.fd] == s {
		delete(s.lot.spots, s.fd)
	}
}
