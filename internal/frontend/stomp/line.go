package stomp

import (
	"cmp"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/internal/transport/stream"
)

const (
	// linger is how long a closing client has to take its last frames.
	linger = 2 * time.Second
	// batchSize ends a write, so that progress shows on a slow line.
	batchSize = 64 << 10
)

// A line is a connection after its handshakes. Its session never waits for a write,
// since many clients read nothing while they send, and both would wait for ever.
// Its Sender runs only while there is something to write.
type line struct {
	net.Conn  // below the transport
	transport transport
	stall     time.Duration
	progress  func(error) // after each write

	queued  int64        // bytes so far; the session's own
	begun   atomic.Int64 // those whose write has begun
	written atomic.Int64
	answers atomic.Int64 // unwritten bytes that the client's own frames have asked for
	sender  sync.WaitGroup

	mu      sync.Mutex
	batches []batch
	sending bool // and for good, once a write has failed
}

type batch struct {
	frames  []byte
	ends    []int
	answers int64
}

func (l *line) Read(b []byte) (int, error) { return l.transport.Read(b) }

// SetWriteDeadline does nothing: there is no waiting write to free, and the last frames must still go.
func (l *line) SetWriteDeadline(time.Time) error { return nil }

// queue adds a frame, or a heart-beat for nil. Nothing is written before flush.
func (l *line) queue(f *frame.Frame, v frame.Version) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.append(f, v)
}

// queueAnswer is queue for a frame that counts among the answers.
func (l *line) queueAnswer(f *frame.Frame, v frame.Version) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.queued
	l.append(f, v)
	l.batches[len(l.batches)-1].answers += l.queued - before
	l.answers.Add(l.queued - before)
}

// append needs l.mu held.
func (l *line) append(f *frame.Frame, v frame.Version) {
	if n := len(l.batches); n == 0 || len(l.batches[n-1].frames) >= batchSize {
		l.batches = append(l.batches, batch{frames: make([]byte, 0, 512)})
	}
	b := &l.batches[len(l.batches)-1]
	before := len(b.frames)
	if f == nil {
		b.frames = append(b.frames, '\n')
	} else {
		b.frames = f.Append(b.frames, v)
	}
	b.ends = append(b.ends, len(b.frames))
	l.queued += int64(len(b.frames) - before)
}

// backlog returns how many bytes await the socket.
func (l *line) backlog() int64 { return l.queued - l.written.Load() }

// abandon drops the frames that no write has begun.
func (l *line) abandon() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.batches = nil
}

func (l *line) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.sending && len(l.batches) > 0 {
		l.sending = true
		l.sender.Go(l.send)
	}
}

func (l *line) send() {
	for b, ok := l.next(); ok; b, ok = l.next() {
		err := cmp.Or(
			l.Conn.SetWriteDeadline(time.Now().Add(l.stall)),
			l.transport.write(b.frames, b.ends),
			l.Conn.SetWriteDeadline(time.Time{}), // a WebSocket also writes to answer a ping
		)
		if err != nil {
			l.progress(err)
			return
		}
		l.written.Add(int64(len(b.frames)))
		l.answers.Add(-b.answers)
		l.progress(nil)
	}
}

func (l *line) next() (b batch, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sending = len(l.batches) > 0
	if l.sending {
		b, l.batches[0], l.batches = l.batches[0], batch{}, l.batches[1:]
		l.begun.Add(int64(len(b.frames)))
	}
	return b, l.sending
}

// Close sends what is queued, and returns within linger.
func (l *line) Close() error {
	defer time.AfterFunc(linger, func() { l.Conn.Close() }).Stop()
	l.flush()
	l.sender.Wait()
	l.transport.finish()
	stream.HangUp(l.Conn, linger)
	return l.Conn.Close()
}
