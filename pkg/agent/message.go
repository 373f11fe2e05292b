package agent

import (
	"bytes"
	"fmt"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// A Message is what Agents exchange. [Text], [Map], [Stream] and [Proto] make messages with typed
// bodies. Sending a Message neither changes nor retains it, and a nil *Message is sent as an empty one.
type Message struct {
	// Type selects the receiver's handler in [Config].Handlers.
	Type string
	Body []byte
	// Kind says how Body is encoded. The zero value means plain bytes.
	Kind BodyKind
	// NoBody tells a Java receiver that an empty Body is absent. With TextBody it gets a null text,
	// and with BytesBody a plain Message and not a BytesMessage.
	NoBody bool
	// Properties are what selectors look at: strings, booleans, numbers and nil.
	// They arrive as string, bool, int64 and float64; see also [Message.ExactProperties].
	// A map[string]any or an []any is allowed too, as Java allows it, but selectors see it as null.
	Properties map[string]any
	// UserProperties keep their order, and may repeat a name. The first value of each name arrives in Properties too.
	UserProperties []UserProperty
	// CorrelationID ties a reply that was sent to ReplyTo to the message that it answers.
	CorrelationID string
	// ReplyTo is where a reply should be sent. Requests do not need it. The sender's token must
	// allow it to send to that destination or to receive from it.
	ReplyTo string
	// SenderID and SenderTime are the sender's own id and time stamp for the message, if it has any.
	// Selectors see them as JMSMessageID and JMSTimestamp, in place of ID and Time. The time is kept to the millisecond.
	SenderID   string
	SenderTime time.Time
	// Group is the key of an ordered group, such as a vehicle's name, of up to 256 bytes. A queue delivers the persistent
	// messages of one group in the order of their arrival, and to one consumer at a time. That also holds across rejections.
	Group string
	// Retain makes the message its topic's retained value, which later subscribers can ask for. With an empty
	// Body, it clears that value. Such a message is always persistent. The field is not set on received messages.
	Retain bool

	// These fields apply only to persistent messages, which [Agent.Send] and [Tx.Send] send.

	Priority  *int          // 0 to 9, and higher is delivered sooner; nil means 4. Write new(9).
	TTL       time.Duration // the time to live, from when the gateway stores the message; 0 for no limit
	Delay     time.Duration // the time before the first delivery
	Transient bool          // skips the fsync; the message is lost if the gateway restarts

	// These fields are set on received messages, and ignored when sending.

	From string // the sender's name, which the gateway sets and the sender cannot forge
	To   string // the destination

	// These fields are set only on received persistent messages.

	ID          string      // the same as the sender's Receipt.ID
	Time        time.Time   // when the gateway stored the message
	Expires     time.Time   // zero without a TTL
	Deliveries  int         // how often it has been delivered; 1 the first time
	Redelivered bool        // it may have been handled before
	Origin      string      // for a dead letter, the queue that gave up on it
	Missed      int         // how many messages its queue has dropped since the previous one, because it was full
	DeadLetter  *DeadLetter // nil unless it is one
	Retained    bool        // it is the value that its topic had already, and has not just been published
	Version     uint64      // if it was sent with Retain, a number that rises with each value of its topic

	delivery *delivery              // nil unless the message was received
	narrow   map[string]*wire.Value // the received properties that have an exact type
}

// A DeadLetter says why and when a queue gave up on a message.
type DeadLetter struct {
	// Cause is "rejected", "abandoned" (its consumer went away or handed it back), "expired", or
	// "forbidden" (it was in a durable subscription, and its consumer has no grant for its topic).
	Cause string
	// Reason is the start of the last handler's error, if there was one.
	Reason string
	// Deliveries is how often that queue delivered the message.
	Deliveries int
	Time       time.Time
}

// clone returns a copy of m with a Body of its own.
func (m *Message) clone() *Message {
	copied := *m
	copied.Body = bytes.Clone(m.Body)
	return &copied
}

// encode returns m as an encoded wire.Content.
func (m *Message) encode() ([]byte, error) {
	var c codec.Content
	if err := m.view(&c); err != nil {
		return nil, err
	}
	return c.Append(make([]byte, 0, c.Size())), nil
}

// headerOverhead allows for the tags and lengths around a message's type and headers.
const headerOverhead = 24

// view points an empty c at m's fields, without copying the body. A nil Message is an empty one.
func (m *Message) view(c *codec.Content) (err error) {
	if m == nil {
		return nil
	}
	c.Type, c.Body, c.Kind = m.Type, m.Body, wire.BodyKind(m.Kind)
	if m.hasHeaders() {
		if c.Extra, err = m.encodeHeaders(); err != nil {
			return err
		}
	}
	if !utf8.ValidString(m.Type) {
		return errNotUTF8
	}
	if headers := len(c.Type) + len(c.Extra) + headerOverhead; headers > wire.MaxHeaders {
		return fmt.Errorf("%w: %d bytes of headers and properties, limit %d; move some into the body",
			ErrTooLarge, headers, wire.MaxHeaders)
	}
	return nil
}

var errNotUTF8 = fmt.Errorf("%w: headers and properties must be UTF-8", ErrInvalid)

// hasHeaders reports whether m has more to send than its type and body.
func (m *Message) hasHeaders() bool {
	return len(m.Properties) > 0 || m.CorrelationID != "" || m.ReplyTo != "" ||
		m.Priority != nil || m.TTL != 0 || m.Delay != 0 || m.Transient ||
		len(m.UserProperties) > 0 || m.SenderID != "" || !m.SenderTime.IsZero() || m.Group != "" || m.Retain || m.NoBody
}

// encodeHeaders encodes the fields that codec.Content does not have.
func (m *Message) encodeHeaders() ([]byte, error) {
	if m.TTL < 0 || m.Delay < 0 {
		return nil, fmt.Errorf("%w: TTL and Delay cannot be negative", ErrInvalid)
	}
	c := wire.Content{
		CorrelationId: m.CorrelationID, ReplyTo: m.ReplyTo, Ttl: millis(m.TTL), Delay: millis(m.Delay), Transient: m.Transient,
		SenderId: m.SenderID, Group: m.Group, Retain: m.Retain, NoBody: m.NoBody,
	}
	if !m.SenderTime.IsZero() {
		c.SenderTime = m.SenderTime.UnixMilli()
	}
	if m.Priority != nil {
		if *m.Priority < 0 || *m.Priority > 9 {
			return nil, fmt.Errorf("%w: priority %d; use 0 to 9", ErrInvalid, *m.Priority)
		}
		c.Priority = new(uint32(*m.Priority))
	}
	if err := m.encodeProperties(&c); err != nil {
		return nil, err
	}
	headers, err := proto.Marshal(&c)
	if err != nil {
		return nil, errNotUTF8 // the only way in which these fields can fail to encode
	}
	return headers, nil
}

func (m *Message) bodySize() int {
	if m == nil {
		return 0
	}
	return len(m.Body)
}

// millis converts to milliseconds. It rounds up, so that a short time does not become 0, which means "none".
func millis(d time.Duration) uint64 {
	return (uint64(d) + uint64(time.Millisecond) - 1) / uint64(time.Millisecond)
}

// decode copies the message out of an envelope.
func decode(e *wire.Envelope) (*Message, error) {
	d := decoder{from: e.From, to: e.To}
	m, err := d.decode(e.Content)
	if err != nil {
		return nil, err
	}
	m.ID = e.MessageId
	m.Time = timeOf(e.Time)
	m.Expires = timeOf(e.Expires)
	m.Origin = e.Origin
	m.Deliveries = int(e.Deliveries)
	m.Redelivered = e.Deliveries > 1
	m.Missed = int(e.Missed)
	m.Retained = e.Retained
	m.Version = e.Version
	if d := e.DeadLetter; d != nil {
		m.DeadLetter = &DeadLetter{Cause: d.Cause, Reason: d.Reason, Deliveries: int(d.Deliveries), Time: timeOf(d.Time)}
	}
	return m, nil
}

// A decoder makes Messages of the contents that one sender has sent to one destination.
type decoder struct {
	from, to string
	last     codec.Content // kept so that a repeated Type is allocated only once
	reused   *Message      // if set, decode returns it every time, with a Body that points into the content
}

func (d *decoder) decode(content []byte) (*Message, error) {
	m := d.reused
	if m == nil {
		m = new(Message)
	} else {
		*m = Message{}
	}
	m.From, m.To = d.from, d.to
	if c := &d.last; c.Parse(content) { // the fast path, for a small message without headers
		m.Type, m.Kind, m.Body = c.Type, BodyKind(c.Kind), c.Body
		if d.reused == nil {
			m.Body = bytes.Clone(c.Body)
		}
		return m, nil
	}
	var c wire.Content
	properties, err := codec.UnmarshalContent(content, &c)
	if err != nil {
		return nil, fmt.Errorf("%w: the message from %q is unreadable", ErrInvalid, d.from)
	}
	m.Type, m.Kind, m.Body = c.Type, BodyKind(c.BodyKind), c.Body
	m.Properties = properties
	m.decodeProperties(&c)
	m.SenderID = c.SenderId
	m.SenderTime = timeOf(c.SenderTime)
	m.Group = c.Group
	m.NoBody = c.NoBody
	m.CorrelationID = c.CorrelationId
	m.ReplyTo = c.ReplyTo
	m.Transient = c.Transient
	m.TTL = time.Duration(c.Ttl) * time.Millisecond
	m.Delay = time.Duration(c.Delay) * time.Millisecond
	if c.Priority != nil {
		m.Priority = new(int(*c.Priority))
	}
	return m, nil
}

func timeOf(unixMillis int64) time.Time {
	if unixMillis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(unixMillis)
}
