package poller

import (
	"cmp"
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const supported = true

// A poller is an epoll set, on which its goroutine waits through Go's own poller.
// Each Park arms one event, so a busy connection costs it nothing.
type poller struct {
	fd      int
	file    *os.File
	running sync.WaitGroup

	mu    sync.Mutex
	spots map[int32]*Spot // by descriptor
}

func newPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(fd, true)
	p := &poller{fd: fd, file: os.NewFile(uintptr(fd), "epoll"), spots: make(map[int32]*Spot)}
	raw, rawErr := p.file.SyscallConn()
	if err = cmp.Or(err, rawErr); err != nil {
		return nil, errors.Join(err, p.file.Close())
	}
	events := make([]unix.EpollEvent, 128)
	p.running.Go(func() {
		for raw.Read(func(uintptr) bool { return p.poll(events) }) == nil { //nolint:revive // until close
		}
	})
	return p, nil
}

// poll wakes the spots that have news, and reports whether there may be more.
func (p *poller) poll(events []unix.EpollEvent) (more bool) {
	n, err := unix.EpollWait(p.fd, events, 0)
	for _, event := range events[:max(n, 0)] {
		p.mu.Lock()
		s := p.spots[event.Fd] // at worst the descriptor's next owner, who then wakes for nothing
		p.mu.Unlock()
		if s == nil {
			continue
		}
		if event.Events&^unix.EPOLLIN != 0 {
			s.hangUp()
		}
		s.wake()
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
	return len(p.spots)
}

func (p *poller) add(s *Spot) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := s.raw.Control(func(fd uintptr) { s.fd = int32(fd) }); err != nil {
		return err
	}
	if err := p.control(s, unix.EPOLL_CTL_ADD, unix.EPOLLONESHOT); err != nil {
		return err
	}
	p.spots[s.fd] = s
	return nil
}

func (p *poller) arm(s *Spot) error {
	return p.control(s, unix.EPOLL_CTL_MOD, unix.EPOLLIN|unix.EPOLLONESHOT)
}

func (p *poller) follow(s *Spot) error {
	return p.control(s, unix.EPOLL_CTL_MOD, unix.EPOLLIN|unix.EPOLLRDHUP|unix.EPOLLET)
}

// control goes through the RawConn, which keeps the descriptor from being closed and reused meanwhile.
func (p *poller) control(s *Spot, op int, events uint32) error {
	var failed error
	err := s.raw.Control(func(fd uintptr) {
		failed = unix.EpollCtl(p.fd, op, int(fd), &unix.EpollEvent{Events: events, Fd: int32(fd)})
	})
	return cmp.Or(err, failed)
}

func (p *poller) remove(s *Spot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.spots[s.fd] == s {
		delete(p.spots, s.fd)
	}
}
