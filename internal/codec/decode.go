package codec

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// Encode is proto.Marshal for a message whose texts are known to be valid UTF-8. It panics otherwise.
func Encode(m proto.Message) []byte {
	encoded, err := proto.Marshal(m)
	if err != nil {
		panic(err)
	}
	return encoded
}

// DecodeContent returns a message's content, whose body may point into encoded. The gateway forwards
// non-persistent messages unchecked, so a malformed content is no error: it becomes a plain body.
func DecodeContent(encoded []byte) *wire.Content {
	content := new(wire.Content)
	if UnmarshalContentInPlace(encoded, content) != nil {
		return &wire.Content{Body: encoded}
	}
	return content
}

// DecodeEnvelope returns an envelope that the gateway has encoded itself. Its content may point into encoded.
func DecodeEnvelope(encoded []byte) *wire.Envelope {
	envelope := new(wire.Envelope)
	_ = unmarshalInPlace(encoded, envelope, envelopeContent, &envelope.Content) // The gateway's own encoding is valid.
	return envelope
}

// UnmarshalContentInPlace is proto.Unmarshal, except that a large body points into encoded and is not copied.
func UnmarshalContentInPlace(encoded []byte, into *wire.Content) error {
	return unmarshalInPlace(encoded, into, contentBody, &into.Body)
}

// minInPlace is the size below which copying a field costs less than looking for it.
const minInPlace = 2 << 10

// unmarshalInPlace is proto.Unmarshal, except that it points *value, a bytes field of into, at its place in encoded.
func unmarshalInPlace(encoded []byte, into proto.Message, field protowire.Number, value *[]byte) error {
	for start := 0; start < len(encoded) && len(encoded) >= minInPlace; {
		number, bytes, size := consumeField(encoded[start:])
		if size < 0 {
			break
		}
		if number != field {
			start += size
			continue
		}
		if err := proto.Unmarshal(encoded[:start], into); err != nil {
			return err
		}
		*value = bytes
		return proto.UnmarshalOptions{Merge: true}.Unmarshal(encoded[start+size:], into)
	}
	return proto.Unmarshal(encoded, into)
}
