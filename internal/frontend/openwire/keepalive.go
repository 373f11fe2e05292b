package openwire

import (
	"cmp"
	"time"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/pkg/wire"
)

// These are ActiveMQ's defaults. A client may ask for less, and with an inactivity of 0 it may be silent for good.
const (
	inactivity   = 30 * time.Second
	initialDelay = 10 * time.Second
)

// fastestKeepAlive limits what a client can make the gateway do by asking for a short inactivity.
const fastestKeepAlive = 100 * time.Millisecond

var errIsolated = wire.Fail(wire.Code_CODE_BUSY, "this gateway is cut off from its cluster; connect to another")

// keepAlive is the state of the gateway's own keep-alives. The session watches the client's.
type keepAlive struct {
	due     time.Time
	written int64 // the connection's Progress.Appended when it was last due
}

// idleTimeout returns how long the client may be silent, or 0 for no limit.
func (c *connection) idleTimeout() time.Duration {
	if c.format.Inactivity == 0 {
		return 0
	}
	return min(c.format.Inactivity, inactivity) + initialDelay
}

func (c *connection) onKeepAlive(head *command.Header) {
	if head.ResponseRequired {
		c.write(new(command.KeepAlive))
	}
}

// checkTimers does what is due at now, and sets the connection's timer. It fails if the connection is to close.
func (c *connection) checkTimers(now time.Time) error {
	k := &c.keepAlive
	switch {
	case c.refusal != nil && !now.Before(c.closeAt):
		return c.refusal
	case c.format == nil || c.refusal != nil || now.Before(k.due):
		return nil
	case c.shouldMove():
		return errIsolated
	}
	// Even a client that wants no keep-alives gets them, since only a write finds that it has vanished.
	if c.conn.Progress().Appended == k.written {
		c.write(new(command.KeepAlive))
	}
	k.written = c.conn.Progress().Appended
	k.due = now.Add(max(min(cmp.Or(c.format.Inactivity, inactivity), inactivity)/3, fastestKeepAlive))
	c.conn.SetTimer(k.due)
	return nil
}

// shouldMove reports whether the client would be better off at another gateway, and will look for one if it is closed.
func (c *connection) shouldMove() bool {
	return c.login != nil && c.failover && c.server.broker.Isolated()
}
