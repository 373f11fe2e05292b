package command

import (
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"
)

// maxObjectDepth limits how deeply objects nest in one another. The deepest that a broker sends has five levels.
const maxObjectDepth = 8

// A coder either reads fields from a buffer or appends them to one. After an error, it reads only zeros.
// Writing cannot fail, and changes no field.
type coder struct {
	decoding bool
	buf      []byte       // what is left to read, or what has been written
	err      error        // the first one
	depth    int          // of the object or the value that is being read
	values   int          // how many typed values have been read
	encoding TextEncoding // of the typed values that are written
}

func (c *coder) fail(kind error, format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))
	}
	c.buf = nil
}

// take returns the next n bytes. If there are not so many, it returns nil.
func (c *coder) take(n int) []byte {
	if n < 0 || n > len(c.buf) {
		c.fail(ErrMalformed, "a field runs past the end of its frame")
		return nil
	}
	taken := c.buf[:n:n]
	c.buf = c.buf[n:]
	return taken
}

// number reads or writes a big-endian integer of size bytes.
func number[T ~uint8 | ~uint16 | ~int8 | ~int16 | ~int32 | ~int64](c *coder, p *T, size int) {
	var wide [8]byte
	if c.decoding {
		copy(wide[8-size:], c.take(size))
		*p = T(binary.BigEndian.Uint64(wide[:]))
	} else {
		binary.BigEndian.PutUint64(wide[:], uint64(*p))
		c.buf = append(c.buf, wide[8-size:]...)
	}
}

func (c *coder) int8(p *int8)     { number(c, p, 1) }
func (c *coder) uint16(p *uint16) { number(c, p, 2) }
func (c *coder) int32(p *int32)   { number(c, p, 4) }
func (c *coder) int64(p *int64)   { number(c, p, 8) }

func (c *coder) bool(p *bool) {
	value := c.present(*p)
	if c.decoding {
		*p = value
	}
}

// present reads or writes the byte that says whether an optional field follows, and returns what it says.
func (c *coder) present(has bool) bool {
	var flag uint8
	if has {
		flag = 1
	}
	number(c, &flag, 1)
	return flag != 0
}

// string reads or writes an optional text. An absent one is "".
func (c *coder) string(p *string) {
	if c.present(*p != "") {
		c.shortText(p)
	}
}

// shortText reads or writes a text after its 16-bit length. A longer one is cut, since the frame would otherwise be unreadable.
func (c *coder) shortText(p *string) {
	if c.decoding {
		var size uint16
		c.uint16(&size)
		*p = c.validText(c.take(int(size)))
		return
	}
	start := len(c.buf) + 2
	c.buf = appendJavaText(append(c.buf, 0, 0), []byte(*p))
	if len(c.buf)-start > math.MaxUint16 {
		end := start + math.MaxUint16
		for !utf8.RuneStart(c.buf[end]) {
			end--
		}
		if surrogatePairAt(c.buf[end-surrogateSize:]) != utf8.RuneError { // The cut would leave half of a character.
			end -= surrogateSize
		}
		c.buf = c.buf[:end]
	}
	binary.BigEndian.PutUint16(c.buf[start-2:], uint16(len(c.buf)-start))
}

// validText converts Java's text, and fails unless it is Unicode.
func (c *coder) validText(encoded []byte) string {
	text := fromJavaText(encoded)
	if !utf8.Valid(text) {
		c.fail(ErrUnsupported, "the text %.40q is not Unicode, as when a string is cut between two surrogates; repair it, or send it as bytes", text)
		return ""
	}
	return string(text)
}

// bytes reads or writes optional bytes. Absent ones are nil.
func (c *coder) bytes(p *[]byte) {
	if c.present(*p != nil) {
		c.sized(p)
	}
}

// sized reads or writes bytes after their 32-bit length.
func (c *coder) sized(p *[]byte) {
	size := int32(len(*p))
	c.int32(&size)
	if c.decoding {
		*p = c.take(int(size))
	} else {
		c.buf = append(c.buf, *p...)
	}
}

// nested reads or writes an optional object, which must be a T.
func nested[T interface {
	Object
	comparable
}](c *coder, p *T) {
	var absent T
	if !c.present(*p != absent) {
		return
	}
	if !c.decoding {
		c.buf = append(c.buf, byte((*p).Type()))
		(*p).fields(c)
		return
	}
	var kind Type
	number(c, &kind, 1)
	object, expected := newObject(kind).(T)
	switch {
	case !expected:
		c.fail(ErrMalformed, "an object of type %d is out of place", kind)
	case c.depth == maxObjectDepth:
		c.fail(ErrTooLarge, "objects nest over %d deep", maxObjectDepth)
	default:
		c.depth++
		object.fields(c)
		c.depth--
		*p = object
	}
}

// The methods below are for the fields that Mooring has no use for. They drop what they read, and write zeros.

// skip passes over numbers and booleans of this many bytes in all.
func (c *coder) skip(size int) {
	if c.decoding {
		c.take(size)
	} else {
		c.buf = append(c.buf, make([]byte, size)...)
	}
}

func (c *coder) skipString() {
	if c.present(false) {
		var size uint16
		c.uint16(&size)
		c.take(int(size))
	}
}

func (c *coder) skipBytes()  { c.bytes(new([]byte)) }
func (c *coder) skipObject() { nested(c, new(Object)) }

func (c *coder) skipList() {
	if !c.present(false) {
		return
	}
	var count uint16
	c.uint16(&count)
	for ; count > 0 && c.err == nil; count-- {
		c.skipObject()
	}
}
