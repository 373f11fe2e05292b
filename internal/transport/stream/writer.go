package stream

import (
	"sync"
	"sync/atomic"
	"time"
)

// An Owner is told when its Writer fails.
type Owner interface {
	// WriteFailed is called once, from the Sender.
	WriteFailed(error)
}

// A ProgressOwner is an Owner that is also told of each write.
type ProgressOwner interface {
	// Wrote is called after each write. It must not block, and may call only Queued and Progress.
	Wrote()
}

// Progress gives three offsets in the stream of bytes that a Writer has been given.
type Progress struct {
	// Appended is the end of all that was queued.
	Appended int64
	// Begun is the end of what a write has started on. The other side cannot have anything after it.
	Begun int64
	// Written is the end of what the socket has taken.
	Written int64
}

// A Writer queues bytes for a connection, and never blocks its callers. Its goroutine, the Sender,
// runs only while there is something to write. The owner limits the queue and closes the connection.
type Writer struct {
	conn         *Conn
	stallTimeout time.Duration
	owner        Owner
	ready        func() // set only by NewHandover
	sender       sync.WaitGroup

	queued                   atomic.Int64
	appended, begun, written atomic.Int64

	mu        sync.Mutex
	filled    [][]byte // full buffers, which come before buf
	buf       []byte
	sending   bool
	closed    bool
	discarded bool // The stream has a gap, so begun and written no longer advance.
}

// NewWriter takes over the writing to conn. Call it before any goroutine starts to read conn.
// The Writer fails if a write does, or if the connection takes no 64 KiB within stallTimeout.
func NewWriter(conn *Conn, stallTimeout time.Duration, owner Owner) *Writer {
	conn.socket.gathering = conn.tls != nil
	return &Writer{conn: conn, stallTimeout: stallTimeout, owner: owner}
}

// NewHandover returns a Writer without a connection, whose owner collects the bytes with Take.
// In place of starting a Sender, it calls ready, which must not block.
func NewHandover(ready func()) *Writer { return &Writer{ready: ready} }

// handoverSize is the most that a handover puts in one buffer, unless a single frame is larger.
// A buffer that grew without limit would be copied again and again, by callers that must not be held up.
const handoverSize = 256 << 10

// Take returns a handover's oldest buffer, which ends with a whole frame. If there is another, it calls ready.
func (w *Writer) Take() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	buf := w.next()
	w.queued.Add(-int64(len(buf)))
	if !w.empty() {
		w.ready()
	}
	return buf
}

// Append queues what encode appends. Nothing is written before Flush or FlushInline.
func (w *Writer) Append(encode func([]byte) []byte) { w.AppendSized(0, encode) }

// AppendSized is Append for about size bytes. Knowing the size saves copying a large frame as it grows.
func (w *Writer) AppendSized(size int, encode func([]byte) []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.append(size, encode)
}

// Send is AppendSized followed by Flush.
func (w *Writer) Send(size int, encode func([]byte) []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.append(size, encode)
	w.start()
}

func (w *Writer) append(size int, encode func([]byte) []byte) {
	if !w.discarded {
		w.encode(size, encode)
	}
}

// AppendLast is Append that works after Discard too. It is for the frame that says why the connection closes.
func (w *Writer) AppendLast(encode func([]byte) []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.encode(0, encode)
}

func (w *Writer) encode(size int, encode func([]byte) []byte) {
	if w.closed {
		return
	}
	const headerMargin = 128
	needed := len(w.buf) + size + headerMargin
	switch {
	case w.ready != nil:
		if needed > handoverSize && len(w.buf) > 0 {
			w.startBuffer(nil)
		}
	case needed > largeWrite && len(w.buf) > 0:
		w.startBuffer(GetBuffer(max(size+headerMargin, largeRead)))
	case needed > cap(w.buf):
		// Growing eightfold gives a busy connection a large buffer after few copies.
		w.buf = enlarge(w.buf, max(needed, min(8*len(w.buf), largeWrite)))
	}
	before := len(w.buf)
	w.buf = encode(w.buf)
	w.queued.Add(int64(len(w.buf) - before))
	w.appended.Add(int64(len(w.buf) - before))
}

func (w *Writer) startBuffer(empty []byte) {
	w.filled = append(w.filled, w.buf)
	w.buf = empty
}

// Queued returns how many bytes are waiting for the socket.
func (w *Writer) Queued() int { return int(w.queued.Load()) }

