package journal

import (
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/cluster"
)

// The first release refuses a record whose first byte is above 1.
func TestOnlyACommitThatWritesASharedBodyNeedsFormat2(t *testing.T) {
	for _, c := range []struct {
		write queue.Write
		want  byte
	}{
		{queue.Write{Key: []byte("m1")}, 1},
		{queue.Write{Key: []byte("b1"), Delete: true}, 1},
		{queue.Write{Key: []byte("b1")}, 2},
	} {
		encoded := record{flags: flagFirst | flagsFor(c.write), writer: strings.Repeat("N", cluster.IDSize)}.append(nil)
		if _, err := parseRecord(encoded); err != nil || encoded[0] != c.want {
			t.Errorf("%+v gives format %d, and is read with %v", c.write, encoded[0], err)
		}
	}
}
