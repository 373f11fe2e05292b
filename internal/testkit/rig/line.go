package rig

import (
	"net"
	"sync"
	"testing"
)

// A Line forwards TCP connections to a target, until the test cuts or stalls it.
type Line struct {
	listener net.Listener
	target   string
	pumps    sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	conns   []net.Conn
	down    bool
	stalled bool
}

// NewLine starts a line on a loopback port. It ends with the test.
func NewLine(t testing.TB, target string) *Line {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	l := &Line{listener: listener, target: target}
	l.changed.L = &l.mu
	l.pumps.Go(l.accept)
	t.Cleanup(func() {
		listener.Close()
		l.SetDown(true)
		l.pumps.Wait()
	})
	return l
}

// Addr returns where to connect.
func (l *Line) Addr() string { return l.listener.Addr().String() }

// Cut resets every connection, losing what is on its way, and returns how many there were.
func (l *Line) Cut() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		_ = conn.(*net.TCPConn).SetLinger(0)
		conn.Close()
	}
	n := len(l.conns) / 2
	l.conns, l.stalled = nil, false
	l.changed.Broadcast()
	return n
}

// SetDown cuts the line and refuses new connections, or takes them again.
func (l *Line) SetDown(down bool) {
	l.mu.Lock()
	l.down = down
	l.mu.Unlock()
	if down {
		l.Cut()
	}
}

// Stall stops passing on what the target sends, as if the client had stopped reading, until the next Cut.
func (l *Line) Stall() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stalled = true
}

func (l *Line) accept() {
	for {
		near, err := l.listener.Accept()
		if err != nil {
			return
		}
		l.mu.Lock()
		if far, err := net.Dial("tcp", l.target); err != nil {
			near.Close()
		} else if l.down {
			near.Close()
			far.Close()
		} else {
			l.conns = append(l.conns, near, far)
			l.pumps.Go(func() { l.pump(far, near, false) })
			l.pumps.Go(func() { l.pump(near, far, true) })
		}
		l.mu.Unlock()
	}
}

func (l *Line) pump(to, from net.Conn, stalls bool) {
	defer func() { _ = to.(*net.TCPConn).CloseWrite() }()
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		l.mu.Lock()
		for stalls && l.stalled {
			l.changed.Wait()
		}
		l.mu.Unlock()
		if _, failed := to.Write(buf[:n]); err != nil || failed != nil {
			return
		}
	}
}
