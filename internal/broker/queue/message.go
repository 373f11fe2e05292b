package queue

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	defaultPriority = 4
	deliveryCount   = "JMSXDeliveryCount" // the identifier by which selectors refer to it
	// maxWait bounds a time to live and a delay, so that adding them to the time cannot overflow.
	maxWait = uint64(100 * 366 * 24 * time.Hour / time.Millisecond)
)

// A Message is an envelope and its decoded content.
type Message struct {
	*wire.Envelope
	stored  []byte // the encoded Envelope, once encoded has been called
	Decoded *wire.Content
	// Property, if set, gives selectors the properties in place of Decoded.Properties, so that
	// a sender need not build that map.
	Property func(name string) any
}

// NewMessage checks a client's message, and stamps it with the time now. It copies content, which is an encoded wire.Content.
func NewMessage(from, to, id string, content []byte, now time.Time) (*Message, *wire.Failure) {
	// The three structs share one allocation.
	parts := &struct {
		message  Message
		envelope wire.Envelope
		content  wire.Content
	}{envelope: wire.Envelope{From: from, To: to, MessageId: id, Time: now.UnixMilli(), Content: slices.Clone(content)}}
	m, c := &parts.message, &parts.content
	m.Envelope = &parts.envelope
	m.Decoded = c
	if unmarshalContent(m.Content, c) != nil {
		return nil, wire.Fail(wire.Code_CODE_INVALID, "the content is not a valid Content message")
	}
	switch {
	case len(content)-len(c.Body) > wire.MaxHeaders:
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE,
			"headers and properties take over %d bytes; move some into the body", wire.MaxHeaders)
	case codec.AnyTooDeep(c.Properties):
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE, "the properties' maps and lists nest over %d deep; flatten them", wire.MaxNesting)
	case c.GetPriority() >= priorities:
		return nil, wire.Fail(wire.Code_CODE_INVALID, "priority %d; use 0 to 9", c.GetPriority())
	case max(c.Ttl, c.Delay) > maxWait:
		return nil, wire.Fail(wire.Code_CODE_INVALID, "a time to live or a delay is at most 100 years")
	case c.Ttl != 0 && c.Ttl <= c.Delay:
		return nil, wire.Fail(wire.Code_CODE_INVALID, "it would expire before its delay ends; give a time to live above the delay")
	case len(c.Group) > wire.MaxGroup:
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE, "the group's key has %d bytes, limit %d; choose a shorter one", len(c.Group), wire.MaxGroup)
	case c.Retain && (name.KindOf(to) != name.Topic || name.IsTemporary(to)):
		return nil, wire.Fail(wire.Code_CODE_INVALID, "only a named topic has a retained value, and %q is not one; send to topic:NAME", to)
	case c.Ttl != 0:
		m.Expires = m.Time + int64(c.Ttl)
	}
	return m, nil
}

// unmarshalContent decodes a wire.Content. The body may point into encoded.
func unmarshalContent(encoded []byte, into *wire.Content) error {
	var brief codec.Content
	if !brief.Parse(encoded) {
		return codec.UnmarshalContentInPlace(encoded, into)
	}
	into.Type = brief.Type
	into.Body = brief.Body
	into.BodyKind = brief.Kind
	return nil
}

// RestoreMessage returns the Message for an envelope that NewMessage has checked before, such as on another gateway.
func RestoreMessage(envelope *wire.Envelope) (*Message, error) {
	m := &Message{Envelope: envelope, Decoded: new(wire.Content)}
	return m, unmarshalContent(envelope.Content, m.Decoded)
}

// SetContent copies content straight into the stored form of m's envelope. That saves a
// busy sender one copy, and the Engine the encoding. No field of m may change afterwards.
func (m *Message) SetContent(content []byte) {
	m.Content = nil
	stored := make([]byte, 0, proto.Size(m.Envelope)+codec.SizeEnvelopeContent(len(content)))
	stored, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(stored, m.Envelope)
	if err != nil {
		panic(err) // Every string in an Envelope was checked on its way in.
	}
	m.stored = codec.AppendEnvelopeContent(stored, content)
	m.Content = m.stored[len(m.stored)-len(content):]
}

// encoded returns the envelope as it is stored. All of a message's copies share it.
func (m *Message) encoded() []byte {
	if m.stored == nil {
		m.stored = codec.Encode(m.Envelope) // Every string in it was checked on its way in.
	}
	return m.stored
}

// newEntry returns an entry for m that is in no queue yet. body is nil unless the entry shares its envelope.
func (m *Message) newEntry(body *sharedBody) *entry {
	state := deliveryState{expires: m.Expires, body: body}
	if m.Decoded.Delay != 0 {
		state.due = m.Time + int64(m.Decoded.Delay)
	}
	return &entry{
		deliveryState: newDeliveryState(state),
		size:          uint32(len(m.Content)),
		priority:      m.priority(),
		transient:     m.Decoded.Transient,
	}
}

func (m *Message) priority() uint8 {
	if m.Decoded.Priority == nil {
		return defaultPriority
	}
	return uint8(*m.Decoded.Priority)
}

// AtMostOnce reports whether a topic's message is to reach all its subscribers as a notification would, the durable ones too.
func (m *Message) AtMostOnce() bool { return m.Decoded.Qos == wire.Qos_QOS_AT_MOST_ONCE }

// Matches reports whether a selector accepts the message. A nil selector accepts all.
func (m *Message) Matches(s *selector.Selector) bool { return s == nil || s.Match(m.field) }

// field returns the value of an identifier in a selector, or nil if the message has none.
func (m *Message) field(identifier string) any {
	switch identifier {
	case "JMSType":
		return unlessZero(m.Decoded.Type)
	case "JMSCorrelationID":
		return unlessZero(m.Decoded.CorrelationId)
	case "JMSMessageID":
		return unlessZero(cmp.Or(m.Decoded.SenderId, m.MessageId))
	case "JMSTimestamp":
		return unlessZero(cmp.Or(m.Decoded.SenderTime, m.Time))
	case "JMSXUserID":
		return unlessZero(m.From)
	case "JMSXGroupID":
		if m.Decoded.Group != "" { // Otherwise the sender may have set a plain property of this name.
			return m.Decoded.Group
		}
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
