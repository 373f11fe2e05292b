package queue

import (
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	defaultPriority = 4
	deliveryCount   = "JMSXDeliveryCount" // as selectors name it
	// maxWait bounds a time to live and a delay, so that adding them to the time cannot overflow.
	maxWait = uint64(100 * 366 * 24 * time.Hour / time.Millisecond)
)

// A Message is an envelope and its decoded content.
type Message struct {
	*wire.Envelope
	stored  []byte
	Decoded *wire.Content
	// Property, if set, stands in for Decoded.Properties, so that a sender need not build them.
	Property func(name string) any
}

// NewMessage checks and stamps a message that is handed in at now. It copies content.
func NewMessage(from, to, id string, content []byte, now time.Time) (*Message, *wire.Failure) {
	parts := &struct { // in one allocation
		message  Message
		envelope wire.Envelope
		content  wire.Content
	}{envelope: wire.Envelope{From: from, To: to, MessageId: id, Time: now.UnixMilli(), Content: slices.Clone(content)}}
	m, c := &parts.message, &parts.content
	m.Envelope, m.Decoded = &parts.envelope, c
	switch {
	case unmarshalContent(m.Content, c) != nil:
		return nil, wire.Fail(wire.Code_CODE_INVALID, "the content is not a valid Content message")
	case len(content)-len(c.Body) > wire.MaxHeaders:
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE, "headers and properties take over %d bytes; move some into the body", wire.MaxHeaders)
	case c.GetPriority() >= priorities:
		return nil, wire.Fail(wire.Code_CODE_INVALID, "priority %d; use 0 to 9", c.GetPriority())
	case max(c.Ttl, c.Delay) > maxWait:
		return nil, wire.Fail(wire.Code_CODE_INVALID, "a time to live or a delay is at most 100 years")
	case c.Ttl != 0 && c.Ttl <= c.Delay:
		return nil, wire.Fail(wire.Code_CODE_INVALID, "it would expire before its delay ends; give a time to live above the delay")
	case c.Ttl != 0:
		m.Expires = m.Time + int64(c.Ttl)
	}
	return m, nil
}

// unmarshalContent may leave the body pointing into encoded.
func unmarshalContent(encoded []byte, into *wire.Content) error {
	var brief codec.Content
	if !brief.Parse(encoded) {
		return proto.Unmarshal(encoded, into)
	}
	into.Type, into.Body, into.BodyKind = brief.Type, brief.Body, brief.Kind
	return nil
}

// decode reads an entry's message.
func (e *Engine) decode(kept *entry) *Message {
	m := &Message{Envelope: new(wire.Envelope), Decoded: new(wire.Content)}
	e.fail(proto.Unmarshal(e.read(kept), m.Envelope))
	e.fail(unmarshalContent(m.Content, m.Decoded))
	m.Deliveries = kept.deliveries
	return m
}

// SetContent gives m a copy of content, as part of the envelope's stored form. It spares a
// busy sender one more copy, and the Engine the encoding. No field may change afterwards.
func (m *Message) SetContent(content []byte) {
	const fieldContent = 15 // of wire.Envelope
	m.Content = nil
	b := make([]byte, 0, proto.Size(m.Envelope)+1+protowire.SizeBytes(len(content)))
	b, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(b, m.Envelope)
	if err != nil {
		panic(err) // as in appendFields
	}
	m.stored = protowire.AppendBytes(protowire.AppendTag(b, fieldContent, protowire.BytesType), content)
	m.Content = m.stored[len(m.stored)-len(content):]
}

// encoded returns the envelope as it is stored. All of a message's copies share it.
func (m *Message) encoded() []byte {
	if m.stored == nil {
		m.stored = appendFields(nil, m.Envelope)
	}
	return m.stored
}

// entry returns a new entry for m. Shared is nil, unless m is a copy that shares its body.
func (m *Message) entry(shared *body) *entry {
	c := course{expires: m.Expires, body: shared}
	if m.Decoded.Delay != 0 {
		c.due = m.Time + int64(m.Decoded.Delay)
	}
	return &entry{course: newCourse(c), size: uint32(len(m.Content)), priority: m.priority(), transient: m.Decoded.Transient}
}

func (m *Message) priority() uint8 {
	if m.Decoded.Priority == nil {
		return defaultPriority
	}
	return uint8(*m.Decoded.Priority)
}

// Matches reports whether a selector, which may be nil, takes the message.
func (m *Message) Matches(s *selector.Selector) bool { return s == nil || s.Match(m.field) }

func (m *Message) field(identifier string) any {
	switch identifier {
	case "JMSType":
		return unlessZero(m.Decoded.Type)
	case "JMSCorrelationID":
		return unlessZero(m.Decoded.CorrelationId)
	case "JMSMessageID":
		return unlessZero(m.MessageId)
	case "JMSTimestamp":
		return unlessZero(m.Time)
	case "JMSPriority":
		return int64(m.priority())
	case deliveryCount:
		return int64(m.Deliveries) + 1
	case "JMSDeliveryMode":
		if m.Decoded.Transient || m.MessageId == "" {
			return "NON_PERSISTENT"
		}
		return "PERSISTENT"
	}
	if m.Property != nil {
		return m.Property(identifier)
	}
	return m.Decoded.Properties[identifier].Any()
}

func unlessZero[T comparable](v T) any {
	var zero T
	if v == zero {
		return nil
	}
	return v
}

// appendFields adds to an encoded envelope without decoding it: in protobuf, to
// join two encodings is to merge them. It leaves the original as it is.
func appendFields(encoded []byte, fields *wire.Envelope) []byte {
	merged, err := proto.MarshalOptions{}.MarshalAppend(slices.Clip(encoded), fields)
	if err != nil {
		panic(err) // every string in an Envelope was checked on its way in
	}
	return merged
}
