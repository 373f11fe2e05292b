package native

import (
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// The methods in this file implement broker.ClientOutbound, together with those of the embedded
// transport.Conn. They run on the goroutine that routes the message, and only append to the write queue.

func (c *connection) Notify(envelope codec.Envelope, contents [][]byte) {
	size := len(contents) * envelope.Overhead()
	for _, content := range contents {
		size += len(content)
	}
	c.Write(size, func(b []byte) []byte { return envelope.AppendEach(b, wire.KindNotify, contents) })
}

func (c *connection) Forward(kind wire.Kind, envelope codec.Envelope) {
	c.Write(len(envelope.Content), func(b []byte) []byte { return envelope.Append(b, kind) })
}

func (c *connection) Refund(to string, credit int) {
	c.writeFrame(wire.KindCredit, &wire.Credit{To: to, Live: uint64(credit)})
}

func (c *connection) Deliver(envelope []byte) {
	var headers codec.Envelope
	_ = headers.Parse(envelope) // The queues have encoded it.
	// Other goroutines may append frames first. So the offset may be too early, but is never too late.
	firstByte := c.Progress().Appended + 1
	c.client.TrackDelivery(broker.TrackedDelivery{Subscription: headers.Subscription, Tag: headers.ID, Size: len(envelope), Offset: firstByte})
	c.Write(len(envelope), func(b []byte) []byte { return append(wire.AppendHeader(b, wire.KindKept, len(envelope)), envelope...) })
}

// KeepAlive sends a Pong that the Agent has not asked for, in two cases.
//
// The first is that the gateway has become cut off from its cluster, or is no longer. The gateway does not close
// the connection for that, since it cannot know whether another is better off. The Agent probes the others itself.
//
// The second is that the Agent is sending data but no pings. On a slow network its pings queue
// behind that data, and it must not take the wait for a dead gateway.
func (c *connection) KeepAlive(state broker.KeepAliveState) {
	if state.Isolated != c.toldIsolated {
		c.toldIsolated = state.Isolated
		c.writeFrame(wire.KindPong, &wire.Pong{Isolated: new(state.Isolated)})
		c.Flush()
	}
	interval := c.server.settings.Ping
	switch {
	case !state.Heard:
	case c.pinged.Swap(false) || c.pongDue == 0:
		c.pongDue = state.Uptime + interval*3/2
	case state.Uptime > c.pongDue:
		c.pongDue = state.Uptime + interval
		c.writeFrame(wire.KindPong, &wire.Pong{})
		c.Flush()
	}
}

func (c *connection) writeAnswer(id uint64, failure *wire.Failure) {
	if failure != nil {
		c.writeFrame(wire.KindAnswer, &wire.Answer{Id: id, Failure: failure})
	} else {
		c.Write(0, func(b []byte) []byte { return codec.AppendReceipt(b, id) })
	}
}

func (c *connection) writeFrame(kind wire.Kind, payload proto.Message) {
	c.Write(0, func(b []byte) []byte { return wire.AppendFrame(b, kind, payload) })
}
