package transport

import (
	"crypto/x509"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A Handler speaks a protocol on one connection. The connection's Receiver makes all calls, one
// at a time, so a Handler needs no lock. A call that blocks holds up only its own connection.
// An error closes the connection; a *wire.Failure becomes the reason as it is.
type Handler interface {
	// Ready reports whether the Handler wants data. While it does not, the socket is not read,
	// and TCP slows the client down. The Receiver asks again after each Tick.
	Ready() bool
	// Read takes the next bytes from the client, cut anywhere. They are valid only during the call.
	Read(data []byte) error
	// Tick is called after posted tasks and write callbacks have run, and when the timer expires.
	Tick() error
	// Closed is the last call. It may give the client the reason with Conn.WriteLast.
	Closed(reason *wire.Failure)
}

// A Conn is one client's connection. Any goroutine may call its methods, unless their comments say
// otherwise, and none of them blocks. Most connections are idle, so the struct is kept small.
type Conn struct {
	socket    net.Conn // below TLS
	listener  *Listener
	stream    *stream.Conn
	out       *stream.Writer
	webSocket *webSocket // nil unless the client has opened one
	handler   Handler
	reason    atomic.Pointer[wire.Failure] // set once, by Close
	reserved  atomic.Int32                 // see Reserve

	// These belong to the Receiver.
	fd             int32       // the socket's key in its poller
	poller         *poller     // nil if the connection cannot be parked
	establishTimer *time.Timer // nil once the connection is established
	unread         []byte      // read from the socket while the Handler was not ready
	activity       activity

	nextWaiting *Conn // guarded by the worker pool's mutex

	buffered int32 // the sum of the calls of AddBuffered; it belongs to the Receiver

	mu          sync.Mutex
	handshaking bool
	running     bool // It has a Receiver, or has ended.
	blocking    bool // The Receiver may be blocked in a read.
	readable    bool // The socket may have data that no poller event will announce.
	hungUp      bool // The poller has seen the client's end of the connection close.
	woken       bool // The Receiver is to look for tasks, and to call Tick.
	callbacks   *callbacks
}

// callbacks are the functions that a connection has been asked to call. They are allocated on first use.
type callbacks struct {
	tasks         []func()
	afterWrite    []writeCallback // in the order of their offsets
	writeObserver func()
	timer         *time.Timer
}

// needCallbacks returns c.callbacks. The caller holds c.mu.
func (c *Conn) needCallbacks() *callbacks {
	if c.callbacks == nil {
		c.callbacks = new(callbacks)
	}
	return c.callbacks
}

// SetKeepAlive turns TCP keep-alive on or off.
func (c *Conn) SetKeepAlive(on bool) { socket.SetKeepAlive(c.socket, on) }

// RemoteAddr returns the client's address.
func (c *Conn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

// Certificate returns the client's chain of certificates, or nil. Nobody has verified who issued them.
func (c *Conn) Certificate() []*x509.Certificate { return c.stream.PeerCertificates() }

// IsWebSocket reports whether the client has opened a WebSocket.
func (c *Conn) IsWebSocket() bool { return c.webSocket != nil }

// Post has the Receiver run task, after all tasks that were posted before. This is how other
// goroutines reach a Handler's state. Once the connection is closed, tasks no longer run.
func (c *Conn) Post(task func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reason.Load() == nil {
		cb := c.needCallbacks()
		cb.tasks = append(cb.tasks, task)
		c.wake()
	}
}

// Wake has the Receiver call the Handler's Tick soon.
func (c *Conn) Wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wake()
}

// SetTimer has the Receiver call the Handler's Tick at the given time, in place of any
// time that was set before. The zero time stops the timer.
func (c *Conn) SetTimer(at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	hasTimer := c.callbacks != nil && c.callbacks.timer != nil
	switch {
	case hasTimer && at.IsZero():
		c.callbacks.timer.Stop()
	case hasTimer:
		c.callbacks.timer.Reset(time.Until(at))
	case !at.IsZero():
		c.needCallbacks().timer = time.AfterFunc(time.Until(at), c.Wake)
	}
}

// Close ends the connection. Only the first reason counts. What has been written so far is
// still sent, unless the client is closed for being slow, since its memory is then wanted at once.
func (c *Conn) Close(reason *wire.Failure) {
	if !c.reason.CompareAndSwap(nil, reason) {
		return
	}
	if reason.Code == wire.Code_CODE_SLOW {
		c.out.Discard()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handshaking {
		_ = c.socket.SetDeadline(longAgo) // This fails only on a closed socket, which has the same effect.
	}
	c.wake()
}

// Fail is Close for any error. It does nothing if err is nil, or is a nil *wire.Failure.
func (c *Conn) Fail(err error) {
	reason, isFailure := errors.AsType[*wire.Failure](err)
	if err != nil && !isFailure {
		reason = wire.Fail(wire.Code_CODE_CUT, "the connection was lost (%v)", err)
	}
	if reason != nil {
		c.Close(reason)
	}
}

// CloseReason returns nil while the connection is open.
func (c *Conn) CloseReason() *wire.Failure { return c.reason.Load() }
