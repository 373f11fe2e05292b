package packet

import (
	"bytes"
	"encoding/binary"
	"math"
	"unicode/utf8"
)

const (
	// MaxString is the most bytes in a string, or in binary data other than a payload.
	MaxString = math.MaxUint16
	// maxVarintSize is the most bytes in a variable byte integer.
	maxVarintSize = 4
)

// IsString reports whether a text can be sent as a string: it is UTF-8 without U+0000, and is not too long.
func IsString(text []byte) bool {
	return len(text) <= MaxString && utf8.Valid(text) && bytes.IndexByte(text, 0) < 0
}

// consumeVarint returns the variable byte integer that b starts with, and its size.
// The size is 0 if b ends too soon, and negative if the integer is malformed.
func consumeVarint(b []byte) (value uint32, size int) {
	long, size := binary.Uvarint(b[:min(len(b), maxVarintSize)])
	padded := size > 1 && b[size-1] == 0
	if padded || size == 0 && len(b) >= maxVarintSize {
		return 0, -1
	}
	return uint32(long), size
}

func sizeVarint(value int) (size int) {
	for size = 1; value >= 0x80; size++ {
		value >>= 7
	}
	return size
}

// appendHeader appends the fixed header of a packet whose body has the given length.
func appendHeader(b []byte, t Type, flags byte, length int) []byte {
	return binary.AppendUvarint(append(b, byte(t)<<4|flags), uint64(length))
}

func appendBinary[T string | []byte](b []byte, data T) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(data))), data...)
}

// A reader takes the fields of one packet's body in turn. After its first error, it returns zero values.
type reader struct {
	rest []byte
	in   Type
	err  *Error
}

// fail records an error, unless there is one already. The text follows the name of the packet.
func (r *reader) fail(reason Reason, format string, args ...any) {
	if r.err == nil {
		r.err = Errorf(reason, r.in.String()+" "+format, args...)
	}
	r.rest = nil
}

func (r *reader) take(size int) []byte {
	if size > len(r.rest) {
		r.fail(MalformedPacket, "ends within a field; check its lengths")
		return nil
	}
	taken := r.rest[:size:size]
	r.rest = r.rest[size:]
	return taken
}

// number reads a big-endian integer of 1, 2 or 4 bytes.
func (r *reader) number(size int) (value uint32) {
	for _, b := range r.take(size) {
		value = value<<8 | uint32(b)
	}
	return value
}

func (r *reader) byte() byte { return byte(r.number(1)) }

func (r *reader) varint() uint32 {
	value, size := consumeVarint(r.rest)
	if size <= 0 {
		r.fail(MalformedPacket, "has a malformed variable byte integer; write it in as few bytes as it needs, and at most four")
		return 0
	}
	r.rest = r.rest[size:]
	return value
}

func (r *reader) binary() []byte { return r.take(int(r.number(2))) }

func (r *reader) string() []byte {
	text := r.binary()
	if !IsString(text) {
		r.fail(MalformedPacket, "has a string that is not UTF-8, or that holds U+0000; send other bytes as the payload")
		return nil
	}
	return text
}

func (r *reader) packetID() uint16 {
	id := uint16(r.number(2))
	if id == 0 {
		r.fail(ProtocolError, "has the packet identifier 0; start at 1")
	}
	return id
}

// topicName reads the name that a message is published to.
func (r *reader) topicName() []byte {
	topic := r.string()
	if hasWildcard(topic) {
		r.fail(TopicNameInvalid, "has the topic %.60q; + and # are only for subscribing", string(topic))
	}
	return topic
}

func hasWildcard(topic []byte) bool {
	return bytes.IndexByte(topic, '+') >= 0 || bytes.IndexByte(topic, '#') >= 0
}

// end returns the reader's error, or one for any bytes that are left.
func (r *reader) end() *Error {
	if len(r.rest) > 0 {
		r.fail(MalformedPacket, "has %d bytes after its last field; check its remaining length", len(r.rest))
	}
	return r.err
}
