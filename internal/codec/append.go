package codec

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mooring/mooring/pkg/wire"
)

// AppendReceipt appends the Answer frame that says that a call has succeeded.
func AppendReceipt(b []byte, id uint64) []byte {
	return appendNumber(wire.AppendHeader(b, wire.KindAnswer, sizeNumber(id)), answerID, id)
}

// SizeEnvelopeContent returns how many bytes AppendEnvelopeContent adds for a content of the given length.
func SizeEnvelopeContent(length int) int { return 1 + protowire.SizeBytes(length) }

// AppendEnvelopeContent sets the content of an encoded wire.Envelope. The result ends with the bytes of content.
func AppendEnvelopeContent(envelope, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(envelope, envelopeContent, protowire.BytesType), content)
}

// AppendGroup sets the group of an encoded wire.Content.
func AppendGroup(content []byte, key string) []byte { return appendBytes(content, contentGroup, key) }

// AppendProperty adds a property to an encoded wire.Content. The value is a string, an int64, a float64
// or a bool. It allocates nothing, whereas building and marshalling a map of wire.Value allocates a lot.
func AppendProperty(content []byte, key string, value any) []byte {
	v := make([]byte, 0, 64)
	switch value := value.(type) {
	case string:
		v = protowire.AppendString(protowire.AppendTag(v, valueText, protowire.BytesType), value)
	case int64:
		v = protowire.AppendVarint(protowire.AppendTag(v, valueInteger, protowire.VarintType), protowire.EncodeZigZag(value))
	case float64:
		v = protowire.AppendFixed64(protowire.AppendTag(v, valueReal, protowire.Fixed64Type), math.Float64bits(value))
	case bool:
		v = protowire.AppendVarint(protowire.AppendTag(v, valueFlag, protowire.VarintType), protowire.EncodeBool(value))
	}
	entry := appendBytes(make([]byte, 0, 96), entryKey, key)
	entry = protowire.AppendBytes(protowire.AppendTag(entry, entryValue, protowire.BytesType), v)
	return appendBytes(content, contentProperties, entry)
}
