package jms

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/pkg/wire"
)

const maxBody = 4 << 10

func deflate(plain []byte) []byte {
	var compressed bytes.Buffer
	writer := zlib.NewWriter(&compressed)
	_, _ = writer.Write(plain) // A Buffer takes everything.
	writer.Close()
	return compressed.Bytes()
}

// deflateBytes returns the compressed body of a bytes message that states the given length.
func deflateBytes(stated int, plain []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(stated)), deflate(plain)...)
}

// bodies has a message of each kind, as the Java client encodes it.
var bodies = []struct {
	kind    command.Type
	encoded string
	stored  wire.BodyKind
	absent  bool
}{
	{command.TypeMessage, "", wire.BodyKind_BODY_KIND_UNSPECIFIED, true},
	{command.TypeBytesMessage, "", wire.BodyKind_BODY_KIND_UNSPECIFIED, false},
	{command.TypeBytesMessage, "\x00\xff", wire.BodyKind_BODY_KIND_UNSPECIFIED, false},
	{command.TypeTextMessage, "", wire.BodyKind_BODY_KIND_TEXT, true},
	{command.TypeTextMessage, "\x00\x00\x00\x00", wire.BodyKind_BODY_KIND_TEXT, false},
	{command.TypeTextMessage, "\x00\x00\x00\x08\xc0\x80\xed\xa0\xbd\xed\xb8\x80", wire.BodyKind_BODY_KIND_TEXT, false},
	{command.TypeTextMessage, "\x00\x00\x00\x03\xed\xa0\xbd", wire.BodyKind_BODY_KIND_TEXT, false}, // half a character
	{command.TypeMapMessage, "\x00\x00\x00\x01\x00\x01k\x04\x00\x07", wire.BodyKind_BODY_KIND_MAP, false},
	{command.TypeStreamMessage, "", wire.BodyKind_BODY_KIND_STREAM, false},
	{command.TypeStreamMessage, "\x03\x00a\x00\x02\x01", wire.BodyKind_BODY_KIND_STREAM, false},
	{command.TypeObjectMessage, "", wire.BodyKind_BODY_KIND_JAVA_OBJECT, false},
	{command.TypeObjectMessage, "not even a serialised object", wire.BodyKind_BODY_KIND_JAVA_OBJECT, false},
}

func TestEveryBodyComesBackAsJavaSentIt(t *testing.T) {
	for _, body := range bodies {
		plain := &command.Message{Kind: body.kind, Body: []byte(body.encoded)}
		compressed := &command.Message{Kind: body.kind, Body: deflate(plain.Body), Compressed: true}
		if body.kind == command.TypeBytesMessage {
			compressed.Body = deflateBytes(len(plain.Body), []byte(body.encoded+"Java's padding"))
		}
		for _, sent := range []*command.Message{plain, compressed} {
			content, failure := app.Read(sent, maxBody)
			if failure != nil || content.BodyKind != body.stored || content.NoBody != body.absent {
				t.Fatalf("%+v is stored as %v, %v", sent, content, failure)
			}
			got := app.Message("queue:q", new(wire.Envelope), content, command.ModifiedUTF8)
			if got.Kind != body.kind || string(got.Body) != body.encoded || got.Compressed || (got.Body == nil) != (body.encoded == "") {
				t.Errorf("%+v comes back as %+v", sent, got)
			}
		}
	}
}

func TestABodyThatJavaHasNoKindForArrivesAsBytes(t *testing.T) {
	for _, kind := range []wire.BodyKind{wire.BodyKind_BODY_KIND_PROTO, wire.BodyKind_BODY_KIND_MAP, wire.BodyKind_BODY_KIND_STREAM, 99} {
		got := app.Message("queue:q", new(wire.Envelope), &wire.Content{BodyKind: kind, Body: []byte{0xff}}, command.ModifiedUTF8)
		if got.Kind != command.TypeBytesMessage || string(got.Body) != "\xff" {
			t.Errorf("%v arrives as %+v", kind, got)
		}
	}
}

func TestLimitsAndFaultsOfBodies(t *testing.T) {
	const fits, tooLarge, invalid = wire.Code(0), wire.Code_CODE_TOO_LARGE, wire.Code_CODE_INVALID
	bomb := make([]byte, 1000*maxBody)
	nuls := command.EncodeText(make([]byte, maxBody)) // It is twice as long in Java's encoding.
	for name, test := range map[string]struct {
		kind       command.Type
		body       []byte
		compressed bool
		code       wire.Code
		text       string
	}{
		"the largest body":           {command.TypeBytesMessage, make([]byte, maxBody), false, fits, ""},
		"a byte more":                {command.TypeBytesMessage, make([]byte, maxBody+1), false, tooLarge, "raise gateway.max-body"},
		"the largest text":           {command.TypeTextMessage, deflate(nuls), true, fits, ""},
		"a byte more, compressed":    {command.TypeObjectMessage, deflate(make([]byte, maxBody+1)), true, tooLarge, "4097 bytes"},
		"a bomb":                     {command.TypeObjectMessage, deflate(bomb), true, tooLarge, "inflates to over"},
		"a bomb that says so":        {command.TypeBytesMessage, deflateBytes(len(bomb), bomb), true, tooLarge, "inflates to over"},
		"a bomb behind a short body": {command.TypeBytesMessage, deflateBytes(1, bomb), true, fits, ""},
		"less than is stated":        {command.TypeBytesMessage, deflateBytes(3, []byte("ab")), true, invalid, "less than its stated length"},
		"no zlib":                    {command.TypeTextMessage, []byte("plain"), true, invalid, "cannot be inflated"},
		"zlib cut short":             {command.TypeObjectMessage, deflate([]byte("abcdef"))[:8], true, invalid, "cannot be inflated"},
		"half a length":              {command.TypeBytesMessage, []byte{0, 0}, true, invalid, "cannot be inflated"},
		"a text cut short":           {command.TypeTextMessage, []byte("\x00\x00\x00\x09a"), false, invalid, "body: malformed"},
		"a map cut short":            {command.TypeMapMessage, []byte("\x00\x00\x00\x01"), false, invalid, "body: malformed"},
		"lists too deep":             {command.TypeStreamMessage, bytes.Repeat([]byte("\x0c\x00\x00\x00\x01"), 40), false, tooLarge, "flatten"},
		"a blob":                     {command.TypeBlobMessage, nil, false, invalid, "send a BytesMessage"},
	} {
		_, failure := app.Read(&command.Message{Kind: test.kind, Body: test.body, Compressed: test.compressed}, maxBody)
		if (failure == nil) != (test.code == fits) || failure.GetCode() != test.code || !strings.Contains(failure.GetText(), test.text) {
			t.Errorf("%s: %v (%v), want %q (%v)", name, failure, failure.GetCode(), test.text, test.code)
		}
	}
}
