// Package stream moves a link's bytes, for the gateway and the Agent alike: a
// reader that borrows its buffer and a writer that gathers frames into few writes.
// Both work below TLS, where a call that would wait can be left undone.
package stream

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"
)

const (
	// A connection is busy after busyWakes that each came within busyGap of the one
	// before, until a busyPeriod with fewer reads than that pace would give.
	busyWakes  = 4
	busyGap    = 50 * time.Millisecond
	busyPeriod = 500 * time.Millisecond
)

// ErrInterrupted ends the reading after Interrupt.
var ErrInterrupted = errors.New("the reading was interrupted")

var epoch = time.Now()

// A Conn is a connection, perhaps with TLS on top. Read and Write are ordinary
// ones, for registration; after that it belongs to one Receiver and one Writer.
type Conn struct {
	socket      socket
	tls         *tls.Conn     // or nil
	woken       time.Duration // since epoch
	quickWakes  int32
	interrupted atomic.Bool
}

// NewConn wraps conn, which the caller still closes. Secure is nil, or starts TLS.
func NewConn(conn net.Conn, secure func(net.Conn) *tls.Conn) *Conn {
	c := &Conn{socket: socket{Conn: conn, raw: rawConn(conn)}}
	if secure != nil {
		c.tls = secure(&c.socket)
	}
	return c
}

func (c *Conn) Read(p []byte) (int, error) {
	if c.tls != nil {
		return c.tls.Read(p)
	}
	return c.socket.Read(p)
}

func (c *Conn) Write(p []byte) (int, error) {
	if c.tls != nil {
		return c.tls.Write(p)
	}
	return c.socket.Write(p)
}

// Interrupt frees the Receiver, now and for good.
func (c *Conn) Interrupt() {
	c.interrupted.Store(true)
	_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // it fails only on a closed socket, which does the same
}

// Receive hands all that arrives to handle, until either fails. The data is valid
// only during the call.
func (c *Conn) Receive(handle func(data []byte) error) error {
	for {
		if err := c.readAll(true, handle); err != nil {
			return err
		}
	}
}

// ReceiveWhileBusy is Receive for a connection that can be parked: it returns nil
// once that is the cheaper way to wait. It takes over the read deadline.
func (c *Conn) ReceiveWhileBusy(handle func(data []byte) error) error {
	now := time.Since(epoch)
	c.quickWakes++
	if now-c.woken >= busyGap {
		c.quickWakes = 0
	}
	busy := c.quickWakes >= busyWakes
	c.woken = now
	if c.interrupted.Load() {
		return ErrInterrupted
	}
	err := c.readAll(false, handle)
	for busy && err == nil {
		err = c.socket.SetReadDeadline(time.Now().Add(busyPeriod))
		if c.interrupted.Load() { // whose deadline this may have undone
			return ErrInterrupted
		}
		reads := 0
		for ; err == nil; reads++ {
			err = c.readAll(true, handle)
		}
		if errors.Is(err, os.ErrDeadlineExceeded) && !c.interrupted.Load() {
			busy, err = reads > int(busyPeriod/busyGap), nil
		}
	}
	return err
}

// readAll hands over all that has arrived, after waiting for some if asked to. It
// waits on a small buffer, and borrows a large one for as long as reads fill theirs.
func (c *Conn) readAll(wait bool, handle func([]byte) error) error {
	buf, err := c.fill(Borrow(smallRead), wait)
	defer func() { GiveBack(buf) }()
	if len(buf) == cap(buf) && err == nil {
		buf, err = c.fill(enlarge(buf, largeRead), false)
	}
	for len(buf) > 0 {
		if err := handle(buf); err != nil {
			return err
		}
		if len(buf) < min(cap(buf), largeRead) || err != nil {
			break
		}
		buf, err = c.fill(buf[:0], false)
	}
	return err
}

// fill appends to buf until that is full or nothing more has arrived.
func (c *Conn) fill(buf []byte, wait bool) ([]byte, error) {
	c.socket.hurried, c.socket.drained = !wait, false
	for full := min(cap(buf), largeRead); len(buf) < full; c.socket.hurried = true {
		n, err := c.Read(buf[len(buf):full])
		buf = buf[:len(buf)+n]
		if err == errWouldWait { //nolint:errorlint // TLS hands it on as it is
			break
		} else if err != nil {
			return buf, err
		}
	}
	return buf, nil
}

// seal turns a borrowed buffer into one with the bytes for the socket.
func (c *Conn) seal(plain []byte) ([]byte, error) {
	if c.tls == nil {
		return plain, nil
	}
	defer GiveBack(plain)
	return c.socket.gather(len(plain), func() error {
		_, err := c.tls.Write(plain)
		return err
	})
}
