package broker

import (
	"context"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

var errTimedOut = wire.Fail(wire.Code_CODE_TIMEOUT, "no reply came in time")

// KeepAliveState is what the Monitor tells each front end about its client and the gateway.
type KeepAliveState struct {
	// Uptime is the time since the Monitor started.
	Uptime time.Duration
	// Heard says that the client has sent something, or was throttled, since the last call.
	Heard bool
	// Isolated says that the gateway is cut off from its cluster.
	Isolated bool
}

// monitor is the Monitor. It does the periodic work for all clients, so that an idle one needs no timer:
// it closes those that are silent or whose tokens have ended, times requests out, and sends small refunds.
func (b *Broker) monitor(ctx context.Context) error {
	tick := time.NewTicker(min(time.Second, b.settings.Ping/2))
	defer tick.Stop()
	began := time.Now()
	previous := began
	var clients []*Client // reused, so that an idle fleet makes no garbage
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
		now := time.Now()
		state := KeepAliveState{Uptime: now.Sub(began), Isolated: b.Isolated()}
		slow := 0
		clients = b.clients.AppendAll(clients[:0])
		for _, c := range clients {
			c.checkLiveness(now, now.Sub(previous), state)
			c.expire(now)
			if c.isSlow() {
				slow++
			}
		}
		clear(clients)
		previous = now
		b.metrics.slow.Set(float64(slow))
		for _, r := range b.exports.allRemotes() {
			r.expire(now)
			r.reportDrops()
		}
		b.rereadRetained()
		b.mesh.Tick(now)
	}
}

// checkLiveness closes a client that is idle or has lost its token. The Monitor's last round was elapsed ago.
func (c *Client) checkLiveness(now time.Time, elapsed time.Duration, state KeepAliveState) {
	state.Heard = c.heard.Swap(false)
	if state.Heard {
		c.silentFor.Store(0)
	} else if silence := time.Duration(c.silentFor.Add(int64(elapsed))); c.idleTimeout > 0 && silence >= c.idleTimeout {
		c.conn.Close(wire.Fail(wire.Code_CODE_IDLE, "it sent nothing for %v", c.idleTimeout))
	}
	if reason := c.CheckToken(now); reason != nil {
		c.conn.Close(reason)
	}
	c.outbound().KeepAlive(state)
}

// expire fails the requests that e has not answered in time or whose callers have gone, and sends the refunds that are due.
func (e *endpoint) expire(now time.Time) {
	e.failRequests(func(r *request) bool { return now.After(r.deadline) || r.caller.out.CloseReason() != nil }, errTimedOut)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sendRefunds()
}

// isSlow reports whether non-persistent messages are waiting for the client.
func (c *Client) isSlow() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.heldBytes > 0 || c.out.Backlog() > relayBacklog
}
