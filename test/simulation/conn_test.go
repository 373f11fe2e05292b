package simulation

import (
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// A conn is one end of a simulated TCP connection. The network's mutex guards it.
type conn struct {
	host    *host
	peer    *conn
	address *net.TCPAddr
	changed *sync.Cond // wakes those who wait in this end's Read or Write

	latency time.Duration
	window  int  // how many bytes this end may have on their way; 0 means no limit
	instant bool // what this end writes ignores the latency and every hold

	incoming      []segment
	incomingBytes int
	err           error // set once this end is closed or reset
	readDeadline  time.Time
	writeDeadline time.Time
}

// A segment is the data of one write. One without data ends the stream.
type segment struct {
	data    []byte
	arrives time.Time
	instant bool
}

var errReset = os.NewSyscallError("read", syscall.ECONNRESET)

func (c *conn) Read(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for {
		if err := c.failure(c.readDeadline); err != nil {
			return 0, err
		}
		wake := c.readDeadline
		if len(c.incoming) > 0 && (c.incoming[0].instant || !c.host.network.isHeld(c.peer, c)) {
			arrives := c.incoming[0].arrives
			if !arrives.After(time.Now()) {
				return c.take(p)
			}
			if wake.IsZero() || arrives.Before(wake) {
				wake = arrives
			}
		}
		c.wait(wake)
	}
}

// take reads from the first segment, which has arrived.
func (c *conn) take(p []byte) (int, error) {
	first := &c.incoming[0]
	if first.data == nil {
		return 0, io.EOF
	}
	n := copy(p, first.data)
	first.data = first.data[n:]
	if len(first.data) == 0 {
		c.incoming = c.incoming[1:]
	}
	if c.peer.windowIsFull() {
		c.peer.changed.Broadcast()
	}
	c.incomingBytes -= n
	return n, nil
}

func (c *conn) Write(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for c.failure(c.writeDeadline) == nil && c.windowIsFull() {
		c.wait(c.writeDeadline)
	}
	if err := c.failure(c.writeDeadline); err != nil {
		return 0, err
	}
	if len(p) > 0 {
		c.transmit(slices.Clone(p))
	}
	return len(p), nil
}

func (c *conn) windowIsFull() bool { return c.window > 0 && c.peer.incomingBytes >= c.window }

// transmit puts a segment on its way to the other end, unless that end is gone.
func (c *conn) transmit(data []byte) {
	if c.peer.err != nil {
		return
	}
	s := segment{data: data, arrives: time.Now(), instant: c.instant}
	if !c.instant {
		s.arrives = s.arrives.Add(c.latency)
	}
	c.peer.incoming = append(c.peer.incoming, s)
	c.peer.incomingBytes += len(data)
	if len(c.peer.incoming) == 1 {
		c.peer.changed.Broadcast()
	}
}

func (c *conn) failure(deadline time.Time) error {
	if c.err == nil && !deadline.IsZero() && !deadline.After(time.Now()) {
		return os.ErrDeadlineExceeded
	}
	return c.err
}

// wait returns after any change to this end, or at the given time unless that is zero.
func (c *conn) wait(until time.Time) {
	if !until.IsZero() {
		timer := time.AfterFunc(time.Until(until), func() { c.update(func() {}) })
		defer timer.Stop()
	}
	c.changed.Wait()
}

// update makes a change under the lock, and has Read and Write look again.
func (c *conn) update(change func()) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	change()
	c.changed.Broadcast()
}

// Close lets the other end read all that was written, and then the end of the stream.
func (c *conn) Close() error {
	c.update(func() {
		if c.err == nil {
			c.transmit(nil)
			c.fail(net.ErrClosed)
		}
	})
	return nil
}

// fail ends this end without telling the other. The caller holds the lock.
func (c *conn) fail(err error) {
	c.err = err
	c.incoming = nil
	c.incomingBytes = 0
	delete(c.host.network.conns, c)
	c.changed.Broadcast()
	c.peer.changed.Broadcast()
}

// endHandshake subjects both directions to the latency and to holds from now on.
func (c *conn) endHandshake() {
	c.update(func() {
		c.instant = false
		c.peer.instant = false
	})
}

func (c *conn) LocalAddr() net.Addr  { return c.address }
func (c *conn) RemoteAddr() net.Addr { return c.peer.address }

func (c *conn) SetDeadline(t time.Time) error {
	c.update(func() { c.readDeadline, c.writeDeadline = t, t })
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.update(func() { c.readDeadline = t })
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.update(func() { c.writeDeadline = t })
	return nil
}
