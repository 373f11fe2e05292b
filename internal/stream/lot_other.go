//go:build !linux

package stream

import (
	"net"
	"slices"
	"sync"
)

// A Lot is where idle connections are parked. Without epoll, each has a goroutine.
type Lot struct{ readers sync.WaitGroup }

// A Spot is one connection's place in a Lot.
type Spot struct {
	arrived chan []byte
	failure error // set before arrived is closed
	left    chan struct{}
}

// NewLot returns a Lot that works until Close.
func NewLot() (*Lot, error) { return new(Lot), nil }

// Close ends the Lot, once its connections are closed. No wake is called after it returns.
func (l *Lot) Close() { l.readers.Wait() }

// Park has wake called whenever a TCP connection may have something new to read,
// perhaps before Park returns. Wake must not block.
func (l *Lot) Park(conn net.Conn, wake func()) (*Spot, error) {
	s := &Spot{arrived: make(chan []byte, 1), left: make(chan struct{})}
	l.readers.Go(func() {
		s.failure = Read(conn, func(data []byte) error {
			select {
			case s.arrived <- slices.Clone(data):
				wake()
				return nil
			case <-s.left:
				return net.ErrClosed
			}
		})
		close(s.arrived)
		wake()
	})
	return s, nil
}

// Read hands over what has arrived, if anything, and does not wait. The data is
// valid only during the call. With more, call it again: wake will not tell of that.
func (s *Spot) Read(handle func(data []byte) error) (more bool, err error) {
	select {
	case data, open := <-s.arrived:
		if !open {
			return false, s.failure
		}
		return true, handle(data)
	default:
		return false, nil
	}
}

// Leave frees the spot. Call it just before closing the connection.
func (s *Spot) Leave() { close(s.left) }
