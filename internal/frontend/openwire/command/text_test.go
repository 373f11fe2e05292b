package command

import (
	"errors"
	"math"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/testkit/seeded"
)

// javaStrings are rich in the characters at which the two encodings, or their lengths, differ.
var javaStrings = rapid.StringOfN(rapid.OneOf(
	rapid.SampledFrom([]rune{0, 0x7f, 0x80, 0x7ff, 0x800, 0xd7ff, 0xe000, 0xfffd, 0xffff, 0x10000, '😀', 0x10ffff}),
	rapid.Rune(),
), 0, 8, -1)

// writeUTF encodes a text as the documentation of Java's DataOutput describes it, char by char.
func writeUTF(text string) (encoded []byte) {
	for _, c := range utf16.Encode([]rune(text)) {
		switch {
		case c >= 1 && c <= 0x7f:
			encoded = append(encoded, byte(c))
		case c <= 0x7ff:
			encoded = append(encoded, 0xc0|byte(c>>6), 0x80|byte(c)&0x3f)
		default:
			encoded = append(encoded, 0xe0|byte(c>>12), 0x80|byte(c>>6)&0x3f, 0x80|byte(c)&0x3f)
		}
	}
	return encoded
}

func TestTextIsEncodedAsJavaDoes(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		text := javaStrings.Draw(t, "text")
		encoded := EncodeText([]byte(text))
		if want := writeUTF(text); string(encoded[lengthSize:]) != string(want) {
			t.Fatalf("%q is %x, want %x", text, encoded[lengthSize:], want)
		}
		if got, err := DecodeText(encoded); err != nil || string(got) != text {
			t.Fatalf("%q comes back as %q, %v", text, got, err)
		}
		for size := range encoded {
			if _, err := DecodeText(encoded[:size]); !errors.Is(err, ErrMalformed) {
				t.Fatalf("%d bytes of %x give %v", size, encoded, err)
			}
		}
	})
}

func TestSpecialTexts(t *testing.T) {
	for name, test := range map[string]struct{ standard, java string }{
		"NUL and emoji":               {"a\x00😀", "a\xc0\x80\xed\xa0\xbd\xed\xb8\x80"},
		"half an emoji":               {"\x00\xed\xa0\xbd", "\xc0\x80\xed\xa0\xbd"},
		"halves in the wrong order":   {"\xed\xb8\x80\xed\xa0\xbd", "\xed\xb8\x80\xed\xa0\xbd"},
		"a half before a whole emoji": {"\xed\xa0\xbd😀", "\xed\xa0\xbd\xed\xa0\xbd\xed\xb8\x80"},
	} {
		if got := appendJavaText(nil, []byte(test.standard)); string(got) != test.java {
			t.Errorf("%s: encoded as %x", name, got)
		}
		if got := fromJavaText([]byte(test.java)); string(got) != test.standard {
			t.Errorf("%s: decoded as %x", name, got)
		}
	}
	if got := appendJavaText(nil, []byte("a\xff\xe2\x82")); string(got) != "a\ufffd\ufffd\ufffd" {
		t.Errorf("bytes that are no text are encoded as %x", got)
	}
}

func TestATextTooLongForItsFieldIsCutBetweenCharacters(t *testing.T) {
	for _, character := range []string{"a", "\x00", "€", "😀"} {
		for padding := range 6 {
			text := strings.Repeat("p", padding) + strings.Repeat(character, math.MaxUint16+1)
			got, err := Decode(unframed(&RemoveSubscription{Name: text, ClientID: "next"}))
			cmd := got.(*RemoveSubscription)
			kept := len(writeUTF(cmd.Name))
			if err != nil || cmd.ClientID != "next" || !strings.HasPrefix(text, cmd.Name) || kept+len(writeUTF(character)) <= math.MaxUint16 {
				t.Errorf("%q after %d bytes: %d bytes are kept, %.80v", character, padding, kept, err)
			}
		}
	}
}
