package stream

import (
	"sync"
	"sync/atomic"
	"time"
)

// An Owner hears of a Writer's troubles.
type Owner interface {
	// WriteFailed is called once, from the Sender.
	WriteFailed(error)
}

// A Follower is an Owner that also wants to hear of progress.
type Follower interface {
	// Wrote is called after each write. It must not block, nor call the Writer but for its counts.
	Wrote()
}

// A Writer queues bytes for a connection without ever blocking its callers.
// Its goroutine, the Sender, runs only while there is something to write.
// The owner bounds the queue, by Queued, and closes the connection.
type Writer struct {
	conn   *Conn
	stall  time.Duration
	owner  Owner
	ready  func() // of a handover
	sender sync.WaitGroup

	queued          atomic.Int64
	appended, begun atomic.Int64 // bytes so far

	mu      sync.Mutex
	filled  [][]byte // ahead of buf
	buf     []byte
	sending bool
	closed  bool
}

// NewWriter takes over the writing to conn, before there is a Receiver. It fails
// if a write does, or if the connection takes no 64 KiB within stall.
func NewWriter(conn *Conn, stall time.Duration, owner Owner) *Writer {
	conn.socket.gathering = conn.tls != nil
	return &Writer{conn: conn, stall: stall, owner: owner}
}

// NewHandover returns a Writer with no connection and no Sender. Where that would
// start, it calls ready, which must not block, and its owner is to call Take.
func NewHandover(ready func()) *Writer { return &Writer{ready: ready} }

// handoverSize is the most that a handover puts in one buffer, unless a single frame is larger.
// A buffer that grew without end would be moved again and again, by callers that must not be held up.
const handoverSize = 256 << 10

// Take returns a handover's oldest buffer, which ends with a whole frame. If there is another, it calls ready.
func (w *Writer) Take() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	buf := w.next()
	w.queued.Add(-int64(len(buf)))
	w.begun.Add(int64(len(buf)))
	if !w.empty() {
		w.ready()
	}
	return buf
}

// Append queues what encode appends. Nothing is written before Flush or Push.
func (w *Writer) Append(encode func([]byte) []byte) { w.AppendSized(0, encode) }

// AppendSized is Append for about size bytes, which saves moving a large frame as it grows.
func (w *Writer) AppendSized(size int, encode func([]byte) []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.append(size, encode)
}

// Send is AppendSized and Flush.
func (w *Writer) Send(size int, encode func([]byte) []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.append(size, encode)
	w.start()
}

func (w *Writer) append(size int, encode func([]byte) []byte) {
	if w.closed {
		return
	}
	const margin = 128
	switch need := len(w.buf) + size + margin; {
	case w.ready != nil && need > handoverSize && len(w.buf) > 0:
		w.filled, w.buf = append(w.filled, w.buf), nil
	case need <= min(cap(w.buf), largeWrite) || w.ready != nil:
	case need > largeWrite && len(w.buf) > 0:
		w.filled, w.buf = append(w.filled, w.buf), Borrow(max(size+margin, largeRead))
	default:
		w.buf = enlarge(w.buf, max(need, min(8*len(w.buf), largeWrite))) // a busy link soon has a large one
	}
	before := len(w.buf)
	w.buf = encode(w.buf)
	w.queued.Add(int64(len(w.buf) - before))
	w.appended.Add(int64(len(w.buf) - before))
}

// Queued returns how many bytes await the socket.
func (w *Writer) Queued() int { return int(w.queued.Load()) }

// Appended returns how many bytes have been queued so far.
func (w *Writer) Appended() int64 { return w.appended.Load() }

// Begun returns how many of those a write, or Take, has begun with. The other side cannot have any of the rest.
func (w *Writer) Begun() int64 { return w.begun.Load() }

// Flush starts the Sender, unless it is at work already. What is appended until
// that runs goes into the same write.
func (w *Writer) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.start()
}

