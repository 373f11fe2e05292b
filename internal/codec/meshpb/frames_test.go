package meshpb

import (
	"fmt"
	"testing"

	"github.com/mooring/mooring/pkg/wire"
)

func FuzzRun(f *testing.F) {
	f.Add([]byte("\x07\x01L\x02to\x04from\x00\x01a\x00\x02bc"))
	f.Add([]byte("\x07\x01L\x09to"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		var first, second Run
		if first.Parse(payload) != nil {
			return
		}
		frames := wire.Splitter{Limit: len(payload)}
		err := frames.Feed(first.Append(nil), func(_ wire.Kind, payload []byte) error { return second.Parse(payload) })
		if err != nil || fmt.Sprint(first) != fmt.Sprint(second) {
			t.Errorf("%v came back as %v (%v)", first, second, err)
		}
	})
}
