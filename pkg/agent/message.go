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

// A Message is what Agents exchange. Sending does not change or retain it.
type Message struct {
	Type string // chooses the receiver's handler
	Body []byte
	Kind BodyKind
	// Properties are what selectors look at: strings, booleans and numbers.
	// They arrive as string, bool, int64 and float64.
	Properties    map[string]any
	CorrelationID string // ties a kept reply to its question
	ReplyTo       string // where a reply is sent, unless this is a request; the token must allow to send there or to read it

	// These matter to Send alone.
	Priority  *int          // 0 to 9, the higher the sooner; nil means 4. Write new(9).
	TTL       time.Duration // from when the gateway keeps it; 0 for no end
	Delay     time.Duration // before its first delivery
	Transient bool          // not synced to disk: gone if the gateway restarts

	// These are set on messages received, and ignored when sending.
	From        string // stamped by the gateway
	To          string
	ID          string    // of a sent message, as is all below
	Time        time.Time // when the gateway kept it
	Expires     time.Time // zero without a TTL
	Deliveries  int       // 1 the first time
	Redelivered bool      // it may have been handled before
	Origin      string    // of a dead letter: the queue that gave up on it
	Missed      int       // how many messages its queue has dropped, for want of room, since the one before

	delivery *delivery
}

// encode returns m as wire.Content.
func (m *Message) encode() ([]byte, error) {
	var c codec.Content
	if err := m.view(&c); err != nil {
		return nil, err
	}
	return c.Append(make([]byte, 0, c.Size())), nil
}

// view points an empty c at m, ready to be encoded. A nil Message is an empty one.
func (m *Message) view(c *codec.Content) (err error) {
	if m == nil {
		return nil
	}
	c.Type, c.Body, c.Kind = m.Type, m.Body, wire.BodyKind(m.Kind)
	if len(m.Properties) > 0 || m.CorrelationID != "" || m.ReplyTo != "" || m.Priority != nil || m.TTL != 0 || m.Delay != 0 || m.Transient {
		if c.Extra, err = m.encodeHeaders(); err != nil {
			return err
		}
	}
	if !utf8.ValidString(m.Type) {
		return errNotUTF8
	}
	if headers := len(c.Type) + len(c.Extra) + 24; headers > wire.MaxHeaders { // with room for tags and lengths
		return fmt.Errorf("%w: %d bytes of headers and properties, limit %d; move some into the body", ErrTooLarge, headers, wire.MaxHeaders)
	}
	return nil
}

var errNotUTF8 = fmt.Errorf("%w: headers and properties must be UTF-8", ErrInvalid)

// encodeHeaders returns the fields that a fastwire.Brief does not know.
func (m *Message) encodeHeaders() ([]byte, error) {
	if m.TTL < 0 || m.Delay < 0 {
		return nil, fmt.Errorf("%w: TTL and Delay cannot be negative", ErrInvalid)
	}
	c := wire.Content{CorrelationId: m.CorrelationID, ReplyTo: m.ReplyTo, Ttl: millis(m.TTL), Delay: millis(m.Delay), Transient: m.Transient}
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
		return nil, errNotUTF8
	}
	return headers, nil
}

func (m *Message) bodySize() int {
	if m == nil {
		return 0
	}
	return len(m.Body)
}

// millis rounds up, so that a short time does not turn into "none".
func millis(d time.Duration) uint64 {
	return (uint64(d) + uint64(time.Millisecond) - 1) / uint64(time.Millisecond)
}

// decode copies the message out of an envelope.
func decode(e *wire.Envelope) (*Message, error) {
	d := decoder{from: e.From, to: e.To}
	m, err := d.decode(e.Content)
	if err == nil {
		m.ID, m.Time, m.Expires, m.Origin = e.MessageId, timeOf(e.Time), timeOf(e.Expires), e.Origin
		m.Deliveries, m.Redelivered = int(e.Deliveries), e.Deliveries > 1
		m.Missed = int(e.Missed)
	}
	return m, err
}

// A decoder reads the contents that one sender has for one destination.
type decoder struct {
	from, to string
	last     codec.Content
	spare    *Message // if set, it serves for each, with a Body that points into the content
}

func (d *decoder) decode(content []byte) (*Message, error) {
	m := d.spare
	if m == nil {
		m = new(Message)
	} else {
		*m = Message{}
	}
	m.From, m.To = d.from, d.to
	if c := &d.last; c.Parse(content) {
		m.Type, m.Kind, m.Body = c.Type, BodyKind(c.Kind), c.Body
		if d.spare == nil {
			m.Body = bytes.Clone(c.Body)
		}
		return m, nil
	}
	var c wire.Content
	properties, err := unmarshalContent(content, &c)
	if err != nil {
		return nil, fmt.Errorf("%w: the message from %q is unreadable", ErrInvalid, d.from)
	}
	m.Type, m.Body, m.Kind, m.Properties = c.Type, c.Body, BodyKind(c.BodyKind), properties
	m.CorrelationID, m.ReplyTo, m.Transient = c.CorrelationId, c.ReplyTo, c.Transient
	m.TTL, m.Delay = time.Duration(c.Ttl)*time.Millisecond, time.Duration(c.Delay)*time.Millisecond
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
