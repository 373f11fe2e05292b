package wire

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// Live is a view of the Envelope fields that a message on its way needs. It
// points into the frame and allocates nothing, so forwarding costs one copy.
type Live struct {
	To, From                            []byte
	ID, Subscription, Previous, Timeout uint64
	Failure, Content                    []byte // encoded
	More                                []byte // further encoded fields for Append; Parse never sets it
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
	fieldContent = 15
)

var errEnvelope = fmt.Errorf("%w: not a valid Envelope", ErrMalformed)

// Parse points m at the fields of an encoded Envelope.
func (m *Live) Parse(b []byte) error {
	*m = Live{}
	for len(b) > 0 {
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

func (m *Live) setBytes(field protowire.Number, v []byte) {
	switch field {
	case fieldTo:
		m.To = v
	case fieldFrom:
		m.From = v
	case fieldFailure:
		m.Failure = v
	case fieldContent:
		m.Content = v
	}
}

func (m *Live) setNumber(field protowire.Number, v uint64) {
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
func (m *Live) Append(b []byte, kind Kind) []byte {
	b = AppendHeader(b, kind, sizeBytes(m.To)+sizeBytes(m.From)+
		sizeNumber(m.ID)+sizeNumber(m.Subscription)+sizeNumber(m.Previous)+sizeNumber(m.Timeout)+
		sizeBytes(m.Failure)+sizeBytes(m.Content)+len(m.More))
	b = appendBytes(b, fieldTo, m.To)
	b = appendBytes(b, fieldFrom, m.From)
	b = appendNumber(b, fieldID, m.ID)
	b = appendNumber(b, fieldSubscription, m.Subscription)
	b = appendNumber(b, fieldPrevious, m.Previous)
	b = appendNumber(b, fieldTimeout, m.Timeout)
	b = appendBytes(b, fieldFailure, m.Failure)
	return appendBytes(append(b, m.More...), fieldContent, m.Content)
}

// Every field number is under 16, so every tag takes one byte.

func sizeBytes(v []byte) int {
	if len(v) == 0 {
		return 0
	}
	return 1 + protowire.SizeBytes(len(v))
}

func sizeNumber(v uint64) int {
	if v == 0 {
		return 0
	}
	return 1 + protowire.SizeVarint(v)
}

func appendBytes(b []byte, field protowire.Number, v []byte) []byte {
	if len(v) == 0 {
		return b
	}
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), v)
}

func appendNumber(b []byte, field protowire.Number, v uint64) []byte {
	if v == 0 {
		return b
	}
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), v)
}
