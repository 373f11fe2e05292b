package codec

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

func TestStoredFieldNumbersMatchTheDescriptors(t *testing.T) {
	want := new(wire.Envelope).ProtoReflect().Descriptor().Fields().ByName("content").Number()
	if storedContentField != want {
		t.Errorf("Envelope.content is field %d, not %d", want, storedContentField)
	}
}

func TestAppendedContentIsEncodedAsProtobufWould(t *testing.T) {
	content := make([]byte, 300)
	head, _ := proto.Marshal(&wire.Envelope{To: "queue:q"})
	want, _ := proto.Marshal(&wire.Envelope{To: "queue:q", Content: content})
	got := AppendEnvelopeContent(head, content)
	if !bytes.Equal(got, want) || len(got) != len(head)+SizeEnvelopeContent(len(content)) {
		t.Errorf("got %x, want %x", got, want)
	}
}
