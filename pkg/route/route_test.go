package route

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestADisplacedLinksLateCloseLeavesItsSuccessor(t *testing.T) {
	var table Table[string]
	table.Replace("cam", "old")
	if displaced := table.Replace("cam", "new"); !slices.Equal(displaced, []string{"old"}) {
		t.Errorf("displaced %v", displaced)
	}
	table.Remove("cam", "old")
	if links, _ := table.Links("cam"); !slices.Equal(links, []string{"new"}) {
		t.Errorf("links %v", links)
	}
	table.Remove("cam", "new")
	if len(table.routes) != 0 {
		t.Error("an empty route stayed")
	}
}

func TestReadersKeepTheirLinksAndTakeTurns(t *testing.T) {
	var table Table[int]
	for i := range 3 {
		table.Add("pool", i)
	}
	before, first := table.Links("pool")
	table.Remove("pool", 0)
	table.Add("pool", 3)
	after, second := table.Links("pool")
	if !slices.Equal(before, []int{0, 1, 2}) || !slices.Equal(after, []int{1, 2, 3}) || second != first+1 {
		t.Errorf("before %v at turn %d, after %v at turn %d", before, first, after, second)
	}
}

func TestALargeRouteBehavesLikeAList(t *testing.T) {
	var table Table[int]
	var want []int
	random := rand.New(rand.NewPCG(1, 2))
	for step := range 20_000 {
		link, filling := random.IntN(4*deferRemovalsFrom), step/2000%2 == 0
		if i := slices.Index(want, link); i < 0 && filling {
			table.Add("topic", link)
			want = append(want, link)
		} else {
			table.Remove("topic", link)
			if i >= 0 {
				want = slices.Delete(want, i, i+1)
			}
		}
		if !slices.Equal(table.All(), want) || step%500 == 0 && !slices.Equal(table.Peek("topic"), want) || len(want) == 0 && len(table.routes) > 0 {
			t.Fatalf("step %d: %v, want %v", step, table.All(), want)
		}
	}
}
