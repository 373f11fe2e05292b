package mqtt

import (
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A connection is one client. It is the transport.Handler of its socket, and the broker.ResumableHandler of its session.
// Most clients are idle, and each pays for every byte of this struct.
type connection struct {
	server  *server
	conn    *transport.Conn
	session *broker.ResumableSession // nil before CONNECT
	parser  packet.Parser

	// CONNECT sets these before any message can be routed to the client. So Write may read them on any goroutine.
	limits   *clientLimits // nil unless the client has a maximum packet size or takes topic aliases
	version  packet.Version
	noDetail bool // The client wants no reason strings, except in CONNACK and DISCONNECT.

	started   bool          // It has sent something.
	connected bool          // CONNACK has been written.
	reason    packet.Reason // the code for closing the connection, if the reason's own does not tell it
	buffered  int32         // what the parser held at the last count
	receiving int32         // its messages with QoS 1 or 2 that count against receiveMaximum

	terms     *terms            // nil except while CONNECT waits for its answer
	goodbye   *wire.Failure     // set by DISCONNECT, which waits for the answers to the packets before it
	answers   []*answer         // in the order in which their packets were read
	lastTopic string            // the destination of its last message, if that was a topic
	aliases   map[uint32][]byte // the topics that its aliases stand for
}

// Ready implements transport.Handler.
func (c *connection) Ready() bool {
	if c.session == nil {
		return true
	}
	return c.goodbye == nil && c.session.Writable() && len(c.answers) <= 2*receiveMaximum // Each message may take two answers.
}

// Read implements transport.Handler.
func (c *connection) Read(data []byte) error {
	if !c.started && data[0] == transport.TLSHandshake {
		return wire.Fail(wire.Code_CODE_REFUSED, "the client speaks TLS, and mqtt.tls is off; make them agree")
	}
	c.started = true
	if c.session != nil {
		c.session.MarkHeard()
	}
	c.parser.Feed(data)
	return c.Tick()
}

// Tick implements transport.Handler. It does all that nothing holds up any longer.
func (c *connection) Tick() error {
	c.writeAnswers()
	for c.conn.CloseReason() == nil && c.Ready() {
		p, whole, err := c.parser.Next()
		if whole {
			err = c.handle(p)
		}
		if err != nil {
			c.refuse(err)
		}
		if !whole {
			break
		}
		c.writeAnswers()
	}
	c.parser.Keep()
	held := int32(c.parser.Held())
	c.conn.AddBuffered(int(held - c.buffered))
	c.buffered = held
	if c.session != nil {
		c.session.Flush()
	}
	c.conn.FlushInline()
	if c.goodbye != nil && len(c.answers) == 0 {
		return c.goodbye
	}
	return nil
}

// handle starts what a packet asks for. Like the methods that it calls, it returns an error if the connection must end.
func (c *connection) handle(p packet.Packet) *packet.Error {
	if c.session == nil {
		if p.Type != packet.TypeConnect {
			return packet.Errorf(packet.ProtocolError, "the first packet must be CONNECT, not %v", p.Type)
		}
		return c.onConnect(p)
	}
	switch p.Type {
	case packet.TypePublish:
		return c.onPublish(p)
	case packet.TypePubrel:
		return c.onPubrel(p)
	case packet.TypePuback, packet.TypePubrec, packet.TypePubcomp:
		return c.onAck(p)
	case packet.TypeSubscribe:
		return c.onSubscribe(p)
	case packet.TypeUnsubscribe:
		return c.onUnsubscribe(p)
	case packet.TypePingreq:
		return c.onPing(p)
	case packet.TypeDisconnect:
		return c.onDisconnect(p)
	case packet.TypeConnect:
		return packet.Errorf(packet.ProtocolError, "this connection has had its CONNECT; open another for a second one")
	case packet.TypeAuth:
		return packet.Errorf(packet.ProtocolError, "AUTH needs an authentication method, and this server has none; give the token as the password")
	}
	return packet.Errorf(packet.ProtocolError, "only a server sends %v", p.Type)
}

func (c *connection) onPing(p packet.Packet) *packet.Error {
	err := packet.ParsePingreq(p)
	if err == nil {
		c.conn.Write(0, packet.AppendPingresp)
	}
	return err
}

// refuse closes the connection because of what the client has sent.
func (c *connection) refuse(err *packet.Error) {
	code := wire.Code_CODE_PROTOCOL
	switch {
	case err.Reason == packet.PacketTooLarge:
		code = wire.Code_CODE_TOO_LARGE
	case err.Reason == packet.ServerUnavailable:
		code = wire.Code_CODE_BUSY
	case c.session == nil && err.Reason != packet.MalformedPacket && err.Reason != packet.ProtocolError:
		code = wire.Code_CODE_REFUSED
	}
	c.closeWith(wire.Fail(code, "%s", err.Text), err.Reason)
}

// closeWith closes the connection, and has its last packet carry a code.
func (c *connection) closeWith(reason *wire.Failure, code packet.Reason) {
	c.conn.Close(reason)
	if c.conn.CloseReason() == reason { // It may have been closed before, also by another goroutine.
		c.reason = code
	}
}

// Failed implements broker.ResumableHandler.
func (c *connection) Failed(failure *wire.Failure) {
	if failure.Code == wire.Code_CODE_REPLACED {
		c.conn.Close(failure)
	} else {
		c.closeWith(failure, errorOf(failure, packet.TopicNameInvalid).Reason)
	}
}

// Closed implements transport.Handler.
func (c *connection) Closed(reason *wire.Failure) {
	if c.goodbye != nil { // The client may have closed its socket before its last answers were written.
		reason = c.goodbye
	}
	if c.session != nil {
		c.session.Close(reason)
	}
	if c.reason != packet.Success && c.session != nil {
		c.session.RecordRefusal(reason.Text)
	}
	if !c.connected {
		c.writeRefusal(reason)
		return
	}
	c.gauge().Dec()
	if c.version == packet.V5 && (!broker.ClosedByClient(reason) || reason == broker.ErrDisconnected) {
		c.conn.WriteLast(func(b []byte) []byte {
			return packet.AppendDisconnect(b, packet.Disconnect{Reason: c.reasonToDisconnect(reason), Properties: c.reasonString(reason.Text, 0)})
		})
	}
}

var errGoodbyeWithWill = wire.Fail(wire.Code_CODE_BYE, "it disconnected, and asked for its will to be sent")

func (c *connection) onDisconnect(p packet.Packet) *packet.Error {
	d, err := packet.ParseDisconnect(p, c.version)
	if err != nil {
		return err
	}
	if expiry, given := d.Properties.Find(packet.SessionExpiry); given {
		if expiry.Number != 0 && c.session.Expiry() == 0 {
			return packet.Errorf(packet.ProtocolError, "DISCONNECT gives the session an expiry, and CONNECT has given it none; give one in CONNECT")
		}
		c.session.SetExpiry(c.server.limitExpiry(expiry.Number))
	}
	c.goodbye = stream.Bye
	if d.Reason != packet.Success {
		c.goodbye = errGoodbyeWithWill
	}
	return nil
}
