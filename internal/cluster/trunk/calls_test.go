package trunk

import (
	"fmt"
	"slices"
	"testing"
)

func TestEachCallFinishesExactlyOnce(t *testing.T) {
	var calls Calls[string, int]
	var finished []string
	add := func(request string) uint64 {
		return calls.Add(request, func(result int) { finished = append(finished, fmt.Sprint(request, result)) })
	}
	a, b, c := add("a"), add("b"), add("c")
	add("d")
	if !calls.Finish(b, 7) || calls.Finish(b, 8) || calls.Finish(99, 9) {
		t.Error("Finish must accept only the first result of a pending call")
	}
	var pending []string
	calls.Each(func(_ uint64, request string) { pending = append(pending, request) })
	if !slices.Equal(pending, []string{"a", "c", "d"}) {
		t.Errorf("the pending calls are %q", pending)
	}
	calls.FinishThrough(c)
	calls.FinishThrough(a)
	if !slices.Equal(finished, []string{"b7", "a0", "c0"}) {
		t.Errorf("after FinishThrough, the finished calls are %q", finished)
	}
	calls.FinishThrough(All)
	add("e")
	calls.Close()
	add("f")
	if !slices.Equal(finished[3:], []string{"d0", "e0", "f0"}) {
		t.Errorf("after Close, the finished calls are %q", finished)
	}
}

func TestGatherGivesResultsInTheOrderOfTheTargets(t *testing.T) {
	for _, targets := range [][]int{nil, {1, 2, 3}} {
		var finish []func()
		var gathered [][]int
		start := func(target int, done func(int)) { finish = append(finish, func() { done(target) }) }
		Gather(targets, start, func(results []int) { gathered = append(gathered, slices.Clone(results)) })
		for _, f := range slices.Backward(finish) {
			f()
		}
		if len(gathered) != 1 || !slices.Equal(gathered[0], targets) {
			t.Errorf("for %v it gave %v", targets, gathered)
		}
	}
}
