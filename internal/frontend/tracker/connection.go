package tracker

import (
	"errors"
	"net/netip"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

// A connection is one device. It joins three parties: it is the transport.Handler of its socket,
// the device.Host of its protocol, and the broker.Handler of its session.
type connection struct {
	listener *listener
	conn     *transport.Conn
	protocol *device.Protocol
	driver   *device.Driver
	session  *broker.Session // nil until the device has logged in
	name     string          // likewise
	link     *link           // nil for TCP

	// These are for login.go.
	checked     *lookUp           // the last id that Check has asked the registry about, until the login
	options     map[string]string // the device's own
	zone        *time.Location    // likewise, or nil
	publisher   *publisher        // nil until the device has logged in
	framesTopic string            // likewise

	timer  time.Time // when the connection's timer expires
	output output
}

// Ready implements transport.Handler.
func (c *connection) Ready() bool { return c.outputReady() }

// Read implements transport.Handler.
func (c *connection) Read(data []byte) error {
	if c.session != nil {
		c.session.MarkHeard()
	}
	return c.afterDriver(c.driver.Read(time.Now(), data))
}

// Tick implements transport.Handler.
func (c *connection) Tick() error {
	now := time.Now()
	due := !c.timer.IsZero() && !now.Before(c.timer)
	c.timer = time.Time{} // If the wall clock has been set back, the timer has expired early, and must be set again.
	var err error
	if due {
		err = c.driver.Tick(now)
	}
	err = c.afterDriver(err)
	if err == nil && c.link != nil {
		return c.readLink()
	}
	return err
}

// Closed implements transport.Handler.
func (c *connection) Closed(reason *wire.Failure) {
	_ = c.afterDriver(c.driver.Close(time.Now(), reason)) // The connection is closed already.
	c.listener.forget(c)
	c.releasePublisher()
	if c.link != nil {
		c.link.detach()
		c.link.finishRequest(unavailable)
	}
	if c.session != nil {
		c.session.Close(reason)
		c.listener.metrics.connected.Dec()
	}
}

// afterDriver follows each call of the driver. It sends what the protocol has written and sets the
// timer. If the call has failed, it returns the reason to close the connection with.
func (c *connection) afterDriver(err error) error {
	c.conn.FlushInline()
	if next := c.driver.Next(); !next.Equal(c.timer) {
		c.timer = next
		c.conn.SetTimer(next)
	}
	if err == nil {
		return nil
	}
	if p, ok := errors.AsType[*device.PanicError](err); ok {
		c.listener.logPanic(p, c.name)
	}
	if errors.Is(err, device.ErrRefused) {
		return wire.Fail(wire.Code_CODE_REFUSED, "%v", err)
	}
	return wire.Fail(wire.Code_CODE_PROTOCOL, "%v", err)
}

// Addr implements device.Host.
func (c *connection) Addr() netip.AddrPort { return addrPort(c.conn.RemoteAddr()) }

// Count implements device.Host.
func (c *connection) Count(fault device.Fault) { c.listener.countFault(fault) }

// Secret implements device.Host.
func (c *connection) Secret(id string) []byte {
	return token.MAC(c.listener.host.secret, []byte(c.protocol.Name+"/"+id))
}
