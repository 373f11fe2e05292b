package agent

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

func withProperties(t testing.TB) []byte {
	content, err := (&Message{
		Type: "t", Body: []byte("body"), ReplyTo: "a",
		Properties: map[string]any{"text": "é", "empty": "", "integer": -300, "real": 1.5, "flag": false},
	}).encode()
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func FuzzPropertiesReadAsProtobufReadsThem(f *testing.F) {
	content := withProperties(f)
	unusual, _ := proto.Marshal(&wire.Content{Properties: map[string]*wire.Value{"text": {}, "": {Kind: &wire.Value_Data{Data: []byte{1}}}}})
	for _, seed := range [][]byte{nil, content, content[:20], slices.Concat(content, unusual), slices.Concat(unusual, content)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		var got, want wire.Content
		properties, err := unmarshalContent(content, &got)
		if wantErr := proto.Unmarshal(content, &want); (err == nil) != (wantErr == nil) {
			t.Fatalf("error %v, want %v", err, wantErr)
		} else if err != nil {
			return
		}
		if got, want := fmt.Sprintf("%#v", properties), fmt.Sprintf("%#v", fromValues(want.Properties)); got != want {
			t.Errorf("properties %s, want %s", got, want)
		}
		got.Properties, want.Properties = nil, nil
		if !proto.Equal(&got, &want) {
			t.Errorf("the rest is %v, want %v", &got, &want)
		}
	})
}

func TestPropertiesAreReadInFewAllocations(t *testing.T) {
	content := withProperties(t)
	if n := testing.AllocsPerRun(100, func() { _, _ = unmarshalContent(content, new(wire.Content)) }); n > 11 {
		t.Errorf("%v allocations, want at most 11", n)
	}
}
