package codec

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/protofield"
	"github.com/mooring/mooring/pkg/wire"
)

// An Envelope is a view of the fields of a wire.Envelope that routing needs. It points
// into the frame and allocates nothing, so forwarding a message costs one copy.
type Envelope struct {
	To, From                            []byte
	ID, Subscription, Previous, Timeout uint64
	Failure, Content                    []byte // encoded
	Extra                               []byte // Further encoded fields for Append. Parse never sets it.
	Persistent                          bool   // Parse has skipped the headers of a persistent message.
}

var errEnvelope = fmt.Errorf("%w: not a valid Envelope", wire.ErrMalformed)

// Parse points m at the fields of an encoded Envelope.
func (m *Envelope) Parse(b []byte) error {
	*m = Envelope{}
	for len(b) > 0 {
		if field, value, n := protofield.Short(b); n > 0 {
			m.setBytes(field, value)
			b = b[n:]
			continue
		}
		field, kind, n := protowire.ConsumeTag(b)
		if n < 0 {
			return errEnvelope
		}
		b = b[n:]
		switch kind {
		case protowire.BytesType:
			var v []byte
			v, n = protowire.ConsumeBytes(b)
			m.setBytes(field, v)
		case protowire.VarintType:
			var v uint64
			v, n = protowire.ConsumeVarint(b)
			m.setNumber(field, v)
		default:
			n = protowire.ConsumeFieldValue(field, kind, b)
		}
		if n < 0 {
			return errEnvelope
		}
		b = b[n:]
	}
	return nil
}

func (m *Envelope) setBytes(field protowire.Number, v []byte) {
	switch field {
	case envelopeTo:
		m.To = v
	case envelopeFrom:
		m.From = v
	case envelopeFailure:
		m.Failure = v
	case envelopeMessageID:
		m.Persistent = true
	case envelopeContent:
		m.Content = v
	}
}

func (m *Envelope) setNumber(field protowire.Number, v uint64) {
	switch field {
	case envelopeID:
		m.ID = v
	case envelopeSubscription:
		m.Subscription = v
	case envelopePrevious:
		m.Previous = v
	case envelopeTimeout:
		m.Timeout = v
	}
}

// Append appends m as a whole frame.
func (m *Envelope) Append(b []byte, kind wire.Kind) []byte {
	return append(m.AppendHead(b, kind, len(m.Content)), m.Content...)
}

// AppendHead appends all of a frame but its content, which has the given size.
func (m *Envelope) AppendHead(b []byte, kind wire.Kind, content int) []byte {
	b = wire.AppendHeader(b, kind, sizeBytes(len(m.To))+sizeBytes(len(m.From))+
		sizeNumber(m.ID)+sizeNumber(m.Subscription)+sizeNumber(m.Previous)+sizeNumber(m.Timeout)+
		sizeBytes(len(m.Failure))+len(m.Extra)+sizeBytes(content))
	b = appendBytes(b, envelopeTo, m.To)
	b = appendBytes(b, envelopeFrom, m.From)
	b = appendNumber(b, envelopeID, m.ID)
	b = appendNumber(b, envelopeSubscription, m.Subscription)
	b = appendNumber(b, envelopePrevious, m.Previous)
	b = appendNumber(b, envelopeTimeout, m.Timeout)
	b = appendBytes(b, envelopeFailure, m.Failure)
	return appendLength(append(b, m.Extra...), envelopeContent, content)
}

// Overhead returns about how much a frame like m takes beside its content.
func (m *Envelope) Overhead() int { return len(m.To) + len(m.From) + len(m.Extra) + 16 }

// AppendEach appends a frame like m for each of the contents.
func (m *Envelope) AppendEach(b []byte, kind wire.Kind, contents [][]byte) []byte {
	var head []byte // It is reused for as long as the contents have the same size.
	for i, content := range contents {
		if start := len(b); i == 0 || len(content) != len(contents[i-1]) {
			b = m.AppendHead(b, kind, len(content))
			head = b[start:]
		} else {
			b = append(b, head...)
		}
		b = append(b, content...)
	}
	return b
}

// CloneWith returns copies of the given contents, and of m's addresses and Extra, all in one buffer.
func (m *Envelope) CloneWith(contents [][]byte) (Envelope, [][]byte) {
	size := len(m.To) + len(m.From) + len(m.Extra)
	for _, content := range contents {
		size += len(content)
	}
	buffer := make([]byte, 0, size)
	clone := func(b []byte) []byte {
		start := len(buffer)
		buffer = append(buffer, b...)
		return buffer[start:len(buffer):len(buffer)]
	}
	clones := make([][]byte, len(contents))
	for i, content := range contents {
		clones[i] = clone(content)
	}
	return Envelope{To: clone(m.To), From: clone(m.From), Subscription: m.Subscription, Extra: clone(m.Extra)}, clones
}

// Decode returns m as a wire.Envelope that shares only its Content. A gateway must have encoded Extra and Failure.
func (m *Envelope) Decode() *wire.Envelope {
	e := new(wire.Envelope)
	if len(m.Extra) > 0 {
		_ = proto.Unmarshal(m.Extra, e)
	}
	if len(m.Failure) > 0 {
		e.Failure = new(wire.Failure)
		_ = proto.Unmarshal(m.Failure, e.Failure)
	}
	e.To = string(m.To)
	e.From = string(m.From)
	e.Id = m.ID
	e.Subscription = m.Subscription
	e.Timeout = m.Timeout
	e.Content = m.Content
	return e
}
