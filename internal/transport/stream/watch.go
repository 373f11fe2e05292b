package stream

import (
	"net"
	"slices"
	"sync"

	"github.com/mooring/mooring/internal/transport/poller"
)

// A Watch reads a connection for an owner that has other work too, and so never waits for it.
type Watch struct {
	conn *Conn
	spot *poller.Spot

	// Without a spot, a goroutine does the waiting.
	relay *relay
}

type relay struct {
	arrived chan []byte
	failure error // set before arrived is closed
	stopped chan struct{}
}

// NewWatch has owner woken when conn may have something to read, perhaps before
// it returns. Any connection will do, and lot may be nil: one that cannot be
// parked gets a goroutine in readers, which ends after Close.
func NewWatch(lot *poller.Lot, readers *sync.WaitGroup, conn net.Conn, owner poller.Sleeper) *Watch {
	w := &Watch{conn: NewConn(conn, nil), spot: lot.Reserve(conn, owner)}
	if w.spot != nil {
		w.spot.Follow()
		return w
	}
	r := &relay{arrived: make(chan []byte, 1), stopped: make(chan struct{})}
	readers.Go(func() {
		r.failure = w.conn.Receive(func(data []byte) error {
			select {
			case r.arrived <- slices.Clone(data):
				owner.Wake()
				return nil
			case <-r.stopped:
				return net.ErrClosed
			}
		})
		close(r.arrived)
		owner.Wake()
	})
	w.relay = r
	return w
}

// Read hands over some of what has arrived, if anything. The data is valid only
// during the call. With more, call it again: no wake will tell of that.
func (w *Watch) Read(handle func(data []byte) error) (more bool, err error) {
	if r := w.relay; r != nil {
		select {
		case data, open := <-r.arrived:
			if !open {
				return false, r.failure
			}
			return true, handle(data)
		default:
			return false, nil
		}
	}
	buf, err := w.conn.fill(Borrow(smallRead), false) // thousands of handlers may each hold one while they wait
	defer GiveBack(buf)
	if len(buf) > 0 {
		if err := handle(buf); err != nil {
			return false, err
		}
	}
	return len(buf) >= smallRead || len(buf) > 0 && w.spot.HungUp(), err
}

// Write waits only if the socket does not take all of p at once.
func (w *Watch) Write(p []byte) (err error) {
	if n := w.conn.socket.tryWrite(p); n < len(p) {
		_, err = w.conn.socket.Conn.Write(p[n:])
	}
	return err
}

// Close closes the connection.
func (w *Watch) Close() {
	if w.spot != nil {
		w.spot.Leave()
	}
	w.conn.socket.Close()
	if r := w.relay; r != nil {
		close(r.stopped)
	}
}
