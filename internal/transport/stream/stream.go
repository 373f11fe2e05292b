// Package stream moves the bytes of one TCP connection, for the gateway and the Agent alike.
// Its reader borrows a buffer only while there is data, and its Writer gathers many frames into
// few writes. Both work below TLS, where a system call that would block can be left undone.
package stream

import (
	"crypto/tls"
	"crypto/x509"
	"net"
)

// A Conn is a connection, with or without TLS. Read and Write block as usual, and are meant for
// the handshake. After the handshake, one goroutine at a time reads, and a Writer does the writing.
type Conn struct {
	socket socket
	tls    *tls.Conn // nil without TLS
}

// NewConn wraps conn, which the caller still closes. If secure is not nil, it adds TLS.
func NewConn(conn net.Conn, secure func(net.Conn) *tls.Conn) *Conn {
	c := &Conn{socket: socket{Conn: conn, raw: rawConn(conn)}}
	if secure != nil {
		c.tls = secure(&c.socket)
	}
	return c
}

// Handshake completes the TLS handshake, if there is one to do.
func (c *Conn) Handshake() error {
	if c.tls == nil {
		return nil
	}
	return c.tls.Handshake()
}

// PeerCertificates returns the chain that the other side has given in the handshake, if any.
func (c *Conn) PeerCertificates() []*x509.Certificate {
	if c.tls == nil {
		return nil
	}
	return c.tls.ConnectionState().PeerCertificates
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

// CloseTLS tells the other side that no more data will come. Call it after the Writer has ended.
func (c *Conn) CloseTLS() {
	if c.tls != nil {
		c.socket.gathering = false
		_ = c.tls.CloseWrite() // The connection is closed next, whether or not this arrives.
	}
}

// A ReadMode says when ReadBatch blocks, and how it finds that nothing more has arrived.
type ReadMode uint8

const (
	// Blocking waits for the first byte.
	Blocking ReadMode = iota
	// NonBlocking never waits. It stops after a short read, which saves a system call.
	NonBlocking
	// Exhaustive never waits, and reads on after a short read. Use it once the poller has
	// reported a hang-up, since no further event will announce the end of the stream.
	Exhaustive
)

// Receive passes all that arrives to handle, until the connection or handle fails.
// The data is valid only during the call.
func (c *Conn) Receive(handle func(data []byte) error) error {
	for {
		if _, err := c.ReadBatch(Blocking, handle, func() bool { return true }); err != nil {
			return err
		}
	}
}

// ReadBatch passes the data that has arrived to handle, in pieces of up to 64 KiB that are valid
// only during the call. It asks proceed before it reads a further piece. If it returns more, data
// or an error is still to be read, and no poller event will announce that.
//
// It waits on a small buffer, and borrows a large one only when the small one fills up.
func (c *Conn) ReadBatch(mode ReadMode, handle func(data []byte) error, proceed func() bool) (more bool, err error) {
	buf, err := c.fill(GetBuffer(smallRead), mode)
	defer func() { PutBuffer(buf) }()
	mode = max(mode, NonBlocking)
	if len(buf) == cap(buf) && err == nil {
		buf, err = c.fill(enlarge(buf, largeRead), mode)
	}
	for len(buf) > 0 {
		if err := handle(buf); err != nil {
			return false, err
		}
		// An error that follows data is left to the next call, so that the caller can answer the data first.
		if err != nil {
			return true, nil //nolint:nilerr // The next read fails too.
		}
		if len(buf) < min(cap(buf), largeRead) {
			return false, nil
		}
		if !proceed() {
			return true, nil
		}
		buf, err = c.fill(buf[:0], mode)
	}
	return false, err
}

// fill appends to buf until that is full or nothing more has arrived.
func (c *Conn) fill(buf []byte, mode ReadMode) ([]byte, error) {
	c.socket.mode = mode
	c.socket.drained = false
	full := min(cap(buf), largeRead)
	for len(buf) < full {
		n, err := c.Read(buf[len(buf):full])
		buf = buf[:len(buf)+n]
		if err == errWouldBlock { //nolint:errorlint // TLS passes it on unwrapped.
			break
		}
		if err != nil {
			return buf, err
		}
		c.socket.mode = max(mode, NonBlocking)
	}
	return buf, nil
}

// encrypt turns a borrowed buffer of plain text into a borrowed buffer of bytes for the socket.
func (c *Conn) encrypt(plain []byte) ([]byte, error) {
	if c.tls == nil {
		return plain, nil
	}
	defer PutBuffer(plain)
	return c.socket.gather(len(plain), func() error {
		_, err := c.tls.Write(plain)
		return err
	})
}
