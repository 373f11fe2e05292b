package gctune

import (
	"slices"
	"testing"
)

func TestATrimFollowsABurstAndNeverComesUnderLoad(t *testing.T) {
	const mib, live = 1 << 20, 100 << 20
	for name, c := range map[string]struct {
		perSecond func(second int) uint64
		want      []int
	}{
		"idle":        {func(int) uint64 { return 0 }, nil},
		"steady load": {func(int) uint64 { return 5 * mib }, nil},
		"a burst":     {func(second int) uint64 { return uint64(max(3-second, 0)) * 20 * mib }, []int{3}},
		"a trickle":   {func(int) uint64 { return mib / 2 }, []int{49, 99}},
	} {
		var l ledger
		var allocated uint64
		var trims []int
		for second := range 100 {
			allocated += c.perSecond(second)
			if l.trimDue(allocated, live) {
				trims = append(trims, second)
			}
		}
		if !slices.Equal(trims, c.want) {
			t.Errorf("%s: trims at %v s, want %v", name, trims, c.want)
		}
	}
}

func TestABusyServerHasItsUsualRoomAtOnce(t *testing.T) {
	if l := (ledger{allowance: 1}); l.percent(0, 1<<20, 32<<20) != 25 || l.percent(0, 100<<20, 32<<20) != 100 {
		t.Error("the pace of allocation makes no difference")
	}
}

func TestALargeHeapNeverDoubles(t *testing.T) {
	if l := (ledger{allowance: -1}); l.percent(0, 100<<20, 80<<20) != 75 {
		t.Error("it has the room of a small one")
	}
}

func TestCollectingEarlyTakesNoMoreThanItsShare(t *testing.T) {
	// The cost a second with Go's usual room, and that of a quarter of the room.
	for _, c := range []struct{ usual, want float64 }{{0.01, 0.04}, {0.05, share}, {0.3, 0.3}} {
		var l ledger
		var collecting float64
		for range 1000 {
			collecting += c.usual * 100 / float64(l.percent(collecting, 0, 32<<20))
		}
		if got := collecting / 1000; got < 0.95*c.want || got > 1.05*c.want {
			t.Errorf("at %v of a core as a rule, the collector took %.3f, want %v", c.usual, got, c.want)
		}
	}
}
