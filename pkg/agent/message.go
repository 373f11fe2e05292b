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
	// Properties are what selectors look at: strings, booleans and numbers.
	// They arrive as string, bool, int64 and float64.
	Properties map[string]any
	// CorrelationID ties a reply that was sent to ReplyTo to the message that it answers.
	CorrelationID string
	// ReplyTo is where a reply should be sent. Requests do not need it. The sender's token must
	// allow it to send to that destination or to receive from it.
	ReplyTo string

	// These fields apply only to persistent messages, which [Agent.Send] and [Tx.Send] send.

	Priority  *int          // 0 to 9, and higher is delivered sooner; nil means 4. Write new(9).
	TTL       time.Duration // the time to live, from when the gateway stores the message; 0 for no limit
	Delay     time.Duration // the time before the first delivery
	Transient bool          // skips the fsync; the message is lost if the gateway restarts

	// These fields are set on received messages, and ignored when sending.

	From string // the sender's name, which the gateway sets and the sender cannot forge
	To   string // the destination

	// These fields are set only on received persistent messages.

	ID          string    // the same as the sender's Receipt.ID
	Time        time.Time // when the gateway stored the message
	Expires     time.Time // zero without a TTL
	Deliveries  int       // how often it has been delivered; 1 the first time
	Redelivered bool      // it may have been handled before
	Origin      string    // for a dead letter, the queue that gave up on it
	Missed      int       // how many messages its queue has dropped since the previous one, because it was full

	delivery *delivery // nil unless the message was received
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
		m.Priority != nil || m.TTL != 0 || m.Delay != 0 || m.Transient
}

// encodeHeaders encodes the fields that codec.Content does not have.
func (m *Message) encodeHeaders() ([]byte, error) {
	if m.TTL < 0 || m.Delay < 0 {
		return nil, fmt.Errorf("%w: TTL and Delay cannot be negative", ErrInvalid)
	}
	c := wire.Content{
		CorrelationId: m.CorrelationID, ReplyTo: m.ReplyTo, Ttl: millis(m.TTL), Delay: millis(m.Delay), Transient: m.Transient,
	}
	if m.Priority != nil {
		if *m.Priority < 0 || *m.Priority > 9 {
			return nil, fmt.Errorf("%w: priority %d; use 0 to 9", ErrInvalid, *m.Priority)
		}
		c.Priority = new(uint32(*m.Priority))
	}
	var err error
	if c.Properties, err = toValues(m.Properties); err != nil {
		return nil, err
	}
	for key, value := range c.Properties {
		if _, isData := value.Kind.(*wire.Value_Data); isData || key == "" {
			return nil, fmt.Errorf("%w: property %q needs a name and a string, boolean or number", ErrInvalid, key)
		}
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
