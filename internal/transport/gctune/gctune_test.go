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
		var tune tuner
		var allocated uint64
		var trims []int
		for second := range 100 {
			allocated += c.perSecond(second)
			if tune.trimDue(allocated, live) {
				trims = append(trims, second)
			}
		}
		if !slices.Equal(trims, c.want) {
			t.Errorf("%s: trims at %v s, want %v", name, trims, c.want)
		}
	}
}

func TestABusyServerGetsTheDefaultPercentAtOnce(t *testing.T) {
	if tune := (tuner{cpuBudget: 1}); tune.percent(0, 1<<20, 32<<20) != 25 || tune.percent(0, 100<<20, 32<<20) != 100 {
		t.Error("the rate of allocation makes no difference")
	}
}

func TestALargeHeapNeverDoubles(t *testing.T) {
	if tune := (tuner{cpuBudget: -1}); tune.percent(0, 100<<20, 80<<20) != 75 {
		t.Error("it has the GOGC of a small heap")
	}
}

func TestCollectingEarlyTakesNoMoreThanItsShare(t *testing.T) {
	// usual is the collector's share of a core at GOGC=100. At GOGC=25 it would use four times as much.
	for _, c := range []struct{ usual, want float64 }{{0.01, 0.04}, {0.05, cpuShare}, {0.3, 0.3}} {
		var tune tuner
		var gcSeconds float64
		for range 1000 {
			gcSeconds += c.usual * 100 / float64(tune.percent(gcSeconds, 0, 32<<20))
		}
		if got := gcSeconds / 1000; got < 0.95*c.want || got > 1.05*c.want {
			t.Errorf("at %v of a core as a rule, the collector took %.3f, want %v", c.usual, got, c.want)
		}
	}
}
