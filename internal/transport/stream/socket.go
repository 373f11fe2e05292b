package stream

import (
	"errors"
	"net"
	"sync"
	"syscall"
)

// errWouldWait is temporary, so crypto/tls resumes its record with the next Read.
var errWouldWait error = wouldWait{}

type wouldWait struct{}

func (wouldWait) Error() string   { return "nothing has arrived" }
func (wouldWait) Timeout() bool   { return false }
func (wouldWait) Temporary() bool { return true }

var errChatter = errors.New("the other side asks for new TLS keys without end")

// A socket is what lies below TLS.
type socket struct {
	net.Conn
	raw syscall.RawConn // nil if every call may wait

	// The Receiver's own.
	hurried bool // Read must not wait
	drained bool // the last Read came back short, so another would find nothing

	// Once there is a Writer, records gather here for it: one write then takes
	// several, and TLS, which a write that times out would ruin, never waits.
	gathering bool
	mu        sync.Mutex // TLS may answer a record as it reads
	records   []byte
	sealing   bool // the Writer's data, and not such an answer
}

func (s *socket) Read(p []byte) (n int, err error) {
	switch {
	case s.hurried && (s.drained || s.raw == nil):
		return 0, errWouldWait
	case s.raw == nil:
		return s.Conn.Read(p)
	}
	n, err = read(s.raw, p, !s.hurried)
	s.drained = n < len(p)
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	if !s.gathering {
		return s.Conn.Write(p)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.sealing && len(s.records) > smallRead {
		return 0, errChatter
	}
	s.records = append(s.records, p...)
	return len(p), nil
}

// gather returns the records that write makes of size bytes, and any from before.
func (s *socket) gather(size int, write func() error) ([]byte, error) {
	s.mu.Lock()
	s.records = enlarge(s.records, len(s.records)+size+size/32+64) // the first records are small ones
	s.sealing = true
	s.mu.Unlock()
	err := write()
	s.mu.Lock()
	defer s.mu.Unlock()
	records := s.records
	s.records, s.sealing = nil, false
	return records, err
}

// tryWrite returns how much of p the socket takes at once. An error is left to the next Write.
func (s *socket) tryWrite(p []byte) int {
	if s.raw == nil {
		return 0
	}
	return write(s.raw, p)
}
