package broker

import (
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	maxDatagram = 2 << 10
	// relayBacklog is the backlog at which datagrams are dropped. The loss tells their sender's QUIC to slow down.
	relayBacklog = 1 << 20
	// maxRelayCallers limits the names that one client may relay back to without a grant.
	maxRelayCallers = 4096
)

// Relay passes a datagram of a peer connection between two Agents that have no direct path.
// The caller needs a grant for the callee. The way back needs none.
func (c *Client) Relay(in *codec.Envelope) {
	b := c.broker
	b.metrics.messages[wire.KindRelay].Inc()
	to := string(in.To)
	c.mu.Lock()
	answering := c.relayCallers[to]
	c.mu.Unlock()
	granted := token.MaySend(c.claims, to)
	if !granted && !answering || len(in.Content) > maxDatagram {
		b.metrics.drop("forbidden", 1)
		return
	}
	c.relayTo(b.subscribersOf(to), codec.Envelope{To: in.To, From: c.sender, Content: in.Content}, granted)
}

// relayTo passes a datagram to the one Agent that it names, or to that Agent's gateway. It never picks a member of a pool.
func (e *endpoint) relayTo(subscribers []*subscriber, envelope codec.Envelope, granted bool) {
	if len(subscribers) == 0 {
		e.broker.metrics.drop("nobody", 1)
		return
	}
	s := subscribers[0]
	target := s.owner.base()
	switch {
	case s.id != 0 || !target.shared && target.name != string(envelope.To):
		e.broker.metrics.drop("nobody", 1)
	case target.out.Backlog() > relayBacklog:
		e.broker.metrics.drop("relay", 1)
	default:
		s.owner.relay(envelope, granted)
		e.flushLater(target)
	}
}

// relay implements recipient.
func (c *Client) relay(envelope codec.Envelope, granted bool) {
	if granted {
		c.mu.Lock()
		if c.relayCallers == nil || len(c.relayCallers) >= maxRelayCallers {
			c.relayCallers = make(map[string]bool) // Callers that are still active come back with their next datagram.
		}
		c.relayCallers[string(envelope.From)] = true
		c.mu.Unlock()
	}
	envelope.To = nil
	c.out.Forward(wire.KindRelay, envelope)
}
