package command

import (
	"strconv"
	"strings"
)

// A Destination is a queue or a topic.
type Destination struct {
	Kind Type // TypeQueue, TypeTopic, TypeTemporaryQueue or TypeTemporaryTopic
	Name string
}

// Type implements Object.
func (d *Destination) Type() Type      { return d.Kind }
func (d *Destination) fields(c *coder) { c.string(&d.Name) }

// A ConnectionID is chosen by the client. It stays the same when a failover: client reconnects.
type ConnectionID struct{ Value string }

// Type implements Object.
func (*ConnectionID) Type() Type         { return TypeConnectionID }
func (id *ConnectionID) fields(c *coder) { c.string(&id.Value) }

// A BrokerID names a broker.
type BrokerID struct{ Value string }

// Type implements Object.
func (*BrokerID) Type() Type         { return TypeBrokerID }
func (id *BrokerID) fields(c *coder) { c.string(&id.Value) }

// A SessionID names a JMS session.
type SessionID struct {
	Connection string
	Session    int64
}

// Type implements Object.
func (*SessionID) Type() Type { return TypeSessionID }

func (id *SessionID) fields(c *coder) {
	c.string(&id.Connection)
	c.int64(&id.Session)
}

// A ConsumerID names a consumer.
type ConsumerID struct {
	Connection        string
	Session, Consumer int64
}

// Type implements Object.
func (*ConsumerID) Type() Type { return TypeConsumerID }

func (id *ConsumerID) fields(c *coder) {
	c.string(&id.Connection)
	c.int64(&id.Session)
	c.int64(&id.Consumer)
}

// String returns the id as Java prints it.
func (id *ConsumerID) String() string { return joinID(id.Connection, id.Session, id.Consumer) }

// A ProducerID names a producer.
type ProducerID struct {
	Connection        string
	Session, Producer int64
}

// Type implements Object.
func (*ProducerID) Type() Type { return TypeProducerID }

func (id *ProducerID) fields(c *coder) {
	c.string(&id.Connection)
	c.int64(&id.Producer) // The order is the opposite of a ConsumerID's.
	c.int64(&id.Session)
}

// String returns the id as Java prints it.
func (id *ProducerID) String() string { return joinID(id.Connection, id.Session, id.Producer) }

// A MessageID names a message. Clients compare only its Producer and its Sequence.
type MessageID struct {
	// Text, if set, is what applications see in place of those two.
	Text     string
	Producer *ProducerID
	Sequence int64
	// BrokerSequence is the broker's own number, which the client gives back unchanged.
	BrokerSequence int64
}

// Type implements Object.
func (*MessageID) Type() Type { return TypeMessageID }

func (id *MessageID) fields(c *coder) {
	c.string(&id.Text)
	nested(c, &id.Producer)
	c.int64(&id.Sequence)
	c.int64(&id.BrokerSequence)
}

// String returns the JMSMessageID. id may be nil.
func (id *MessageID) String() string {
	switch {
	case id == nil:
		return ""
	case id.Text != "":
		return "ID:" + strings.TrimPrefix(id.Text, "ID:")
	}
	return id.Key()
}

// Key returns a text that is the same for the ids that a client takes for equal. id may be nil.
func (id *MessageID) Key() string {
	if id == nil || id.Producer == nil {
		return ""
	}
	return joinID(id.Producer.Connection, id.Producer.Session, id.Producer.Producer, id.Sequence)
}

func joinID(connection string, numbers ...int64) string {
	text := append(make([]byte, 0, 128), connection...)
	for _, n := range numbers {
		text = strconv.AppendInt(append(text, ':'), n, 10)
	}
	return string(text)
}

// A TransactionID names a local transaction. Of an XA transaction it tells only that it is one.
type TransactionID struct {
	XA         bool
	Number     int64
	Connection *ConnectionID
}

// Type implements Object.
func (id *TransactionID) Type() Type {
	if id.XA {
		return TypeXATransaction
	}
	return TypeLocalTransaction
}

func (id *TransactionID) fields(c *coder) {
	if id.XA {
		c.skip(4)     // the format
		c.skipBytes() // the global id
		c.skipBytes() // the branch
		return
	}
	c.int64(&id.Number)
	nested(c, &id.Connection)
}
