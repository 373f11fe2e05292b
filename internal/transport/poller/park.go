// Package poller keeps idle connections without a goroutine. Beside the memory,
// that spares the collector a stack to scan for each.
package poller

import (
	"net"
	"sync"
	"syscall"
)

// A Lot is a small pool of pollers. A nil Lot has room for nobody.
type Lot struct {
	mu      sync.Mutex // makes the choice of a poller and its use one step
	pollers []*poller
}

// NewLot returns a Lot that works until Close, or nil where there is no epoll.
func NewLot(pollers int) (*Lot, error) {
	if !supported || pollers == 0 {
		return nil, nil //nolint:nilnil // a nil Lot is a usable one
	}
	l := new(Lot)
	for range pollers {
		p, err := newPoller()
		if err != nil {
			l.Close()
			return nil, err
		}
		l.pollers = append(l.pollers, p)
	}
	return l, nil
}

// Close ends the pollers, once nothing is parked any more.
func (l *Lot) Close() {
	if l == nil {
		return
	}
	for _, p := range l.pollers {
		p.close()
	}
}

// A Sleeper owns a parked connection.
type Sleeper interface {
	// Wake must not block.
	Wake()
}

// A Spot is one connection's place with a poller.
type Spot struct {
	poller  *poller
	raw     syscall.RawConn
	sleeper Sleeper
	fd      int32

	mu       sync.Mutex
	parked   bool
	followed bool
	hungUp   bool
	roused   bool
}

// Reserve gives conn a Spot with the least loaded poller. It returns nil for what
// is no plain TCP socket, and if the kernel watches no more; a goroutine must
// then wait on conn.
func (l *Lot) Reserve(conn net.Conn, sleeper Sleeper) *Spot {
	tcp, ok := conn.(*net.TCPConn)
	if l == nil || !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &Spot{poller: l.pollers[0], raw: raw, sleeper: sleeper}
	for _, p := range l.pollers[1:] {
		if p.load() < s.poller.load() {
			s.poller = p
		}
	}
	if s.poller.add(s) != nil {
		return nil
	}
	return s
}

// Park has the Sleeper woken exactly once: when the connection has something to
// read, has ended, or is roused. That may be before Park returns.
func (s *Spot) Park() {
	s.mu.Lock()
	s.parked = true
	roused := s.roused
	s.mu.Unlock()
	if roused || s.poller.arm(s) != nil { // which means closed, as the next read will tell
		s.wake()
	}
}

// Follow is for an owner that would Park after every read, and spares it a system call
// each time. From now on the Sleeper is woken whenever something new arrives.
func (s *Spot) Follow() {
	s.mu.Lock()
	s.followed = true
	s.mu.Unlock()
	if s.poller.follow(s) != nil { // which means closed, as the next read will tell
		s.wake()
	}
}

// HungUp reports whether the connection's end has arrived. No further wake will tell of it.
func (s *Spot) HungUp() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hungUp
}

func (s *Spot) hangUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hungUp = true
}

// Rouse ends this Park and all later ones at once. It is for a connection that is to be closed.
func (s *Spot) Rouse() {
	s.mu.Lock()
	s.roused = true
	s.mu.Unlock()
	s.wake()
}

func (s *Spot) wake() {
	s.mu.Lock()
	parked := s.parked || s.followed
	s.parked = false
	s.mu.Unlock()
	if parked {
		s.sleeper.Wake()
	}
}

// Leave frees the Spot. Closing the connection does the kernel's part.
func (s *Spot) Leave() { s.poller.remove(s) }
