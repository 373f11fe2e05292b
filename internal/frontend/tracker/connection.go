package tracker

import (
	"errors"
	"fmt"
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
	listener     *listener
	conn         *transport.Conn
	protocol     *device.Protocol
	driver       *device.Driver
	session      *broker.Session // nil until the device has logged in
	name         string          // likewise
	registeredID string          // the last id that Check has found in the registry
	timer        time.Time       // when the connection's timer expires
	output       output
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
	if !due {
		return c.afterDriver(nil)
	}
	return c.afterDriver(c.driver.Tick(now))
}

// Closed implements transport.Handler.
func (c *connection) Closed(reason *wire.Failure) {
	_ = c.afterDriver(c.driver.Close(time.Now(), reason)) // The connection is closed already.
	c.listener.forget(c)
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
		c.listener.metrics.panics.Inc()
		c.listener.host.log.Error("a device protocol panicked", "protocol", c.protocol.Name, "name", c.name, "cause", p.Value, "stack", string(p.Stack))
	}
	if errors.Is(err, device.ErrRefused) {
		return wire.Fail(wire.Code_CODE_REFUSED, "%v", err)
	}
	return wire.Fail(wire.Code_CODE_PROTOCOL, "%v", err)
}

// Addr implements device.Host.
func (c *connection) Addr() netip.AddrPort { return addrPort(c.conn.RemoteAddr()) }

// Count implements device.Host.
func (c *connection) Count(fault device.Fault) {
	c.listener.metrics.faults.WithLabelValues(string(fault)).Inc()
}

// Secret implements device.Host.
func (c *connection) Secret(id string) []byte {
	return token.MAC(c.listener.host.secret, []byte(c.protocol.Name+"/"+id))
}

// Check implements device.Host.
func (c *connection) Check(id string) error {
	if c.listener.policy.Load().allowsID(id) {
		return nil
	}
	reason := "its id is not in allow, and is not registered"
	if isID(id) {
		entry, failure := c.listener.host.broker.Directory().LookUp(c.protocol.Name + "/" + id)
		if entry != nil {
			c.registeredID = id
			return nil
		} else if failure != nil {
			reason = "its id is not in allow, and " + failure.Text
		}
		c.listener.host.broker.RecordRefusal(c.protocol.Name+"/"+id, reason)
	}
	c.recordRefusal(id, reason)
	return fmt.Errorf("%w: %.64q is not in allow", device.ErrRefused, id)
}

// recordRefusal lists the device for `mooring devices`.
func (c *connection) recordRefusal(id, reason string) {
	c.listener.metrics.refused.Inc()
	c.listener.host.refusals.add(Refusal{Protocol: c.protocol.Name, ID: id[:min(len(id), maxID)], Address: c.Addr().Addr(), Why: reason, Last: time.Now()})
}

// Login implements device.Host. A device that logs in again with another id gets a new session.
func (c *connection) Login(id string) {
	c.name = c.protocol.Name + "/" + id
	if c.session == nil {
		c.listener.metrics.connected.Inc()
	} else {
		c.session.Close(wire.Fail(wire.Code_CODE_BYE, "its connection went on as %q", c.name))
	}
	// The allow list or the registry has vouched for the device. Open refuses only a will or a resumable session, and this has neither.
	claims := &wire.Claims{Name: c.name, Temporary: c.protocol.Shared}
	options := broker.SessionOptions{Inbox: true, IdleTimeout: c.listener.idleTimeout}
	c.session, _ = c.listener.host.broker.Open(c.conn, claims, options, c)
	if id == c.registeredID {
		id = "" // The allow list does not apply to it.
	}
	c.listener.remember(c, id)
	if !c.protocol.Shared {
		c.openMailbox()
	}
}
