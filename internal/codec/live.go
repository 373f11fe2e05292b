package codec

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mooring/mooring/internal/codec/protofield"
	"github.com/mooring/mooring/pkg/wire"
)

// Envelope is a view of the Envelope fields that a message on its way needs. It
// points into the frame and allocates nothing, so forwarding costs one copy.
type Envelope struct {
	To, From                            []byte
	ID, Subscription, Previous, Timeout uint64
	Failure, Content                    []byte // encoded
	Extra                               []byte // further encoded fields for Append; Parse never sets it
	Persistent                          bool   // Parse has met the headers of a kept message; unmarshal it to have those
}

// The field numbers of Envelope.
const (
	fieldTo protowire.Number = iota + 1
	fieldFrom
	fieldID
	fieldSubscription
	fieldPrevious
	fieldTimeout
	fieldFailure
	fieldMessageID
	fieldContent = 15
)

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
	case fieldTo:
		m.To = v
	case fieldFrom:
		m.From = v
	case fieldFailure:
		m.Failure = v
	case fieldMessageID:
		m.Persistent = true
	case fieldContent:
		m.Content = v
	}
}

func (m *Envelope) setNumber(field protowire.Number, v uint64) {
	switch field {
	case fieldID:
		m.ID = v
	case fieldSubscription:
		m.Subscription = v
	case fieldPrevious:
		m.Previous = v
	case fieldTimeout:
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
	b = appendBytes(b, fieldTo, m.To)
	b = appendBytes(b, fieldFrom, m.From)
	b = appendNumber(b, fieldID, m.ID)
	b = appendNumber(b, fieldSubscription, m.Subscription)
	b = appendNumber(b, fieldPrevious, m.Previous)
	b = appendNumber(b, fieldTimeout, m.Timeout)
	b = appendBytes(b, fieldFailure, m.Failure)
	return appendLength(append(b, m.Extra...), fieldContent, content)
}

// Overhead returns about how much a frame like m takes beside its content.
func (m *Envelope) Overhead() int { return len(m.To) + len(m.From) + len(m.Extra) + 16 }

// AppendEach appends a frame like m for each of the contents.
func (m *Envelope) AppendEach(b []byte, kind wire.Kind, contents [][]byte) []byte {
	var head []byte // serves for as long as the size stays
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
