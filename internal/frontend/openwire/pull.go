package openwire

import (
	"math"
	"time"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
)

// onPull asks for one message. The client has no timer of its own, and waits for a Dispatch with or without one.
func (c *connection) onPull(pull *command.Pull) {
	if k := c.consumers[consumerName(pull.Consumer)]; k != nil {
		k.lastPull = pull
		c.repeatPull(k)
	} else {
		c.write(&command.Dispatch{Consumer: pull.Consumer, Destination: pull.Destination})
	}
	c.answer(pull, jmsException, nil)
}

// repeatPull starts the consumer's last pull again, if it has made one. A failover: client that drops
// the answer to a pull, because it had that message on its last connection, goes on waiting without asking again.
func (c *connection) repeatPull(k *consumer) {
	if k.lastPull == nil {
		return
	}
	k.stopPullTimer()
	k.Pull()
	switch timeout := k.lastPull.Timeout; {
	case timeout == 0 || k.browser: // A browser would take an empty Dispatch for the end of its queue.
	case timeout < 0:
		c.endPull(k)
	default:
		c.startPullTimer(k, time.Duration(min(timeout, math.MaxInt64/int64(time.Millisecond)))*time.Millisecond)
	}
}

func (c *connection) endPull(k *consumer) {
	k.EndPull(func() { c.write(&command.Dispatch{Consumer: k.id, Destination: k.destination}) })
}

func (c *connection) startPullTimer(k *consumer, timeout time.Duration) {
	var timer *time.Timer
	timer = time.AfterFunc(timeout, func() {
		c.conn.Post(func() {
			if k.pullTimer == timer { // Otherwise a later pull has replaced this one meanwhile.
				c.endPull(k)
			}
		})
	})
	k.pullTimer = timer
}

func (k *consumer) stopPullTimer() {
	if k.pullTimer != nil {
		k.pullTimer.Stop()
		k.pullTimer = nil
	}
}
