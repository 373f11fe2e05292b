// Package pipes lets a gateway run on the fake clock of testing/synctest, which a real socket or disk would stop.
package pipes

import (
	"net"
	"sync"

	"github.com/mooring/mooring/internal/broker/queue"
)

// A Listener accepts the in-memory connections that Dial makes. They have no buffer, so a write waits for its read.
type Listener struct {
	conns  chan net.Conn
	closed chan struct{}
	close  sync.Once
}

// Listen returns a new Listener.
func Listen() *Listener { return &Listener{conns: make(chan net.Conn), closed: make(chan struct{})} }

// Dial waits until the connection is accepted. If the Listener is closed, so is the connection.
func (l *Listener) Dial() net.Conn {
	near, far := net.Pipe()
	select {
	case l.conns <- serverEnd{far}:
	case <-l.closed:
		far.Close()
	}
	return near
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (l *Listener) Close() error {
	l.close.Do(func() { close(l.closed) })
	return nil
}

// Addr implements net.Listener.
func (l *Listener) Addr() net.Addr { return loopback }

var loopback = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}

// serverEnd has a TCP address, for servers that check where a client comes from.
type serverEnd struct{ net.Conn }

func (serverEnd) RemoteAddr() net.Addr { return loopback }

// A NullStore takes every commit and keeps nothing. The queues then work from their cache.
type NullStore struct{}

// Get finds nothing.
func (NullStore) Get([]byte) ([]byte, error) { return nil, nil }

// Scan finds nothing.
func (NullStore) Scan([]byte, []byte, func([]byte, []byte) bool) error { return nil }

// Commit succeeds.
func (NullStore) Commit([]queue.Write, bool) error { return nil }

// CheckSpace succeeds.
func (NullStore) CheckSpace() error { return nil }

// Backup copies nothing.
func (NullStore) Backup() (string, error) { return "", nil }
