package partition

import (
	"testing"

	"github.com/mooring/mooring/internal/codec/partitionpb"
)

func TestBodiesAreNotSharedWhileAGatewayOfAnEarlierReleaseMayTakeOver(t *testing.T) {
	var q Queues
	current, earlier := &peer{standing: &partitionpb.Standing{ReadsBodies: true}}, &peer{standing: new(partitionpb.Standing)}
	for _, step := range []struct {
		what  string
		beats int
		peers map[string]*peer
		want  bool
	}{
		{"at the start", 0, nil, false},
		{"before another has said what it reads", meetBeats, map[string]*peer{"a": {}}, false},
		{"among its like", meetBeats, map[string]*peer{"a": current}, true},
		{"beside an earlier release", 10, map[string]*peer{"a": current, "b": earlier}, false},
		{"while that may come back", 9 + upgradeBeats, map[string]*peer{"a": current}, false},
		{"after that", 10 + upgradeBeats, map[string]*peer{"a": current}, true},
	} {
		q.beats, q.peers = step.beats, step.peers
		q.reviewUpgrade()
		if got := q.upgrade.mayShareBodies.Load(); got != step.want {
			t.Errorf("%s: %v", step.what, got)
		}
	}
}
