package command

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/mooring/mooring/pkg/wire"
)

// This file encodes typed values, which make up properties and the bodies of map and stream messages.

// MaxValues limits the values in one body, or in one message's properties. A value of one byte takes a hundred once it is read.
const MaxValues = 250_000

// The byte that starts a typed value.
const (
	tagNull uint8 = iota
	tagBoolean
	tagByte
	tagChar
	tagShort
	tagInt
	tagLong
	tagDouble
	tagFloat
	tagText
	tagBytes
	tagMap
	tagList
	tagLongText
)

// longText is the size from which a text is written with tagLongText. Java does so at about the same length.
const longText = 8 << 10

// DecodeMap reads a message's properties, or the body of a map message. No bytes make an empty map. Bytes in the result point into encoded.
func DecodeMap(encoded []byte) (map[string]*wire.Value, error) {
	if len(encoded) == 0 {
		return nil, nil
	}
	c := coder{decoding: true, buf: encoded}
	entries := c.readMap()
	return entries, c.err
}

// DecodeStream reads the body of a stream message. Bytes in the result point into encoded.
func DecodeStream(encoded []byte) (values []*wire.Value, _ error) {
	c := coder{decoding: true, buf: encoded}
	for len(c.buf) > 0 {
		values = append(values, c.readValue())
	}
	return values, c.err
}

func (c *coder) readMap() map[string]*wire.Value {
	var count int32 // Java writes -1 for no map.
	c.int32(&count)
	entries := make(map[string]*wire.Value)
	for ; count > 0 && c.err == nil; count-- {
		var key string
		c.shortText(&key)
		entries[key] = c.readValue()
	}
	return entries
}

func (c *coder) readList() (values []*wire.Value) {
	var count int32
	c.int32(&count)
	for ; count > 0 && c.err == nil; count-- {
		values = append(values, c.readValue())
	}
	return values
}

func (c *coder) readValue() *wire.Value {
	c.values++
	if c.values > MaxValues {
		c.fail(ErrTooLarge, "it has over %d values; split it, or send bytes", MaxValues)
	}
	var tag uint8
	number(c, &tag, 1)
	switch tag {
	case tagNull:
	case tagBoolean:
		return &wire.Value{Kind: &wire.Value_Flag{Flag: c.present(false)}}
	case tagByte:
		return readInteger[int8](c, 1, wire.ExactType_EXACT_TYPE_BYTE)
	case tagShort:
		return readInteger[int16](c, 2, wire.ExactType_EXACT_TYPE_SHORT)
	case tagInt:
		return readInteger[int32](c, 4, wire.ExactType_EXACT_TYPE_INT)
	case tagLong:
		return readInteger[int64](c, 8, wire.ExactType_EXACT_TYPE_UNSPECIFIED)
	case tagFloat:
		var bits int32
		c.int32(&bits)
		return &wire.Value{Kind: &wire.Value_Real{Real: float64(math.Float32frombits(uint32(bits)))}, Exact: wire.ExactType_EXACT_TYPE_FLOAT}
	case tagDouble:
		var bits int64
		c.int64(&bits)
		return &wire.Value{Kind: &wire.Value_Real{Real: math.Float64frombits(uint64(bits))}}
	case tagChar:
		var char uint16
		c.uint16(&char)
		if utf16.IsSurrogate(rune(char)) {
			c.fail(ErrUnsupported, "the char %#x is half of a character; send it as a short", char)
		}
		return &wire.Value{Kind: &wire.Value_Text{Text: string(rune(char))}, Exact: wire.ExactType_EXACT_TYPE_CHAR}
	case tagText:
		var text string
		c.shortText(&text)
		return &wire.Value{Kind: &wire.Value_Text{Text: text}}
	case tagLongText:
		var text []byte
		c.sized(&text)
		return &wire.Value{Kind: &wire.Value_Text{Text: c.validText(text)}}
	case tagBytes:
		var data []byte
		c.sized(&data)
		return &wire.Value{Kind: &wire.Value_Data{Data: data}}
	case tagMap, tagList:
		return c.readContainer(tag)
	default:
		c.fail(ErrMalformed, "a value has the type %d", tag)
	}
	return new(wire.Value)
}

func readInteger[T int8 | int16 | int32 | int64](c *coder, size int, exact wire.ExactType) *wire.Value {
	var n T
	number(c, &n, size)
	return &wire.Value{Kind: &wire.Value_Integer{Integer: int64(n)}, Exact: exact}
}