// Progress returns how far the writing has come.
func (w *Writer) Progress() Progress {
	return Progress{Written: w.written.Load(), Begun: w.begun.Load(), Appended: w.appended.Load()}
}

// Flush starts the Sender, unless it is running. Whatever is appended before the Sender
// gets a processor goes into the same write.
func (w *Writer) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.start()
}

// FlushInline is Flush for a caller that has no more to add and can spare a system call. It makes a
// non-blocking write itself, and starts a Sender only for what the socket does not take.
func (w *Writer) FlushInline() {
	w.mu.Lock()
	defer w.mu.Unlock()
	oneSmallBuffer := len(w.filled) == 0 && len(w.buf) > 0 && len(w.buf) <= largeWrite
	if w.sending || w.closed || w.ready != nil || !oneSmallBuffer {
		w.start()
		return
	}
	w.sending = true
	w.sender.Add(1)
	plain := w.next()
	w.mu.Unlock()
	p := w.beginWrite(plain)
	w.mu.Lock()
	if p.err != nil || p.written < len(p.encrypted) || !w.empty() {
		go w.send(p)
		return
	}
	w.endWrite(p)
	w.sending = false
	w.sender.Done()
}

// Close flushes, and makes later calls of Append do nothing.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.start()
	w.closed = true
}

// Discard drops all the bytes that no write has started on. Only AppendLast adds anything after that,
// so the other side never gets a frame from beyond the gap.
func (w *Writer) Discard() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.discarded = true
	for !w.empty() {
		unsent := w.next()
		w.queued.Add(-int64(len(unsent)))
		PutBuffer(unsent)
	}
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
		go w.send(pendingWrite{})
	}
}

// next takes the oldest buffer off the queue.
func (w *Writer) next() []byte {
	buf := w.buf
	if len(w.filled) == 0 {
		w.buf = nil
	} else {
		buf = w.filled[0]
		w.filled[0] = nil
		w.filled = w.filled[1:]
	}
	if len(w.filled) == 0 {
		w.filled = nil
	}
	if !w.discarded {
		w.begun.Add(int64(len(buf)))
	}
	return buf
}

// A pendingWrite is one buffer on its way to the socket.
type pendingWrite struct {
	size      int // before encryption
	encrypted []byte
	written   int
	err       error
}

// beginWrite writes as much of a buffer as the socket takes without blocking.
func (w *Writer) beginWrite(plain []byte) pendingWrite {
	p := pendingWrite{size: len(plain)}
	p.encrypted, p.err = w.conn.encrypt(plain)
	if p.err == nil {
		p.written = w.conn.socket.tryWrite(p.encrypted)
	}
	return p
}

// finishWrite blocks until the socket has taken the rest. Each 64 KiB gets its own
// deadline, so that a slow connection is not mistaken for a stalled one.
func (w *Writer) finishWrite(p *pendingWrite) {
	socket := w.conn.socket.Conn
	for p.err == nil && p.written < len(p.encrypted) {
		p.err = socket.SetWriteDeadline(time.Now().Add(w.stallTimeout))
		if p.err == nil {
			var n int
			n, p.err = socket.Write(p.encrypted[p.written:min(len(p.encrypted), p.written+largeRead)])
			p.written += n
		}
	}
}

// endWrite accounts for a write that has ended, and tells the owner. The caller holds w.mu.
func (w *Writer) endWrite(p pendingWrite) {
	PutBuffer(p.encrypted)
	w.queued.Add(-int64(p.size))
	if p.err == nil && !w.discarded {
		w.written.Add(int64(p.size))
	}
	if owner, ok := w.owner.(ProgressOwner); ok && p.size > 0 {
		owner.Wrote()
	}
}

// send is the Sender. It finishes p, and then writes all that is queued.
func (w *Writer) send(p pendingWrite) {
	defer w.sender.Done()
	for {
		w.finishWrite(&p)
		w.mu.Lock()
		w.endWrite(p)
		if p.err != nil {
			w.filled, w.buf = nil, nil
			w.closed = true
			w.mu.Unlock()
			w.owner.WriteFailed(p.err)
			return
		}
		if w.empty() {
			w.sending = false
			w.mu.Unlock()
			return
		}
		plain := w.next()
		w.mu.Unlock()
		p = w.beginWrite(plain)
	}
}
