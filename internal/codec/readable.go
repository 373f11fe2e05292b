package codec

import (
	"encoding/json"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// ReadableBody returns a message's body for a protocol that has only bytes and text. The maps and streams of Go and Java clients become JSON.
func ReadableBody(content *wire.Content) (body []byte, contentType string) {
	var (
		entries wire.MapBody
		list    wire.StreamBody
		value   any
	)
	switch kind := content.BodyKind; {
	case kind == wire.BodyKind_BODY_KIND_UNSPECIFIED, kind == wire.BodyKind_BODY_KIND_TEXT:
		return content.Body, ""
	case kind == wire.BodyKind_BODY_KIND_JAVA_OBJECT:
		return content.Body, "application/x-java-serialized-object"
	case kind == wire.BodyKind_BODY_KIND_MAP && proto.Unmarshal(content.Body, &entries) == nil:
		object := make(map[string]any)
		for key, v := range entries.Entries {
			object[key] = v.Any()
		}
		value = object
	case kind == wire.BodyKind_BODY_KIND_STREAM && proto.Unmarshal(content.Body, &list) == nil:
		array := make([]any, len(list.Values))
		for i, v := range list.Values {
			array[i] = v.Any()
		}
		value = array
	}
	if encoded, err := json.Marshal(value); err == nil && value != nil { // This fails on NaN, which JSON lacks.
		return encoded, "application/json"
	}
	return content.Body, "application/x-protobuf"
}
