package openwire

import (
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/pkg/wire"
)

// A Java client tells messages apart by a producer id and a sequence, and a failover: client drops a message
// whose pair it has seen. So each message needs a pair of its own that is the same on every gateway, whichever
// protocol has sent it. The pair is a broker.Label: a hash of the message's source, and its number there.
// Applications never see it. Their JMSMessageID is the text that goes with it.
const (
	labelConnection = "ID:mooring"
	// sequenceBits is how much of the number is the sequence. The rest is in the producer id,
	// because the client keeps a bit for each sequence, and steps through every gap.
	sequenceBits = 20
)

// Deliver implements broker.Handler. It writes a Dispatch.
func (c *connection) Deliver(d *broker.Delivery) bool {
	options := d.Consumer.Options()
	k := c.consumers[options.Name]
	dispatch := &command.Dispatch{Consumer: k.id, Destination: k.destination}
	if d.Kind == broker.BrowseEnd {
		c.write(dispatch)
		return true
	}
	dest := options.To
	if name.KindOf(dest) == name.Topic {
		dest = d.Headers.To
	}
	c.adviseOfReplyTo(d.Content.ReplyTo)
	m := c.names.Message(dest, d.Headers, d.Content, c.textEncoding())
	if d.Kind == broker.Request {
		m.ReplyTo = c.replyTo(d.RequestID)
	}
	d.Label = c.labelOf(d)
	setLabel(m, d.Label, d.Number)
	dispatch.Message = m
	dispatch.Redeliveries = m.Redeliveries
	c.write(dispatch)
	return true
}

func (c *connection) textEncoding() command.TextEncoding {
	if c.format.ProviderVersion != "" { // Only the Java client tells its release.
		return command.StandardUTF8
	}
	return command.ModifiedUTF8
}

func (c *connection) labelOf(d *broker.Delivery) broker.Label {
	if d.Headers.MessageId == "" { // It is never delivered again.
		return broker.Label{c.nonce, d.Number}
	}
	return storedLabel(d.Headers)
}

// storedLabel returns the label of a persistent message. As a dead letter, and after each replay, it is a new message to the client.
func storedLabel(headers *wire.Envelope) broker.Label {
	source, digits, _ := strings.Cut(headers.MessageId, "-")
	number, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || number == 0 { // The gateway's own messages and wills are not numbered by their senders.
		source = fmt.Sprint(headers.MessageId, " ", headers.Time)
	}
	hash := fnv.New64a()
	for _, part := range [...]string{source, headers.From, headers.Origin, strconv.Itoa(int(headers.Replays))} {
		hash.Write([]byte(part))
		hash.Write([]byte{0})
	}
	return broker.Label{hash.Sum64(), number}
}

// setLabel completes a message's id with its label and the number of its delivery. referenceOf gets both back.
func setLabel(m *command.Message, label broker.Label, number uint64) {
	m.Producer = &command.ProducerID{Connection: labelConnection, Session: int64(label[0]), Producer: int64(label[1] >> sequenceBits)}
	m.ID.Producer = m.Producer
	m.ID.Sequence = int64(label[1] & (1<<sequenceBits - 1))
	m.ID.BrokerSequence = int64(number)
}

// referenceOf returns the delivery that a client means by an id, or nil if the id is incomplete.
func referenceOf(id *command.MessageID) *broker.Reference {
	if id == nil || id.Producer == nil {
		return nil
	}
	label := broker.Label{uint64(id.Producer.Session), uint64(id.Producer.Producer)<<sequenceBits | uint64(id.Sequence)}
	return &broker.Reference{Label: label, Number: uint64(id.BrokerSequence)}
}
