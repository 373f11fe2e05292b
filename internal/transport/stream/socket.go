package stream

import (
	"errors"
	"net"
	"sync"
	"syscall"
)

// errWouldBlock ends a non-blocking read. It claims to be temporary, so that crypto/tls
// keeps an unfinished record and resumes it with the next Read.
var errWouldBlock error = wouldBlock{}

type wouldBlock struct{}

func (wouldBlock) Error() string   { return "nothing has arrived" }
func (wouldBlock) Timeout() bool   { return false }
func (wouldBlock) Temporary() bool { return true }

var errKeyUpdateFlood = errors.New("the other side asks for new TLS keys without end")

// A socket is the net.Conn that TLS reads from and writes to.
type socket struct {
	net.Conn
	raw syscall.RawConn // nil if the connection has no non-blocking calls

	// These belong to the goroutine that reads.
	mode    ReadMode
	drained bool // The last Read came back short, so another would find nothing.

	// Once there is a Writer, Write only gathers TLS records for it. One system call then takes
	// several records, and TLS never sees a write time out, which would ruin its state.
	gathering  bool
	encrypting bool       // The records hold the Writer's data, and not an answer of TLS itself.
	mu         sync.Mutex // guards encrypting and records, since TLS may answer a record while it reads
	records    []byte
}

func (s *socket) Read(p []byte) (n int, err error) {
	switch {
	case s.mode != Blocking && s.raw == nil, s.mode == NonBlocking && s.drained:
		return 0, errWouldBlock
	case s.raw == nil:
		return s.Conn.Read(p)
	}
	n, err = read(s.raw, p, s.mode == Blocking)
	s.drained = n < len(p)
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	if !s.gathering {
		return s.Conn.Write(p)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.encrypting && len(s.records) > smallRead {
		return 0, errKeyUpdateFlood
	}
	s.records = append(s.records, p...)
	return len(p), nil
}

// gather returns the TLS records that write makes of size bytes, after any that were waiting.
func (s *socket) gather(size int, write func() error) ([]byte, error) {
	overhead := size/32 + 64 // A connection's first records are small, so there can be many headers.
	s.mu.Lock()
	s.records = enlarge(s.records, len(s.records)+size+overhead)
	s.encrypting = true
	s.mu.Unlock()
	err := write()
	s.mu.Lock()
	defer s.mu.Unlock()
	records := s.records
	s.records = nil
	s.encrypting = false
	return records, err
}

// tryWrite returns how much of p the socket takes without blocking. An error is left to the next Write.
func (s *socket) tryWrite(p []byte) int {
	if s.raw == nil {
		return 0
	}
	return write(s.raw, p)
}
