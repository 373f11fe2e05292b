package codec

import (
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mooring/mooring/internal/codec/protofield"
	"github.com/mooring/mooring/pkg/wire"
)

// A Content is a view of the three fields of a wire.Content that most messages have. It allocates nothing.
type Content struct {
	Type  string
	Body  []byte
	Kind  wire.BodyKind
	Extra []byte // further encoded fields for Append
}

// Size returns how much Append adds.
func (c *Content) Size() int {
	return sizeBytes(len(c.Type)) + sizeBytes(len(c.Body)) + sizeNumber(uint64(c.Kind)) + len(c.Extra)
}

// Append appends c as an encoded Content.
func (c *Content) Append(b []byte) []byte {
	b = appendBytes(appendBytes(b, contentType, c.Type), contentBody, c.Body)
	return append(appendNumber(b, contentBodyKind, uint64(c.Kind)), c.Extra...)
}

// Parse points c at an encoded Content, and reports whether that is small and has no other fields.
// If not, the caller must unmarshal it. If the Type is the same as before, its string is reused.
func (c *Content) Parse(b []byte) bool {
	last := c.Type
	*c = Content{}
	if field, value, n := protofield.Short(b); field == contentType {
		b = b[n:]
		c.Type = last
		if string(value) != last {
			if !utf8.Valid(value) {
				return false
			}
			c.Type = string(value)
		}
	}
	if field, value, n := protofield.Short(b); field == contentBody {
		b = b[n:]
		c.Body = value
	}
	if len(b) == 2 && b[0] == byte(contentBodyKind)<<3 && b[1] < 0x80 {
		c.Kind = wire.BodyKind(b[1])
		b = nil
	}
	return len(b) == 0
}

// ReplyTo returns the reply-to of an encoded Content, as unmarshalling it would. A content
// that is malformed has none, since its receiver cannot read it.
func ReplyTo(content []byte) []byte { return lastField(content, contentReplyTo) }

// TypeOf is ReplyTo for the content's type.
func TypeOf(content []byte) []byte { return lastField(content, contentType) }

func lastField(content []byte, wanted protowire.Number) (found []byte) {
	for len(content) > 0 {
		field, value, n := protofield.Short(content)
		if n == 0 {
			field, value, n = consumeField(content)
		}
		if n < 0 {
			return nil
		}
		if field == wanted {
			found = value
		}
		content = content[n:]
	}
	return found
}

// QosOf returns the quality of service of an encoded Content, as unmarshalling it would.
func QosOf(content []byte) (qos wire.Qos) {
	for len(content) > 0 {
		field, kind, size := protowire.ConsumeField(content)
		if size < 0 {
			return wire.Qos_QOS_UNSPECIFIED
		}
		if field == contentQos && kind == protowire.VarintType {
			_, _, tagSize := protowire.ConsumeTag(content)
			number, _ := protowire.ConsumeVarint(content[tagSize:])
			qos = wire.Qos(number)
		}
		content = content[size:]
	}
	return qos
}

// consumeField returns the size of the field that b starts with, which is negative if that
// is malformed. It returns the number and the value only of a field that holds bytes.
func consumeField(b []byte) (field protowire.Number, value []byte, size int) {
	field, kind, size := protowire.ConsumeField(b)
	if size < 0 || kind != protowire.BytesType {
		return 0, nil, size
	}
	_, _, tagSize := protowire.ConsumeTag(b)
	value, _ = protowire.ConsumeBytes(b[tagSize:])
	return field, value, size
}
