package codec

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// The numbers of the fields that the queues handle by hand, to avoid copies of a large body.
const (
	storedContentField protowire.Number = 15 // Envelope.content
	storedBodyField    protowire.Number = 2  // Content.body
)

// minInPlaceContent is the size below which copying a body costs less than looking for it.
const minInPlaceContent = 2 << 10

// SizeEnvelopeContent returns how many bytes AppendEnvelopeContent adds for a content of the given length.
func SizeEnvelopeContent(length int) int {
	return protowire.SizeTag(storedContentField) + protowire.SizeBytes(length)
}

// AppendEnvelopeContent sets the content of an encoded wire.Envelope. The result ends with the bytes of content.
func AppendEnvelopeContent(envelope, content []byte) []byte {
	envelope = protowire.AppendTag(envelope, storedContentField, protowire.BytesType)
	return protowire.AppendBytes(envelope, content)
}

// UnmarshalContentInPlace is proto.Unmarshal, except that a large body points into encoded and is not copied.
func UnmarshalContentInPlace(encoded []byte, into *wire.Content) error {
	if len(encoded) < minInPlaceContent {
		return proto.Unmarshal(encoded, into)
	}
	for start := 0; start < len(encoded); {
		field, kind, size := protowire.ConsumeField(encoded[start:])
		if size < 0 {
			break
		}
		if field != storedBodyField || kind != protowire.BytesType {
			start += size
			continue
		}
		if err := proto.Unmarshal(encoded[:start], into); err != nil {
			return err
		}
		_, _, tagSize := protowire.ConsumeTag(encoded[start:])
		into.Body, _ = protowire.ConsumeBytes(encoded[start+tagSize:])
		return proto.UnmarshalOptions{Merge: true}.Unmarshal(encoded[start+size:], into)
	}
	return proto.Unmarshal(encoded, into)
}
