package command

// This file has the commands about consumers and their messages.

// A ConsumerInfo starts a consumer.
type ConsumerInfo struct {
	Header
	ID          *ConsumerID
	Browser     bool
	Destination *Destination
	// Prefetch is how many messages the consumer may be sent before it acknowledges any. With 0, it sends a Pull for each.
	Prefetch     int32
	Selector     string
	Subscription string // the name of a durable subscription

	NoLocal, Exclusive, Retroactive bool
	Priority                        int8
}

// Type implements Object.
func (*ConsumerInfo) Type() Type { return TypeConsumerInfo }

func (i *ConsumerInfo) fields(c *coder) {
	i.Header.fields(c)
	nested(c, &i.ID)
	c.bool(&i.Browser)
	nested(c, &i.Destination)
	c.int32(&i.Prefetch)
	c.skip(4 + 1) // a limit on pending messages, and a hint about the broker's threads
	c.string(&i.Selector)
	c.skipString() // the connection's client id
	c.string(&i.Subscription)
	c.bool(&i.NoLocal)
	c.bool(&i.Exclusive)
	c.bool(&i.Retroactive)
	c.int8(&i.Priority)
	c.skipList()   // the path through other brokers
	c.skipObject() // another broker's filter
	c.skip(3)      // whether it is another broker's, and two hints about its acknowledgements
	c.skipList()   // the path of another broker's consumers
}

// A ConsumerControl changes a consumer's prefetch.
type ConsumerControl struct {
	Header
	Destination *Destination
	Close       bool // The broker has ended the consumer.
	Consumer    *ConsumerID
	Prefetch    int32
}

// Type implements Object.
func (*ConsumerControl) Type() Type { return TypeConsumerControl }

func (k *ConsumerControl) fields(c *coder) {
	k.Header.fields(c)
	nested(c, &k.Destination)
	c.bool(&k.Close)
	nested(c, &k.Consumer)
	c.int32(&k.Prefetch)
	c.skip(3) // flush, start and stop
}

// A RemoveSubscription deletes a durable subscription.
type RemoveSubscription struct {
	Header
	Connection *ConnectionID
	Name       string
	ClientID   string
}

// Type implements Object.
func (*RemoveSubscription) Type() Type { return TypeRemoveSubscription }

func (r *RemoveSubscription) fields(c *coder) {
	r.Header.fields(c)
	nested(c, &r.Connection)
	c.string(&r.Name)
	c.string(&r.ClientID)
}

// A Pull asks for one message for a consumer whose prefetch is 0.
type Pull struct {
	Header
	Consumer    *ConsumerID
	Destination *Destination
	// Timeout is in milliseconds. With 0 the consumer waits for ever, and below 0 not at all.
	Timeout int64
}

// Type implements Object.
func (*Pull) Type() Type { return TypePull }

func (p *Pull) fields(c *coder) {
	p.Header.fields(c)
	nested(c, &p.Consumer)
	nested(c, &p.Destination)
	c.int64(&p.Timeout)
	c.skipString() // a correlation id
	c.skipObject() // a message id
}

// A Dispatch gives a consumer a message.
type Dispatch struct {
	Header
	Consumer    *ConsumerID
	Destination *Destination
	// Message is nil after a browser's last one, and when a Pull has timed out.
	Message *Message
	// Redeliveries is 0 the first time. It overrides the message's own count.
	Redeliveries int32
}

// Type implements Object.
func (*Dispatch) Type() Type { return TypeDispatch }

func (d *Dispatch) fields(c *coder) {
	d.Header.fields(c)
	nested(c, &d.Consumer)
	nested(c, &d.Destination)
	nested(c, &d.Message)
	c.int32(&d.Redeliveries)
}

// An Ack says what has become of a consumer's messages from First to Last, in the order of their dispatch.
type Ack struct {
	Header
	Destination *Destination
	Transaction *TransactionID
	Consumer    *ConsumerID
	Kind        AckKind
	First, Last *MessageID // First may be nil.
	Count       int32
	Cause       *Exception // of AckPoison
}

// An AckKind is what an Ack says.
type AckKind uint8

// The kinds of Ack that a client sends.
const (
	AckDelivered   AckKind = 0 // The application has seen the messages, and has yet to acknowledge them.
	AckPoison      AckKind = 1 // The client has given up on them.
	AckStandard    AckKind = 2 // They are consumed.
	AckRedelivered AckKind = 3 // The client gives its own copies to the application again.
	AckIndividual  AckKind = 4 // The last one alone is consumed.
	AckExpired     AckKind = 6 // They have expired by the client's clock.
)

// Type implements Object.
func (*Ack) Type() Type { return TypeAck }

func (a *Ack) fields(c *coder) {
	a.Header.fields(c)
	nested(c, &a.Destination)
	nested(c, &a.Transaction)
	nested(c, &a.Consumer)
	number(c, &a.Kind, 1)
	nested(c, &a.First)
	nested(c, &a.Last)
	c.int32(&a.Count)
	c.exception(&a.Cause)
}