func (c *coder) readContainer(tag uint8) *wire.Value {
	c.depth++
	defer func() { c.depth-- }()
	if c.depth > wire.MaxNesting {
		c.fail(ErrTooLarge, "its maps and lists nest over %d deep; flatten them", wire.MaxNesting)
	}
	if tag == tagMap {
		return &wire.Value{Kind: &wire.Value_Map{Map: &wire.MapBody{Entries: c.readMap()}}}
	}
	return &wire.Value{Kind: &wire.Value_List{List: &wire.StreamBody{Values: c.readList()}}}
}

// A TextEncoding says how a map's own text values are written. Keys, and texts in nested maps and lists, are always in ModifiedUTF8.
type TextEncoding bool

// The protocol has ModifiedUTF8 throughout. But the Java client reads the values of properties and of
// map messages as StandardUTF8, and would turn a NUL or a character beyond U+FFFF into U+FFFD.
const (
	ModifiedUTF8 TextEncoding = false
	StandardUTF8 TextEncoding = true
)

// AppendMap is the inverse of DecodeMap.
func AppendMap(b []byte, entries map[string]*wire.Value, encoding TextEncoding) []byte {
	c := coder{buf: b, encoding: encoding}
	c.writeMap(entries)
	return c.buf
}

// AppendStream is the inverse of DecodeStream.
func AppendStream(b []byte, values []*wire.Value) []byte {
	c := coder{buf: b}
	for _, value := range values {
		c.writeValue(value)
	}
	return c.buf
}

func (c *coder) writeMap(entries map[string]*wire.Value) {
	c.int32(new(int32(len(entries))))
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		c.shortText(&key)
		c.writeValue(entries[key])
	}
}

func (c *coder) writeValue(value *wire.Value) {
	switch kind := value.GetKind().(type) {
	case *wire.Value_Map:
		c.buf = AppendMap(append(c.buf, tagMap), kind.Map.GetEntries(), ModifiedUTF8)
	case *wire.Value_List:
		c.writeTagged(tagList, int64(len(kind.List.GetValues())), 4)
		c.buf = AppendStream(c.buf, kind.List.GetValues())
	default:
		c.writeScalar(value.Typed())
	}
}

func (c *coder) writeScalar(value any) {
	switch x := value.(type) {
	case bool:
		c.buf = append(c.buf, tagBoolean)
		c.bool(&x)
	case int8:
		c.writeTagged(tagByte, int64(x), 1)
	case int16:
		c.writeTagged(tagShort, int64(x), 2)
	case int32:
		c.writeTagged(tagInt, int64(x), 4)
	case int64:
		c.writeTagged(tagLong, x, 8)
	case float32:
		c.writeTagged(tagFloat, int64(math.Float32bits(x)), 4)
	case float64:
		c.writeTagged(tagDouble, int64(math.Float64bits(x)), 8)
	case wire.Char:
		if utf16.RuneLen(rune(x)) == 1 {
			c.writeTagged(tagChar, int64(x), 2)
		} else { // It does not fit Java's char.
			c.writeText(utf8.AppendRune(nil, rune(x)))
		}
	case string:
		c.writeText([]byte(x))
	case []byte:
		c.buf = append(c.buf, tagBytes)
		c.sized(&x)
	default:
		c.buf = append(c.buf, tagNull)
	}
}

// writeTagged writes a tag, and a number of size bytes.
func (c *coder) writeTagged(tag uint8, n int64, size int) {
	c.buf = append(c.buf, tag)
	number(c, &n, size)
}

func (c *coder) writeText(text []byte) {
	if c.encoding == ModifiedUTF8 {
		text = appendJavaText(nil, text)
	}
	if len(text) < longText {
		c.writeTagged(tagText, int64(len(text)), 2)
	} else {
		c.writeTagged(tagLongText, int64(len(text)), 4)
	}
	c.buf = append(c.buf, text...)
}

// DecodeText reads the body of a text message. The result may point into encoded, and may hold a surrogate without its partner.
func DecodeText(encoded []byte) ([]byte, error) {
	c := coder{decoding: true, buf: encoded}
	var text []byte
	c.sized(&text)
	return fromJavaText(text), c.err
}

// EncodeText is the inverse of DecodeText.
func EncodeText(text []byte) []byte {
	encoded := appendJavaText(make([]byte, lengthSize, lengthSize+len(text)), text)
	binary.BigEndian.PutUint32(encoded, uint32(len(encoded)-lengthSize))
	return encoded
}
