package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// maxUnestablished limits one listener's connections that have yet to authenticate.
const maxUnestablished = 4096

// TLSHandshake is the first byte that a TLS client sends. A front end on a port without TLS can tell such a client by it.
const TLSHandshake = 0x16

// A Listener is one port of a front end. Each has its own accept rate and its own allowance of
// unestablished connections, so a reconnect storm on one turns no client away from another.
type Listener struct {
	Socket net.Listener
	// TLS is nil for a port without TLS.
	TLS *tls.Config
	// PlaintextRefusal is the reason for closing a client that comes to a TLS port without TLS.
	// The connection is opened all the same, so that the Handler can tell the client in its own protocol.
	PlaintextRefusal *wire.Failure
	// WebSocket, if set, lets clients open a WebSocket on the same port.
	WebSocket *WebSocketOptions
	// KeepAlive turns on TCP keep-alive, for clients that nothing else would find dead.
	KeepAlive bool

	// WriteTimeout closes a client that takes no data for so long, with the reason StalledReason if that is set.
	// Zero means a minute.
	WriteTimeout  time.Duration
	StalledReason *wire.Failure
	// MaxBacklog, unless 0, closes a client that has so many bytes waiting for it. BacklogRemedy ends the reason.
	MaxBacklog    int
	BacklogRemedy string

	// Open returns the Handler of a new connection, or nil after closing the connection. A protocol
	// with a handshake of its own may block on the given stream, until Open returns. Open must not
	// call Conn.Write; it can use Conn.Post to act as soon as the connection has started.
	Open func(c *Conn, handshake io.ReadWriter) Handler

	runtime       *Runtime
	unestablished atomic.Int32
}

// Accept is the Acceptor of one listener. It returns when ctx ends, with the listener closed.
func (r *Runtime) Accept(ctx context.Context, l *Listener) {
	l.runtime = r
	l.WriteTimeout = cmp.Or(l.WriteTimeout, time.Minute)
	defer l.Socket.Close()
	stop := context.AfterFunc(ctx, func() { l.Socket.Close() })
	defer stop()

	pace := rate.NewLimiter(rate.Limit(r.options.AcceptRate), max(r.options.AcceptRate/10, 1))
	warnings := rate.Sometimes{Interval: time.Minute}
	for pace.Wait(ctx) == nil {
		conn, err := l.Socket.Accept()
		if err != nil {
			if ctx.Err() == nil { // The process is out of descriptors or memory, which may pass.
				warnings.Do(func() { r.options.Logger.Warn("cannot accept connections", "cause", err) })
				time.Sleep(50 * time.Millisecond)
			}
			continue
		}
		if cause := l.overloaded(conn); cause != "" {
			conn.Close()
			r.options.Refused("full")
			warnings.Do(func() { r.options.Logger.Warn("turning connections away", "cause", cause, "connections", r.count()) })
			continue
		}
		l.unestablished.Add(1)
		go r.add(conn, l).open()
	}
}

// overloaded returns why a connection that was just accepted cannot be served, or "".
func (l *Listener) overloaded(conn net.Conn) string {
	switch {
	case l.runtime.count() >= l.runtime.options.MaxConns:
		return "it has all the connections that it may; raise gateway.max-links, or add a gateway"
	case socket.UsesReserve(conn, socket.HealthCheckReserve):
		return "it is short of descriptors; raise the limit on open files"
	case l.unestablished.Load() >= maxUnestablished:
		return "too many connections have yet to register; lower gateway.register-timeout or gateway.admit-rate"
	}
	return l.runtime.options.Overloaded()
}

var errNotEstablished = wire.Fail(wire.Code_CODE_IDLE, "it did not register in time")

// open is a connection's first Receiver. Handshakes block, so it has a goroutine of its own.
func (c *Conn) open() {
	l := c.listener
	c.establishTimer = time.AfterFunc(l.runtime.options.EstablishTimeout, func() { c.Close(errNotEstablished) })
	if l.KeepAlive {
		c.SetKeepAlive(true)
	}
	var handler Handler
	if err := c.handshake(); err != nil {
		c.Fail(err)
	} else {
		handler = l.Open(c, c.stream)
	}
	c.start(handler)
	c.serve()
}

// handshake does what TLS and WebSocket need before the client's own protocol begins.
func (c *Conn) handshake() error {
	l := c.listener
	var secure func(net.Conn) *tls.Conn
	if l.TLS != nil {
		secure = func(socket net.Conn) *tls.Conn { return tls.Server(socket, l.TLS) }
	}
	c.stream = stream.NewConn(c.socket, secure)
	err := c.stream.Handshake()
	if plaintext, ok := errors.AsType[tls.RecordHeaderError](err); ok && plaintext.Conn != nil {
		c.stream = stream.NewConn(c.socket, nil)
		if l.WebSocket != nil && isHTTP(plaintext.RecordHeader[0]) {
			return refuseHTTP(c.stream, http.StatusBadRequest, l.PlaintextRefusal)
		}
		c.Close(l.PlaintextRefusal)
		return nil
	}
	if err != nil || l.WebSocket == nil {
		return err
	}

	first := make([]byte, 1)
	if _, err := io.ReadFull(c.stream, first); err != nil {
		return err
	}
	if isHTTP(first[0]) {
		return c.upgrade(first)
	}
	c.unread = first
	return nil
}

// start ends the handshakes. From here on, writes go through the Writer, and reads may be parked.
func (c *Conn) start(handler Handler) {
	c.handler = handler
	c.out = stream.NewWriter(c.stream, c.listener.WriteTimeout, writerOwner{c})
	c.poller = c.listener.runtime.watch(c)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handshaking = false
}

// Establish tells the runtime that the client has authenticated. Call it from the Receiver.
func (c *Conn) Establish() {
	if c.establishTimer != nil {
		c.establishTimer.Stop()
		c.establishTimer = nil
		c.listener.unestablished.Add(-1)
	}
}

// stalledReason returns the reason for closing a client that has taken no data for too long.
func (l *Listener) stalledReason() *wire.Failure {
	return cmp.Or(l.StalledReason, wire.Fail(wire.Code_CODE_SLOW, "it took no data for %v", l.WriteTimeout))
}
