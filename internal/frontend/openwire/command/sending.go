package command

// This file has the commands about producers, their messages and transactions.

// A ProducerInfo announces a producer.
type ProducerInfo struct {
	Header
	ID          *ProducerID
	Destination *Destination // nil if each message names its own
	// Window, if above 0, is how many bytes the producer sends without a response before it waits for a ProducerAck.
	Window int32
}

// Type implements Object.
func (*ProducerInfo) Type() Type { return TypeProducerInfo }

func (p *ProducerInfo) fields(c *coder) {
	p.Header.fields(c)
	nested(c, &p.ID)
	nested(c, &p.Destination)
	c.skipList() // the path through other brokers
	c.skip(1)    // a hint about the broker's threads
	c.int32(&p.Window)
}

// A ProducerAck gives a producer a part of its window back.
type ProducerAck struct {
	Header
	Producer *ProducerID
	Size     int32
}

// Type implements Object.
func (*ProducerAck) Type() Type { return TypeProducerAck }

func (a *ProducerAck) fields(c *coder) {
	a.Header.fields(c)
	nested(c, &a.Producer)
	c.int32(&a.Size)
}

// A Message is sent by a producer, or is inside a Dispatch. Its times are Unix milliseconds on its sender's clock.
type Message struct {
	Header
	Kind                Type // TypeMessage to TypeBlobMessage
	Producer            *ProducerID
	Destination         *Destination
	Transaction         *TransactionID
	OriginalDestination *Destination
	ID                  *MessageID
	Group               string
	GroupSequence       int32
	CorrelationID       string
	Persistent          bool
	Expiration          int64 // 0 for never
	Priority            int8
	ReplyTo             *Destination
	Timestamp           int64
	JMSType             string
	Body                []byte // in the encoding of its Kind; nil if it has none
	Properties          []byte // for DecodeMap
	Attached            Object // what an advisory message is about
	Compressed          bool   // It applies only to the Body.
	Redeliveries        int32
	UserID              string
	DispatchTime        int64 // when ActiveMQ sent it to the consumer, on that broker's clock

	// Size is what the message counts for in its producer's window. Only reading sets it.
	Size int
}

// messageOverhead is what a client adds to the size of each message's body and properties.
const messageOverhead = 1024

// Type implements Object.
func (m *Message) Type() Type { return m.Kind }

func (m *Message) fields(c *coder) {
	m.Header.fields(c)
	nested(c, &m.Producer)
	nested(c, &m.Destination)
	nested(c, &m.Transaction)
	nested(c, &m.OriginalDestination)
	nested(c, &m.ID)
	c.skipObject() // the original transaction
	c.string(&m.Group)
	c.int32(&m.GroupSequence)
	c.string(&m.CorrelationID)
	c.bool(&m.Persistent)
	c.int64(&m.Expiration)
	c.int8(&m.Priority)
	nested(c, &m.ReplyTo)
	c.int64(&m.Timestamp)
	c.string(&m.JMSType)
	c.bytes(&m.Body)
	c.bytes(&m.Properties)
	nested(c, &m.Attached)
	c.skipObject() // the target consumer
	c.bool(&m.Compressed)
	c.int32(&m.Redeliveries)
	c.skipList() // the path through other brokers
	c.skip(8)    // the time of arrival
	c.string(&m.UserID)
	c.skip(2)    // bridged and droppable
	c.skipList() // the cluster
	c.skip(8)    // when the broker got it
	c.int64(&m.DispatchTime)
	c.skip(1) // whether it is the first of its group
	if m.Kind == TypeBlobMessage {
		c.skipString() // the blob's URL
		c.skipString() // its media type
		c.skip(1)      // whether the broker deletes it
	}
	if c.decoding {
		m.Size = messageOverhead + len(m.Body) + len(m.Properties)
	}
}

// A TransactionInfo begins or ends a transaction.
type TransactionInfo struct {
	Header
	Connection *ConnectionID
	ID         *TransactionID
	Operation  Operation
}

// An Operation is what a TransactionInfo asks for.
type Operation uint8

// The operations of a local transaction. The other numbers are those of XA.
const (
	Begin    Operation = 0
	Commit   Operation = 2
	Rollback Operation = 4
)

// Type implements Object.
func (*TransactionInfo) Type() Type { return TypeTransactionInfo }

func (t *TransactionInfo) fields(c *coder) {
	t.Header.fields(c)
	nested(c, &t.Connection)
	nested(c, &t.ID)
	number(c, &t.Operation, 1)
}
