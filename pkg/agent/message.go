package agent

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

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
	CorrelationID string
	ReplyTo       string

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
	Expires     time.Time
	Deliveries  int // 1 the first time
	Redelivered bool
	Origin      string // of a dead letter: the queue that gave up on it

	delivery *delivery
}

// encode returns m as wire.Content. A nil Message is an empty one.
func (m *Message) encode() ([]byte, error) {
	if m == nil {
		return nil, nil
	}
	if m.TTL < 0 || m.Delay < 0 {
		return nil, fmt.Errorf("%w: TTL and Delay cannot be negative", ErrInvalid)
	}
	c := wire.Content{
		Type: m.Type, Body: m.Body, BodyKind: wire.BodyKind(m.Kind), CorrelationId: m.CorrelationID, ReplyTo: m.ReplyTo,
		Ttl: millis(m.TTL), Delay: millis(m.Delay), Transient: m.Transient,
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
	content, err := proto.Marshal(&c)
	if err != nil {
		return nil, fmt.Errorf("%w: headers and properties must be UTF-8", ErrInvalid)
	}
	if headers := len(content) - len(m.Body); headers > wire.MaxHeaders {
		return nil, fmt.Errorf("%w: %d bytes of headers and properties, limit %d; move some into the body", ErrTooLarge, headers, wire.MaxHeaders)
	}
	return content, nil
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
	var c wire.Content
	if err := proto.Unmarshal(e.Content, &c); err != nil {
		return nil, fmt.Errorf("%w: the message from %q is unreadable", ErrInvalid, e.From)
	}
	m := &Message{
		Type: c.Type, Body: c.Body, Kind: BodyKind(c.BodyKind), Properties: fromValues(c.Properties),
		CorrelationID: c.CorrelationId, ReplyTo: c.ReplyTo, Transient: c.Transient,
		TTL: time.Duration(c.Ttl) * time.Millisecond, Delay: time.Duration(c.Delay) * time.Millisecond,
		From: e.From, To: e.To, ID: e.MessageId, Time: timeOf(e.Time), Expires: timeOf(e.Expires),
		Deliveries: int(e.Deliveries), Redelivered: e.Deliveries > 1, Origin: e.Origin,
	}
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
