package peer

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/mooring/mooring/pkg/wire"
)

// openingByte is written first on every stream. QUIC announces a stream only with its first data,
// which would stall every protocol in which the accepting side writes first.
const openingByte = 0

// A Stream is a net.Conn that closes the way TCP does.
type Stream struct {
	conn   *Conn
	quic   *quic.Stream
	closed atomic.Bool

	reading         sync.Mutex
	skipOpeningByte bool // the opening byte has yet to be read and discarded
	writing         sync.Mutex
}

func (s *Stream) Read(b []byte) (int, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	if s.skipOpeningByte {
		if _, err := io.ReadFull(s.quic, make([]byte, 1)); err != nil {
			return 0, s.translateError(err)
		}
		s.skipOpeningByte = false
	}
	n, err := s.quic.Read(b)
	return n, s.translateError(err)
}

func (s *Stream) Write(b []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.closed.Load() {
		return 0, net.ErrClosed
	}
	n, err := s.quic.Write(b)
	return n, s.translateError(err)
}

func (s *Stream) translateError(err error) error {
	switch {
	case err == nil:
		return nil
	case s.closed.Load():
		return net.ErrClosed
	case errors.As(err, new(*quic.StreamError)):
		return wire.Fail(wire.Code_CODE_LEFT, "%s closed the stream", s.conn.name)
	}
	return s.conn.translateError(err)
}

// CloseWrite ends the sending half. The peer reads io.EOF after all that was written.
func (s *Stream) CloseWrite() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.quic.Close()
}

// Close ends both halves. What was written is still delivered, as long as the connection lasts.
func (s *Stream) Close() error {
	s.closed.Store(true)
	s.quic.CancelRead(0)
	_ = s.quic.SetWriteDeadline(time.Now()) // frees a blocked Write
	_ = s.CloseWrite()                      // fails only if the peer has stopped reading
	return nil
}

// Abort closes the stream so that the peer reads an error, not io.EOF.
func (s *Stream) Abort() {
	s.closed.Store(true)
	s.quic.CancelRead(0)
	s.quic.CancelWrite(0)
}

// LocalAddr implements net.Conn.
func (s *Stream) LocalAddr() net.Addr { return Addr(s.conn.host.name) }

// RemoteAddr returns the peer's name.
func (s *Stream) RemoteAddr() net.Addr { return Addr(s.conn.name) }

// SetDeadline implements net.Conn.
func (s *Stream) SetDeadline(t time.Time) error {
	return errors.Join(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

// SetReadDeadline implements net.Conn.
func (s *Stream) SetReadDeadline(t time.Time) error { return s.quic.SetReadDeadline(t) }

// SetWriteDeadline implements net.Conn.
func (s *Stream) SetWriteDeadline(t time.Time) error {
	if s.closed.Load() {
		return net.ErrClosed
	}
	return s.quic.SetWriteDeadline(t)
}
