package stream

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A Writer queues bytes for a connection without ever blocking its callers.
// Its goroutine, the Sender, runs only while there is something to write.
// The owner bounds the queue, by Queued, and closes the connection.
type Writer struct {
	conn   net.Conn
	stall  time.Duration
	failed func(error)
	ready  func() // of a handover
	queued atomic.Int64
	sender sync.WaitGroup

	mu      sync.Mutex
	buf     []byte
	sending bool
	closed  bool
}

// NewWriter returns a Writer that calls failed, once and from the Sender, if a
// write fails or the connection takes no 64 KiB within stall.
func NewWriter(conn net.Conn, stall time.Duration, failed func(error)) *Writer {
	return &Writer{conn: conn, stall: stall, failed: failed}
}

// NewHandover returns a Writer with no connection and no Sender. Where that would
// start, it calls ready, which must not block, and its owner is to call Take.
func NewHandover(ready func()) *Writer { return &Writer{ready: ready} }

// Take empties a handover.
func (w *Writer) Take() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	buf := w.buf
	w.buf = nil
	w.queued.Store(0)
	return buf
}

// Append queues what encode appends. Nothing is written before Flush.
func (w *Writer) Append(encode func([]byte) []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	// A topic's message goes to very many links at once, so only a busy one borrows a large buffer.
	if len(w.buf) > 512 && cap(w.buf) < chunk && w.ready == nil {
		w.buf = append(chunks.Get().(*[chunk]byte)[:0], w.buf...)
	}
	before := len(w.buf)
	w.buf = encode(w.buf)
	w.queued.Add(int64(len(w.buf) - before))
}

// Queued returns how many bytes await the socket.
func (w *Writer) Queued() int { return int(w.queued.Load()) }

// Flush starts the Sender, unless it is at work already.
func (w *Writer) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.start()
}

// Close flushes, and makes later calls of Append do nothing.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.start()
	w.closed = true
}

// Wait returns once the Sender of a closed Writer has ended. Closing the connection hastens that.
func (w *Writer) Wait() { w.sender.Wait() }

func (w *Writer) start() {
	switch {
	case w.sending || w.closed || len(w.buf) == 0:
	case w.ready != nil:
		w.ready()
	default:
		w.sending = true
		w.sender.Go(w.send)
	}
}

func (w *Writer) send() {
	for {
		w.mu.Lock()
		buf := w.buf
		w.buf, w.sending = nil, len(buf) > 0
		w.mu.Unlock()
		if len(buf) == 0 {
			return
		}
		if err := w.write(buf); err != nil {
			w.mu.Lock()
			w.buf, w.closed = nil, true
			w.mu.Unlock()
			w.failed(err)
			return
		}
		if cap(buf) == chunk {
			chunks.Put((*[chunk]byte)(buf[:chunk]))
		}
	}
}

// write goes in pieces, so that a slow link is told from a stuck one.
func (w *Writer) write(buf []byte) error {
	for len(buf) > 0 {
		if err := w.conn.SetWriteDeadline(time.Now().Add(w.stall)); err != nil {
			return err
		}
		n, err := w.conn.Write(buf[:min(len(buf), chunk)])
		if err != nil {
			return err
		}
		w.queued.Add(int64(-n))
		buf = buf[n:]
	}
	return nil
}
