package mqtt

import (
	"slices"
	"strconv"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
	"github.com/mooring/mooring/pkg/wire"
)

var errCannotReply = wire.Fail(wire.Code_CODE_HANDLER,
	"the client speaks MQTT 3.1.1, which has no response topic; use send, and have it publish its answer")

// Write implements broker.ResumableHandler. It may run on any goroutine, and so reads only what CONNECT has set.
func (c *connection) Write(p broker.Publication, contents [][]byte) (failure *wire.Failure) {
	if p.RequestID != 0 && c.version != packet.V5 {
		return errCannotReply
	}
	shared := c.startPublish(&p)
	if c.limits != nil {
		for _, content := range contents {
			if refusal := c.writeWithinLimits(c.finishPublish(shared, &p, content)); refusal != nil {
				failure = refusal
			}
		}
		return failure
	}
	size := len(contents) * shared.Size(c.version)
	for _, content := range contents {
		size += len(content)
	}
	c.conn.Write(size, func(b []byte) []byte {
		for _, content := range contents {
			m := c.finishPublish(shared, &p, content)
			b = m.Append(b, c.version)
		}
		return b
	})
	return nil
}

// startPublish returns what the packets for one Publication have in common.
func (c *connection) startPublish(p *broker.Publication) packet.Publish {
	m := packet.Publish{QoS: p.QoS, PacketID: p.PacketID, Duplicate: p.Redelivered, Retain: p.Retained}
	if p.To == nil {
		m.Topic = []byte(inboxTopic)
	} else {
		m.Topic = p.To[len(name.TopicPrefix):]
	}
	if c.version != packet.V5 {
		return m
	}
	for _, identifier := range p.Identifiers {
		m.Properties = m.Properties.AddNumber(packet.SubscriptionIdentifier, identifier)
	}
	if p.To == nil {
		m.Properties = m.Properties.AddUser(fromProperty, string(p.From))
	}
	if p.Missed > 0 {
		m.Properties = m.Properties.AddUser(missedProperty, strconv.FormatUint(p.Missed, 10))
	}
	return m
}

// finishPublish adds an encoded content to what startPublish has returned.
func (c *connection) finishPublish(m packet.Publish, p *broker.Publication, encoded []byte) packet.Publish {
	var brief codec.Content // Most messages have only a body, and need not be unmarshalled.
	if brief.Parse(encoded) && brief.Kind == wire.BodyKind_BODY_KIND_UNSPECIFIED && brief.Type == "" && p.Expires == 0 {
		m.Payload = brief.Body
		return m
	}
	content := codec.DecodeContent(encoded)
	var bodyType string
	m.Payload, bodyType = codec.ReadableBody(content)
	m.Retain = m.Retain || p.RetainAsPublished && content.Retain
	if c.version == packet.V5 {
		m.Properties = addContent(slices.Clip(m.Properties), p, content, bodyType)
	}
	return m
}

// writeWithinLimits writes a message to a client that has clientLimits, unless it is too large for that.
func (c *connection) writeWithinLimits(m packet.Publish) *wire.Failure {
	size := m.Size(c.version)
	if !c.limits.allows(size) {
		c.server.tooLarge.Inc()
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "the message takes %d bytes, and the MQTT client takes at most %d; send less", size, c.limits.maxPacket)
	}
	c.limits.mu.Lock()
	defer c.limits.mu.Unlock()
	m = c.limits.withAlias(m)
	c.conn.Write(size, func(b []byte) []byte { return m.Append(b, c.version) })
	return nil
}

// WriteRelease implements broker.ResumableHandler.
func (c *connection) WriteRelease(packetID uint16) {
	c.writeAck(packet.Ack{Type: packet.TypePubrel, PacketID: packetID})
}

// onAck handles the client's PUBACK, PUBREC or PUBCOMP for a delivery.
func (c *connection) onAck(p packet.Packet) *packet.Error {
	ack, err := packet.ParseAck(p, c.version)
	if err != nil {
		return err
	}
	var expected bool
	switch {
	case ack.Type == packet.TypePuback:
		expected = c.session.Acknowledge(ack.PacketID, wire.Stage_STAGE_UNSPECIFIED)
	case ack.Type == packet.TypePubcomp:
		expected = c.session.Acknowledge(ack.PacketID, wire.Stage_STAGE_RECEIVED)
	case ack.Reason.IsFailure(): // The client declines the message, which ends its delivery.
		expected = c.session.Acknowledge(ack.PacketID, wire.Stage_STAGE_SENT)
	default:
		expected = c.session.Confirm(ack.PacketID)
	}
	if !expected {
		return packet.Errorf(packet.ProtocolError, "%v %d is out of turn; answer QoS 1 with PUBACK, QoS 2 with PUBREC, and PUBREL with PUBCOMP", ack.Type, ack.PacketID)
	}
	return nil
}
