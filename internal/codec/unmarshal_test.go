package codec

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

func withProperties(t testing.TB) []byte {
	content, err := proto.Marshal(&wire.Content{
		Type: "t", Body: []byte("body"), ReplyTo: "a",
		Properties: map[string]*wire.Value{
			"text":    {Kind: &wire.Value_Text{Text: "é"}},
			"empty":   {Kind: &wire.Value_Text{}},
			"integer": {Kind: &wire.Value_Integer{Integer: -300}},
			"real":    {Kind: &wire.Value_Real{Real: 1.5}},
			"flag":    {Kind: &wire.Value_Flag{}},
		},
	})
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
		properties, err := UnmarshalContent(content, &got)
		if wantErr := proto.Unmarshal(content, &want); (err == nil) != (wantErr == nil) {
			t.Fatalf("error %v, want %v", err, wantErr)
		} else if err != nil {
			return
		}
		if got, want := fmt.Sprintf("%#v", properties), fmt.Sprintf("%#v", GoValues(want.Properties)); got != want {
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
	if n := testing.AllocsPerRun(100, func() { _, _ = UnmarshalContent(content, new(wire.Content)) }); n > 11 {
		t.Errorf("%v allocations, want at most 11", n)
	}
}
