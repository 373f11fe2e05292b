package agent

import "github.com/mooring/mooring/pkg/wire"

// grant sends the gateway more credit for this subscription, if enough has become free. The caller holds Agent.mu.
func (s *Subscription) grant() {
	conn := s.agent.conn
	if conn == nil || s.closing {
		return
	}
	notifications := s.notifyCredit.nextGrant()
	persistent := s.persistentCredit.nextGrant()
	if notifications+persistent > 0 {
		conn.send(wire.KindCredit, &wire.Credit{Subscription: s.id, Live: notifications, Kept: persistent})
	}
}

// A credit is the receiving side of flow control. The gateway may deliver only as much as it has been
// granted, so the messages that wait in this process, plus those on their way, stay within a window.
type credit struct {
	window  int
	used    int // by messages that have arrived and have not been handled
	granted int // to the gateway, and not yet spent
}

// spend records a message that has arrived.
func (c *credit) spend(n int) {
	c.granted -= n
	c.used += n
}

// nextGrant grants and returns the free part of the window. To save frames, it returns 0 until
// at least a quarter is free.
func (c *credit) nextGrant() uint64 {
	n := c.window - c.used - c.granted
	if n < max(c.window/4, 1) {
		return 0
	}
	c.granted += n
	return uint64(n)
}

// restart returns the first grant for a new connection.
func (c *credit) restart() uint64 {
	c.granted = 0
	return c.nextGrant()
}
