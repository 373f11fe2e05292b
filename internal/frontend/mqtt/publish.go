package mqtt

import (
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
	"github.com/mooring/mooring/pkg/wire"
)

func (c *connection) onPublish(p packet.Packet) *packet.Error {
	var m packet.Publish
	if err := m.Parse(p, c.version); err != nil {
		return err
	}
	if err := c.resolveAlias(&m); err != nil {
		return err
	}
	if m.QoS == 0 { // It has no answer, so only the end of the connection can say that it is refused.
		err := c.publish(&m, nil)
		if err != nil {
			c.server.refused.WithLabelValues("publish").Inc()
		}
		return err
	}

	c.receiving++
	if c.version == packet.V5 && c.receiving > receiveMaximum {
		return packet.Errorf(packet.ReceiveMaximumExceeded, "it has over %d messages with QoS 1 or 2 unanswered; keep to the receive maximum in CONNACK", receiveMaximum)
	}
	kind := packet.TypePuback
	if m.QoS == 2 {
		kind = packet.TypePubrec
	}
	a := c.addAnswer(kind, m.PacketID)
	if err := c.publish(&m, a.stored); err != nil {
		a.finish(err)
	}
	return nil
}

// publish passes a message to the session, which calls stored unless the QoS is 0. If it refuses the message at once, it returns the reason instead.
func (c *connection) publish(m *packet.Publish, stored broker.Done) *packet.Error {
	if limit := c.server.broker.Settings().MaxBody; len(m.Payload) > limit {
		return packet.Errorf(packet.QuotaExceeded, "a payload of %d bytes, limit %d; split it or raise gateway.max-body", len(m.Payload), limit)
	}
	if requestID, isReply := parseReplyTopic(m.Topic); isReply {
		return c.reply(requestID, m, stored)
	}
	to, err := c.destinationOf(m.Topic)
	if err != nil {
		return err
	}
	if m.QoS == 0 && !m.Retain && len(m.Properties) == 0 {
		return errorOf(c.session.Notify(to, m.Payload), packet.TopicNameInvalid)
	}
	content, err := readContent(m)
	if err != nil {
		return err
	}
	message := &broker.Message{To: to, Content: content}
	switch m.QoS {
	case 0:
		return errorOf(c.session.PublishAtMostOnce(message), packet.TopicNameInvalid)
	case 1:
		c.session.Publish(message, stored)
	default:
		c.session.PublishExactlyOnce(m.PacketID, message, stored)
	}
	return nil
}

// destinationOf is parseTopic for a client that mostly publishes to the same topic as before.
func (c *connection) destinationOf(topic []byte) (string, *packet.Error) {
	if c.lastTopic != "" && c.lastTopic[len(name.TopicPrefix):] == string(topic) {
		return c.lastTopic, nil
	}
	to, err := parseTopic(topic)
	if err == nil && len(to) == len(name.TopicPrefix)+len(topic) { // Otherwise the topic stands for another destination.
		c.lastTopic = to
	}
	return to, err
}

// reply answers a request. With the user property errorProperty, the request fails, and the payload is the cause.
func (c *connection) reply(requestID uint64, m *packet.Publish, answered broker.Done) *packet.Error {
	content, err := readContent(m)
	if err != nil {
		return err
	}
	content.Retain = false
	reply := broker.Reply{RequestID: requestID, Content: content}
	if content.Properties[errorProperty] != nil {
		reply.Failure = wire.Fail(wire.Code_CODE_HANDLER, "%s", m.Payload)
	}
	if failure := c.session.Reply(reply); failure != nil {
		return errorOf(failure, packet.TopicNameInvalid)
	}
	if m.QoS == 2 {
		c.session.MarkReceived(m.PacketID)
	}
	if m.QoS > 0 {
		answered(nil)
	}
	return nil
}

func (c *connection) onPubrel(p packet.Packet) *packet.Error {
	release, err := packet.ParseAck(p, c.version)
	if err != nil {
		return err
	}
	a := c.addAnswer(packet.TypePubcomp, release.PacketID)
	released := c.session.Release(release.PacketID, func(taken bool) {
		if !taken {
			a.ack.Reason = packet.PacketIDNotFound
		}
		a.finish(nil)
	})
	if !released {
		return packet.Errorf(packet.ProtocolError, "PUBREL %d has come before its PUBREC; wait for that", release.PacketID)
	}
	return nil
}
