package mqtt

import (
	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
	"github.com/mooring/mooring/pkg/wire"
)

// An answer is a PUBACK, a PUBREC or a PUBCOMP that waits for the store. MQTT has those
// written in the order of their packets, although a cluster's partitions answer in any order.
type answer struct {
	ack   packet.Ack
	err   *packet.Error
	ready bool
}

func (c *connection) addAnswer(kind packet.Type, packetID uint16) *answer {
	a := &answer{ack: packet.Ack{Type: kind, PacketID: packetID}}
	c.answers = append(c.answers, a)
	return a
}

// stored is the broker.Done of a message.
func (a *answer) stored(failure *wire.Failure) { a.finish(errorOf(failure, packet.TopicNameInvalid)) }

func (a *answer) finish(err *packet.Error) {
	a.err = err
	a.ready = true
}

// writeAnswers writes the answers whose turn has come. In 3.1.1 an answer can only mean that
// the message is stored, so a refusal ends the connection, and the client keeps the message.
func (c *connection) writeAnswers() {
	for len(c.answers) > 0 && c.answers[0].ready {
		a := c.answers[0]
		c.answers[0] = nil
		c.answers = c.answers[1:]
		if len(c.answers) == 0 {
			c.answers = nil
		}
		if a.err != nil {
			c.server.refused.WithLabelValues("publish").Inc()
			if c.version != packet.V5 {
				c.refuse(a.err)
				return
			}
			a.ack.Reason = a.err.Reason
			a.ack.Properties = c.detail(a.err, 0)
		}
		if a.ack.Type != packet.TypePubrec || a.err != nil {
			c.receiving = max(c.receiving-1, 0) // A PUBCOMP may be for a message of an earlier connection.
		}
		c.writeAck(a.ack)
	}
}

func (c *connection) writeAck(ack packet.Ack) {
	c.conn.Write(0, func(b []byte) []byte { return ack.Append(b, c.version) })
}
