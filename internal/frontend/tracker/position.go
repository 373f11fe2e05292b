package tracker

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

// What all positions have in common, and its encoding.
var (
	positionHeaders = &wire.Content{Type: "position", BodyKind: wire.BodyKind_BODY_KIND_TEXT}
	encodedHeaders  = encode(positionHeaders)
)

// Field numbers of wire.Content, of an entry in its properties, and of wire.Value.
const (
	fieldBody, fieldProperties                    = 2, 4
	fieldKey, fieldValue                          = 1, 2
	fieldText, fieldInteger, fieldReal, fieldFlag = 1, 2, 3, 4
)

// positionMessages encodes by hand, since a map of wire.Value takes some fifty
// allocations to build and marshal.
func positionMessages(reports []device.Report) ([]*queue.Message, error) {
	messages := make([]*queue.Message, len(reports))
	for i := range reports {
		r := &reports[i]
		body, err := r.AppendJSON(make([]byte, 0, 512)) // on the stack, as is content
		if err != nil {
			return nil, err
		}
		content := append(make([]byte, 0, 1024), encodedHeaders...)
		content = protowire.AppendBytes(protowire.AppendTag(content, fieldBody, protowire.BytesType), body)
		for key, value := range r.Properties {
			content = appendProperty(content, key, value)
		}
		messages[i] = &queue.Message{
			Envelope: &wire.Envelope{From: r.Terminal, To: name.Positions, MessageId: r.ID, Time: r.Received.UnixMilli()},
			Decoded:  positionHeaders,
			Property: func(wanted string) any {
				for key, value := range r.Properties {
					if key == wanted {
						return value
					}
				}
				return nil
			},
		}
		messages[i].SetContent(content)
	}
	return messages, nil
}

func appendProperty(b []byte, key string, value any) []byte {
	v := make([]byte, 0, 64)
	switch value := value.(type) {
	case string:
		v = protowire.AppendString(protowire.AppendTag(v, fieldText, protowire.BytesType), value)
	case int64:
		v = protowire.AppendVarint(protowire.AppendTag(v, fieldInteger, protowire.VarintType), protowire.EncodeZigZag(value))
	case float64:
		v = protowire.AppendFixed64(protowire.AppendTag(v, fieldReal, protowire.Fixed64Type), math.Float64bits(value))
	case bool:
		v = protowire.AppendVarint(protowire.AppendTag(v, fieldFlag, protowire.VarintType), protowire.EncodeBool(value))
	}
	entry := protowire.AppendString(protowire.AppendTag(make([]byte, 0, 96), fieldKey, protowire.BytesType), key)
	entry = protowire.AppendBytes(protowire.AppendTag(entry, fieldValue, protowire.BytesType), v)
	return protowire.AppendBytes(protowire.AppendTag(b, fieldProperties, protowire.BytesType), entry)
}
