package transport

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/transport/stream"
)

// linger is how long a closing client has to take its last frames.
const linger = 2 * time.Second

// longAgo is a deadline that interrupts a blocked call at once.
var longAgo = time.Unix(1, 0)

// wake makes sure that a Receiver looks at the connection's tasks. The caller holds c.mu.
func (c *Conn) wake() {
	if c.blocking && !c.woken {
		_ = c.socket.SetReadDeadline(longAgo) // This fails only on a closed socket, which has the same effect.
	}
	c.woken = true
	c.schedule()
}

// markReadable is called by the poller when data, or the end of the stream, has arrived.
func (c *Conn) markReadable(hungUp bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readable = true
	c.hungUp = c.hungUp || hungUp
	c.schedule()
}

// schedule gives the connection a Receiver, unless it has one. The caller holds c.mu.
func (c *Conn) schedule() {
	if !c.running {
		c.running = true
		c.listener.runtime.workers.add(c)
	}
}

// serve is the Receiver. It returns when it has parked the connection, or ended it.
func (c *Conn) serve() {
	for c.CloseReason() == nil {
		c.runCallbacks()
		ready := c.CloseReason() == nil && c.handler.Ready()
		if ready {
			c.Fail(c.read())
		}
		if c.park(ready) {
			return
		}
	}
	c.finish()
}

// park gives up the Receiver unless there is more work, and reports whether it did.
func (c *Conn) park(ready bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	hasData := c.readable || c.unread != nil
	c.running = c.woken || ready && hasData || c.CloseReason() != nil
	return !c.running
}

// runCallbacks runs the posted tasks and the write callbacks that are due, and then Tick.
func (c *Conn) runCallbacks() {
	c.mu.Lock()
	woken := c.woken
	c.woken = false
	var tasks []func()
	if cb := c.callbacks; cb != nil {
		tasks = cb.tasks
		cb.tasks = nil
		if cb.afterWrite == nil && cb.writeObserver == nil && cb.timer == nil {
			c.callbacks = nil // An idle connection is not to pay for it.
		}
	}
	c.mu.Unlock()
	if !woken {
		return
	}
	for _, task := range tasks {
		if c.CloseReason() == nil {
			task()
		}
	}
	c.runWriteCallbacks()
	if c.CloseReason() == nil {
		c.Fail(c.handler.Tick())
	}
}

// read passes what has arrived to the Handler.
func (c *Conn) read() error {
	if data := c.unread; data != nil {
		c.unread = nil
		return c.consume(data)
	}
	if c.poller == nil || c.activity.busy {
		return c.readBlocking()
	}

	c.mu.Lock()
	readable, mode := c.readable, stream.NonBlocking
	c.readable = false
	if c.hungUp {
		mode = stream.Exhaustive
	}
	c.mu.Unlock()
	if !readable {
		return nil
	}
	more, err := c.stream.ReadBatch(mode, c.consume, c.shouldReadOn)
	if c.activity.countWake() {
		c.poller.suspend(c)
	}
	if more || c.activity.busy {
		c.markReadable(false)
	}
	return err
}

// readBlocking waits on the socket itself. That is quicker than going through the poller, so busy
// connections do it, and so do those that have no poller. It returns when there is other work.
func (c *Conn) readBlocking() error {
	c.mu.Lock()
	deadline, mayRead := c.activity.nextRead(c.woken)
	if mayRead {
		c.blocking = true
		_ = c.socket.SetReadDeadline(deadline) // This fails only on a closed connection, which the read then reports.
	}
	c.mu.Unlock()

	var err error
	for mayRead {
		_, err = c.stream.ReadBatch(stream.Blocking, c.consume, c.shouldReadOn)
		c.activity.reads++
		mayRead = err == nil && c.shouldReadOn()
	}

	c.mu.Lock()
	c.blocking = false
	c.mu.Unlock()
	if c.activity.calmedDown() {
		c.poller.resume(c)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return err
}

func (c *Conn) shouldReadOn() bool {
	c.mu.Lock()
	woken := c.woken
	c.mu.Unlock()
	return !woken && c.unread == nil && c.handler.Ready()
}

// consume passes data to the Handler. If that has ceased to be ready during a blocking read, the data waits.
func (c *Conn) consume(data []byte) error {
	switch {
	case c.CloseReason() != nil:
		return c.CloseReason()
	case c.blocking && !c.handler.Ready():
		c.unread = slices.Clone(data)
		return nil
	case c.webSocket != nil:
		return c.readWebSocket(data)
	}
	return c.handler.Read(data)
}

// finish ends a closed connection. It returns within linger, and then the socket is closed.
func (c *Conn) finish() {
	runtime := c.listener.runtime
	reason := c.CloseReason()
	if c.handler != nil {
		c.runWriteCallbacks()
		c.handler.Closed(reason)
	}
	if c.establishTimer != nil {
		runtime.options.Refused(reason.Code.Label())
		runtime.options.Logger.Debug("refused a connection", "from", c.RemoteAddr(), "cause", reason.Text)
		c.Establish()
	}
	c.SetTimer(time.Time{})
	runtime.budget.update(c, 0)
	if c.poller != nil {
		c.poller.remove(c)
	}
	if c.webSocket != nil {
		c.writeWebSocketClose()
	}

	cutOff := time.AfterFunc(linger, func() { c.socket.Close() })
	c.out.Close()
	c.out.Wait()
	c.stream.CloseTLS()
	stream.HangUp(c.socket, linger)
	cutOff.Stop()
	c.socket.Close()
	runtime.remove(c)
}
