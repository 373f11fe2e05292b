package command

import (
	"bytes"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// Java's "modified UTF-8" differs from the standard in two points. NUL takes two bytes, and a character
// beyond U+FFFF is written as its two UTF-16 surrogates, of three bytes each. A Java string may also hold
// a surrogate without its partner, which Unicode forbids. Both conversions leave such a one as it is.

var javaNUL = []byte{0xc0, 0x80}

const surrogateSize = 3

// fromJavaText converts modified UTF-8 to the standard. The result may be text itself.
func fromJavaText(text []byte) []byte {
	if utf8.Valid(text) { // Neither of the two special forms is valid.
		return text
	}
	converted := make([]byte, 0, len(text))
	for len(text) > 0 {
		if rest, isNUL := bytes.CutPrefix(text, javaNUL); isNUL {
			converted = append(converted, 0)
			text = rest
		} else if r := surrogatePairAt(text); r != utf8.RuneError {
			converted = utf8.AppendRune(converted, r)
			text = text[2*surrogateSize:]
		} else {
			converted = append(converted, text[0])
			text = text[1:]
		}
	}
	return converted
}

// appendJavaText appends text in modified UTF-8. A byte that is no part of a character becomes U+FFFD, since Java would refuse all the text.
func appendJavaText(b, text []byte) []byte {
	special := func(c byte) bool { return c == 0 || c >= 0xf0 } // The latter starts a character of four bytes.
	if !slices.ContainsFunc(text, special) && utf8.Valid(text) {
		return append(b, text...)
	}
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == 0:
			b = append(b, javaNUL...)
		case utf16.RuneLen(r) == 2:
			high, low := utf16.EncodeRune(r)
			b = appendSurrogate(appendSurrogate(b, high), low)
		case surrogateAt(text) != 0:
			size = surrogateSize
			b = append(b, text[:size]...)
		default:
			b = utf8.AppendRune(b, r)
		}
		text = text[size:]
	}
	return b
}

// surrogateAt returns the surrogate that text starts with, or 0.
func surrogateAt(text []byte) rune {
	if len(text) < surrogateSize || text[0] != 0xed || text[1]&0xe0 != 0xa0 || text[2]&0xc0 != 0x80 {
		return 0
	}
	return 0xd000 | rune(text[1]&0x3f)<<6 | rune(text[2]&0x3f)
}

// surrogatePairAt returns the character whose two surrogates text starts with, or utf8.RuneError.
func surrogatePairAt(text []byte) rune {
	high := surrogateAt(text)
	if high == 0 {
		return utf8.RuneError
	}
	return utf16.DecodeRune(high, surrogateAt(text[surrogateSize:]))
}

func appendSurrogate(b []byte, r rune) []byte {
	return append(b, 0xed, 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
}
