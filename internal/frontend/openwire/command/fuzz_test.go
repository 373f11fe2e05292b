package command

import (
	"bytes"
	"errors"
	"reflect"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/mooring/mooring/pkg/wire"
)

func checkSentinel(t *testing.T, err error) {
	if !errors.Is(err, ErrMalformed) && !errors.Is(err, ErrUnsupported) && !errors.Is(err, ErrTooLarge) {
		t.Fatalf("%v wraps none of the package's errors", err)
	}
}

// FuzzParser checks that it makes no difference where a stream is cut, and that whatever is read can be written and read again.
func FuzzParser(f *testing.F) {
	for seed, kind := range commandTypes {
		cmd := rapid.Custom(func(t *rapid.T) Object { return drawObject(t, kind) }).Example(seed).(Command)
		f.Add(Append(Append(nil, cmd), new(KeepAlive)), uint8(seed), uint16(4096))
	}
	f.Add(Append(nil, &Message{Kind: TypeBytesMessage, Body: make([]byte, 100)}), uint8(7), uint16(50))
	f.Fuzz(func(t *testing.T, stream []byte, pieceSize uint8, maxFrame uint16) {
		whole, _ := parse(int(maxFrame), stream)
		cut, held := parse(int(maxFrame), inPieces(stream, int(pieceSize)+1)...)
		if !reflect.DeepEqual(whole, cut) {
			t.Fatalf("whole it gives %+v, and in pieces %+v", whole, cut)
		}
		if held > lengthSize+int(maxFrame) {
			t.Fatalf("the parser held %d bytes", held)
		}
		for _, r := range whole {
			if r.Err != nil {
				checkSentinel(t, r.Err)
			} else if again, err := Decode(unframed(r.Command)); err != nil || !reflect.DeepEqual(again, r.Command) {
				t.Fatalf("%+v comes back as %+v, %v", r.Command, again, err)
			}
		}
	})
}

// FuzzValues checks that whatever is read as a map or a stream is fit for protobuf, and can be written and read again.
func FuzzValues(f *testing.F) {
	for seed := range 10 {
		entries := rapid.MapOf(javaStrings, valuesOfDepth(2)).Example(seed)
		f.Add(AppendMap(nil, entries, ModifiedUTF8))
		f.Add(AppendStream(nil, []*wire.Value{mapValue(entries)}))
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		entries, mapErr := DecodeMap(encoded)
		values, streamErr := DecodeStream(encoded)
		// Package jms encodes the result before it looks at the error.
		if _, err := proto.Marshal(listValue(mapValue(entries), listValue(values...))); err != nil {
			t.Fatal(err)
		}
		if mapErr != nil {
			checkSentinel(t, mapErr)
		} else if again, err := DecodeMap(AppendMap(nil, entries, StandardUTF8)); err != nil || !proto.Equal(mapValue(again), mapValue(entries)) {
			t.Fatalf("%v comes back as %v, %v", entries, again, err)
		}
		if streamErr != nil {
			checkSentinel(t, streamErr)
		} else if again, err := DecodeStream(AppendStream(nil, values)); err != nil || !proto.Equal(listValue(again...), listValue(values...)) {
			t.Fatalf("%v comes back as %v, %v", values, again, err)
		}
	})
}

// FuzzText checks that any bytes become a text that Java can read, and that Unicode comes back unchanged.
func FuzzText(f *testing.F) {
	for _, seed := range []string{"plain", "a\x00😀", "\xed\xa0\xbd", "\xc0\x80\xed\xa0\xbd\xed\xb8\x80", "\xff\xf0\x9f"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		encoded := EncodeText(text)
		for _, b := range encoded[lengthSize:] {
			if b == 0 || b >= 0xf0 {
				t.Fatalf("%x has the byte %#x", encoded, b)
			}
		}
		decoded, err := DecodeText(encoded)
		if err != nil || !bytes.Equal(EncodeText(decoded), encoded) {
			t.Fatalf("%x is read as %x, %v", encoded, decoded, err)
		}
		if utf8.Valid(text) && (!bytes.Equal(decoded, text) || !bytes.Equal(encoded[lengthSize:], writeUTF(string(text)))) {
			t.Fatalf("%q is written as %x, and read as %q", text, encoded, decoded)
		}
		if converted := fromJavaText(text); len(converted) > len(text) {
			t.Fatalf("%x grows to %x", text, converted)
		}
	})
}
