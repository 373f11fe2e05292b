package transport

import (
	"errors"
	"os"

	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// Write queues the bytes that encode appends, which should be about size. On a WebSocket they make
// one message. Nothing is sent before Flush or FlushInline. After Close, Write does nothing.
//
// Flow control keeps the queue short for a client that reads. One that asks for more than it reads is closed.
func (c *Conn) Write(size int, encode func([]byte) []byte) {
	before := c.Backlog()
	if c.checkBacklog(before) {
		c.out.AppendSized(size, c.framed(encode))
		c.recount(before)
	}
}

// Reserve adds bytes to the Backlog, for a message that another goroutine posts to the Receiver. It returns
// false, and adds nothing, if the connection is closed. Call Release before that message is written.
func (c *Conn) Reserve(bytes int) bool {
	before := c.Backlog()
	if !c.checkBacklog(before) {
		return false
	}
	c.reserved.Add(int32(bytes))
	c.recount(before)
	return true
}

// Release undoes Reserve.
func (c *Conn) Release(bytes int) { c.reserved.Add(int32(-bytes)) }

// checkBacklog closes the connection if its backlog is over the limit, and reports whether it is still open.
func (c *Conn) checkBacklog(backlog int) bool {
	if limit := c.listener.MaxBacklog; limit > 0 && backlog > limit {
		c.Close(wire.Fail(wire.Code_CODE_SLOW, "over %d MiB were waiting for it to read; %s", limit>>20, c.listener.BacklogRemedy))
	}
	return c.CloseReason() == nil
}

// recount tells the memory budget if the backlog has changed by much.
func (c *Conn) recount(backlogBefore int) {
	if worthRecounting(backlogBefore, c.Backlog()) {
		c.listener.runtime.budget.update(c, unchanged)
	}
}

// WriteLast is Write for a Handler's Closed, where it can tell the client the reason.
func (c *Conn) WriteLast(encode func([]byte) []byte) { c.out.AppendLast(c.framed(encode)) }

// framed returns encode with the framing that a WebSocket needs around it, if this is one.
func (c *Conn) framed(encode func([]byte) []byte) func([]byte) []byte {
	return func(b []byte) []byte {
		if c.webSocket == nil {
			return encode(b)
		}
		return c.listener.WebSocket.appendMessage(b, encode)
	}
}

// Flush starts to send what has been written. Whatever is written before the Sender runs shares its system call.
func (c *Conn) Flush() { c.out.Flush() }

// FlushInline is Flush for a caller that has no more to write. It saves starting a Sender if the socket takes all.
func (c *Conn) FlushInline() { c.out.FlushInline() }

// Backlog returns how many bytes are waiting for the socket.
func (c *Conn) Backlog() int { return c.out.Queued() + int(c.reserved.Load()) }

// Progress returns how far the writing has come.
func (c *Conn) Progress() stream.Progress { return c.out.Progress() }

// Discard drops the bytes that no write has started on. It is for a closed connection whose client has gone.
func (c *Conn) Discard() { c.out.Discard() }

// A writeCallback is a function to run once the socket has taken all bytes before offset.
type writeCallback struct {
	offset int64
	run    func()
}

// AfterWrite has the Receiver call run once the socket has taken all that has been written so far.
// Call it from the Receiver. If the connection closes before that, run is never called.
func (c *Conn) AfterWrite(run func()) {
	if c.CloseReason() != nil { // The last Write may have been dropped.
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	progress := c.out.Progress()
	cb := c.needCallbacks()
	cb.afterWrite = append(cb.afterWrite, writeCallback{offset: progress.Appended, run: run})
	if progress.Written >= progress.Appended {
		c.wake()
	}
}

func (c *Conn) runWriteCallbacks() {
	c.mu.Lock()
	var due []writeCallback
	if cb := c.callbacks; cb != nil {
		written := c.out.Progress().Written
		n := 0
		for n < len(cb.afterWrite) && cb.afterWrite[n].offset <= written {
			n++
		}
		due, cb.afterWrite = cb.afterWrite[:n], cb.afterWrite[n:]
		if len(cb.afterWrite) == 0 {
			cb.afterWrite = nil
		}
	}
	c.mu.Unlock()
	for _, callback := range due {
		callback.run()
	}
	clear(due)
}

// ObserveWrites has observer called after each write to the socket, in place of any earlier observer.
// It runs on the goroutine that wrote. It must not block, nor call any method but Progress and Backlog.
func (c *Conn) ObserveWrites(observer func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.needCallbacks().writeObserver = observer
}

// writerOwner gives a Conn the methods that its Writer calls, without exporting them.
type writerOwner struct{ *Conn }

func (c writerOwner) Wrote() {
	var observer func()
	c.mu.Lock()
	if cb := c.callbacks; cb != nil {
		observer = cb.writeObserver
		if len(cb.afterWrite) > 0 && cb.afterWrite[0].offset <= c.out.Progress().Written {
			c.wake()
		}
	}
	c.mu.Unlock()
	if observer != nil {
		observer()
	}
}

func (c writerOwner) WriteFailed(err error) {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = c.listener.stalledReason()
	}
	c.Fail(err)
}