// Push is Flush for a caller that has no more to add and a moment to spare: it
// makes the write itself, and leaves to a Sender only what the socket does not take.
func (w *Writer) Push() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.sending || w.closed || w.ready != nil || len(w.filled) > 0 || len(w.buf) == 0 || len(w.buf) > largeWrite {
		w.start()
		return
	}
	w.sending = true
	w.sender.Add(1)
	plain := w.next()
	w.mu.Unlock()
	p := w.begin(plain)
	w.mu.Lock()
	if p.finished() && w.empty() {
		w.release(p)
		w.tellProgress()
		w.sending = false
		w.sender.Done()
		return
	}
	go w.send(p)
}

// Close flushes, and makes later calls of Append do nothing.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.start()
	w.closed = true
}

// Abandon is Close that writes what encode appends in place of all that is still queued.
func (w *Writer) Abandon(encode func([]byte) []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	for !w.empty() {
		unsent := w.next()
		w.release(piece{size: len(unsent), sealed: unsent})
	}
	w.append(0, encode)
	w.start()
	w.closed = true
}

// Wait returns once the Sender of a closed Writer has ended. Closing the connection hastens that.
func (w *Writer) Wait() { w.sender.Wait() }

func (w *Writer) empty() bool { return len(w.buf) == 0 && len(w.filled) == 0 }

func (w *Writer) start() {
	switch {
	case w.sending || w.closed || w.empty():
	case w.ready != nil:
		w.ready()
	default:
		w.sending = true
		w.sender.Add(1)
		go w.send(piece{})
	}
}

// next takes the first buffer off the queue.
func (w *Writer) next() (buf []byte) {
	if len(w.filled) == 0 {
		buf, w.buf = w.buf, nil
		return buf
	}
	buf, w.filled[0], w.filled = w.filled[0], nil, w.filled[1:]
	if len(w.filled) == 0 {
		w.filled = nil
	}
	return buf
}

// A piece is one buffer on its way to the socket.
type piece struct {
	size    int // as queued
	sealed  []byte
	written int
	err     error
}

func (p *piece) finished() bool { return p.err == nil && p.written == len(p.sealed) }

// begin writes as much of a buffer as needs no waiting.
func (w *Writer) begin(plain []byte) piece {
	p := piece{size: len(plain)}
	w.begun.Add(int64(p.size))
	p.sealed, p.err = w.conn.seal(plain)
	if p.err == nil {
		p.written = w.conn.socket.tryWrite(p.sealed)
	}
	return p
}

func (w *Writer) release(p piece) {
	GiveBack(p.sealed)
	w.queued.Add(int64(-p.size))
}

func (w *Writer) tellProgress() {
	if follower, ok := w.owner.(Follower); ok {
		follower.Wrote()
	}
}

// send is the Sender. It finishes p, and then all that is queued.
func (w *Writer) send(p piece) {
	defer w.sender.Done()
	for {
		w.finish(&p)
		w.release(p)
		w.tellProgress()
		w.mu.Lock()
		if p.err != nil {
			w.filled, w.buf, w.closed = nil, nil, true
			w.mu.Unlock()
			w.owner.WriteFailed(p.err)
			return
		}
		w.sending = !w.empty()
		if !w.sending {
			w.mu.Unlock()
			return
		}
		plain := w.next()
		w.mu.Unlock()
		p = w.begin(plain)
	}
}

// finish waits for the socket 64 KiB at a time, so that a slow link is told from a stuck one.
func (w *Writer) finish(p *piece) {
	for socket := w.conn.socket.Conn; p.err == nil && p.written < len(p.sealed); {
		p.err = socket.SetWriteDeadline(time.Now().Add(w.stall))
		if p.err == nil {
			var n int
			n, p.err = socket.Write(p.sealed[p.written:min(len(p.sealed), p.written+largeRead)])
			p.written += n
		}
	}
}
