package codec

import (
	"bytes"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

func TestAppendedContentIsEncodedAsProtobufWould(t *testing.T) {
	content := make([]byte, 300)
	head, _ := proto.Marshal(&wire.Envelope{To: "queue:q"})
	want, _ := proto.Marshal(&wire.Envelope{To: "queue:q", Content: content})
	got := AppendEnvelopeContent(head, content)
	if !bytes.Equal(got, want) || len(got) != len(head)+SizeEnvelopeContent(len(content)) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestContentIsDecodedInPlaceAsProtobufWould(t *testing.T) {
	large, _ := proto.Marshal(&wire.Content{Type: "t", Body: bytes.Repeat([]byte{7}, minInPlace), ReplyTo: "r", Ttl: 9})
	small, _ := proto.Marshal(&wire.Content{Body: []byte("other")})
	bodiless, _ := proto.Marshal(&wire.Content{Type: string(bytes.Repeat([]byte{'t'}, minInPlace))})
	for what, encoded := range map[string][]byte{
		"a large body":         large,
		"a small body":         small,
		"no body":              bodiless,
		"a later body":         slices.Concat(large, small),
		"an earlier body":      slices.Concat(small, large),
		"a truncated body":     slices.Concat(bodiless, large[:100]),
		"a truncated field":    large[:len(large)-1],
		"a type that is wrong": slices.Concat([]byte{0x0a, 1, 0xff}, large),
	} {
		var got, want wire.Content
		err, wantErr := UnmarshalContentInPlace(encoded, &got), proto.Unmarshal(encoded, &want)
		if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(&got, &want) {
			t.Errorf("%s: the result differs; the errors are %v and %v", what, err, wantErr)
		}
	}

	var content wire.Content
	_ = UnmarshalContentInPlace(large, &content) // It succeeded above.
	clear(large)
	if content.Body[0] != 0 {
		t.Error("the large body was copied")
	}
}
