package codec

import (
	"maps"
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// These are the tags of the fields that UnmarshalContent reads by hand.
const (
	tagProperty = byte(contentProperties)<<3 | byte(protowire.BytesType)
	tagKey      = byte(entryKey)<<3 | byte(protowire.BytesType)
	tagValue    = byte(entryValue)<<3 | byte(protowire.BytesType)
	tagText     = byte(valueText)<<3 | byte(protowire.BytesType)
	tagInteger  = byte(valueInteger)<<3 | byte(protowire.VarintType)
	tagReal     = byte(valueReal)<<3 | byte(protowire.Fixed64Type)
	tagFlag     = byte(valueFlag)<<3 | byte(protowire.VarintType)
)

// UnmarshalContent decodes an encoded Content into c, except for its properties. It returns those
// as Go values. c.Properties is left with only some of them, which include all that have an exact type.
//
// Unmarshalling a map of wire.Value costs four times as much as all the other fields together. So
// UnmarshalContent reads the first consecutive properties by hand, for as long as they are encoded
// in the usual way, and leaves the bytes before and after them to protobuf.
func UnmarshalContent(content []byte, c *wire.Content) (map[string]any, error) {
	start := 0 // of the first property
	for start < len(content) {
		field, _, n := protowire.ConsumeField(content[start:])
		if n < 0 || field == contentProperties {
			break
		}
		start += n
	}
	end, count := start, 0
	for _, n := delimited(content[end:], tagProperty); n > 0; _, n = delimited(content[end:], tagProperty) {
		end += n
		count++
	}
	properties, n := readProperties(content[start:end], count)
	for _, part := range [...][]byte{content[:start], content[start+n:]} {
		if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(part, c); err != nil {
			return nil, err
		}
	}
	if n == 0 {
		return GoValues(c.Properties), nil
	}
	maps.Copy(properties, GoValues(c.Properties)) // as in protobuf, a later entry replaces an earlier one
	return properties, nil
}

// GoValues converts each wire.Value of a map to its Go value. An empty map gives nil.
func GoValues(values map[string]*wire.Value) map[string]any {
	if len(values) == 0 {
		return nil
	}
	entries := make(map[string]any, len(values))
	for key, value := range values {
		entries[key] = value.Any()
	}
	return entries
}

// readProperties decodes count consecutive property fields, and stops at the first that is not
// encoded in the usual way. It also returns how many bytes it has decoded.
func readProperties(fields []byte, count int) (properties map[string]any, read int) {
	if count == 0 {
		return nil, 0
	}
	properties = make(map[string]any, min(count, 64)) // the sender chooses count, so do not trust a large one
	text := string(fields)                            // all keys are substrings of this one allocation
	for read < len(fields) {
		entry, size := delimited(fields[read:], tagProperty)
		key, keySize := delimited(entry, tagKey)
		encoded, valueSize := delimited(entry[keySize:], tagValue)
		value := readValue(encoded)
		if value == nil || keySize+valueSize != len(entry) || !utf8.Valid(key) {
			break
		}
		read += size
		keyEnd := read - valueSize
		properties[text[keyEnd-len(key):keyEnd]] = value
	}
	return properties, read
}

// readValue decodes a wire.Value. It returns nil unless b holds exactly one text, number or flag.
func readValue(b []byte) any {
	if len(b) == 0 {
		return nil
	}
	switch b[0] {
	case tagText:
		if text, n := delimited(b, tagText); n == len(b) && utf8.Valid(text) {
			return string(text)
		}
	case tagInteger:
		if v, n := protowire.ConsumeVarint(b[1:]); 1+n == len(b) {
			return protowire.DecodeZigZag(v)
		}
	case tagReal:
		if v, n := protowire.ConsumeFixed64(b[1:]); 1+n == len(b) {
			return math.Float64frombits(v)
		}
	case tagFlag:
		if v, n := protowire.ConsumeVarint(b[1:]); 1+n == len(b) {
			return v != 0
		}
	}
	return nil
}

// delimited returns the value and the whole size of the length-delimited field that b starts with.
// The size is 0 if the field has another tag or is malformed.
func delimited(b []byte, tag byte) (value []byte, size int) {
	if len(b) == 0 || b[0] != tag {
		return nil, 0
	}
	value, n := protowire.ConsumeBytes(b[1:])
	return value, max(1+n, 0)
}
