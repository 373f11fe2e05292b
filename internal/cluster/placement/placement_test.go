package placement

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/partitionpb"
)

type (
	status  = partitionpb.Standing
	holding = partitionpb.Holding
)

func TestSharesAreFairAndMoveLittle(t *testing.T) {
	const partitions = 64
	var nodes, before []string
	for count := 1; count <= 12; count++ {
		nodes = append(nodes, fmt.Sprint("node-", count, "-"))
		assigned, load, moves := assign(nodes, partitions), make(map[string]int), 0
		for i, id := range assigned {
			load[id]++
			if before != nil && before[i] != id {
				moves++
			}
		}
		loads := slices.Sorted(maps.Values(load))
		if len(loads) != count || load[""] > 0 || loads[count-1]-loads[0] > 1 || moves > partitions/count+partitions/5 {
			t.Errorf("%d gateways have %v, and the last one's coming moved %d", count, loads, moves)
		}
		before = assigned
	}
}

// Gateways of different releases must agree during an upgrade. This is what the first release computes.
func TestTheAssignmentNeverChanges(t *testing.T) {
	if got := fmt.Sprint(assign([]string{"a", "b", "c"}, 16)); got != "[b a c a b c a c a b a c a b c b]" {
		t.Errorf("the assignment is %s", got)
	}
}

// A cluster with one partition has these two gateways. While both are willing, the partition is assigned to the first.
var (
	favoured = assign([]string{"a", "b"}, 1)[0]
	other    = map[string]string{"a": "b", "b": "a"}[favoured]
)

func remote(id string, s *status, holdings ...*holding) []Gateway {
	s.Holdings = holdings
	return []Gateway{{ID: id, Status: s}}
}

func TestActions(t *testing.T) {
	willing := func() *status { return &status{Willing: true} }
	full := func() *status { return &status{Willing: true, Cramped: true} }
	serving, waiting, loading := &holding{Epoch: 5}, &holding{Waiting: true}, new(holding)
	for _, c := range []struct {
		what string
		self string
		held *holding
		in   Input
		want Action
	}{
		{"alone", other, nil, Input{}, Load},
		{"assigned to another", other, nil, Input{Remotes: remote(favoured, willing())}, None},
		{"the other is unwilling", other, nil, Input{Remotes: remote(favoured, new(status))}, Load},
		{"the other is late", other, nil, Input{Remotes: []Gateway{{ID: favoured, Late: true, Status: willing()}}}, Load},
		{"the other's disk is full", other, nil, Input{Remotes: remote(favoured, full())}, Load},
		{"its own disk is full", favoured, nil, Input{DiskLow: true, Remotes: remote(other, willing())}, None},
		{"all disks are full, with no owner", favoured, nil, Input{DiskLow: true, Remotes: remote(other, full())}, Load},
		{"all disks are full, with an owner", favoured, nil, Input{DiskLow: true, Remotes: remote(other, full(), serving)}, None},
		{"waiting for the owner", favoured, waiting, Input{Remotes: remote(other, willing(), serving)}, Retry},
		{"loading what is no longer its own", other, loading, Input{Remotes: remote(favoured, willing())}, Release},
		{"the next owner is loading", other, serving, Input{Remotes: remote(favoured, willing(), loading)}, None},
		{"the next owner is waiting", other, serving, Input{Remotes: remote(favoured, willing(), waiting)}, Release},
		{"another has a newer claim", favoured, serving, Input{Remotes: remote(other, willing(), &holding{Epoch: 6})}, Abort},
		{"another has an older claim", favoured, serving, Input{Remotes: remote(other, willing(), &holding{Epoch: 4})}, Retry},
		{"its disk has stalled", favoured, serving, Input{DiskStalled: true}, Abort},
		{"the last gateway leaves", favoured, serving, Input{Leaving: true}, Release},
	} {
		c.in.Connected, c.in.Ready, c.in.Held = true, true, []*holding{c.held}
		plan := New(c.self, 1).Step(0, c.in)
		if plan.Actions[0] != c.want {
			t.Errorf("%s: the action is %d, want %d", c.what, plan.Actions[0], c.want)
		}
		if want := (c.held != nil || c.want == Load) && !c.in.DiskStalled; (len(plan.Status.Holdings) == 1) != want {
			t.Errorf("%s: it announces %v", c.what, plan.Status)
		}
	}
}

func TestALeavingGatewayDoesNotWaitForEver(t *testing.T) {
	m := New("a", 1)
	in := Input{Connected: true, Ready: true, Leaving: true, Held: []*holding{{Epoch: 1}}, Remotes: remote("b", &status{Willing: true})}
	const began = 100
	for waited := range 30 {
		want := None
		if waited > handoverBeats+releaseBeats {
			want = Abort
		} else if waited > handoverBeats {
			want = Release
		}
		if got := m.Step(began+waited, in).Actions[0]; got != want {
			t.Fatalf("after %d beats the action is %d, want %d", waited, got, want)
		}
	}
}

func TestALeaseExpiresOnlyWhileThisGatewayCanHearItsRenewals(t *testing.T) {
	for _, c := range []struct {
		what                            string
		renewedUntil, disconnectedUntil int
		want                            int
	}{
		{"after the start", -1, -1, leaseBeats + 1},
		{"after the last renewal", 30, -1, 30 + leaseBeats + 1},
		{"after NATS is back", 5, 50, 50 + listenBeats + 1},
	} {
		m := New("a", 1)
		for now := range 99 {
			if now <= c.renewedUntil {
				m.Heard(now, "b", &status{Holdings: []*holding{{Epoch: 1}, {Partition: 9}}})
			}
			m.Step(now, Input{Connected: now > c.disconnectedUntil, Ready: true, Held: make([]*holding, 1)})
			if m.MayClaim(now, 0, "b") != (now >= c.want) || !m.MayClaim(now, 0, "") || !m.MayClaim(now, 0, "a") {
				t.Fatalf("%s: MayClaim is wrong at beat %d; the lease should end at %d", c.what, now, c.want)
			}
		}
	}
}

func TestCallsNeverReturnToAnOlderClaim(t *testing.T) {
	m := New("a", 1)
	woken := remote("woken", new(status), &holding{Epoch: 1})
	both := append(remote("next", new(status), &holding{Epoch: 2}), woken...)
	for _, step := range []struct {
		now      int
		remotes  []Gateway
		owner    string
		orphaned bool
	}{
		{0, woken, "woken", false},
		{1, both, "next", false},
		{2, woken, "", false},
		{2 + orphanBeats, woken, "", false},
		{3 + orphanBeats, woken, "", true},
		{4 + orphanBeats, both, "next", false},
	} {
		got := m.Step(step.now, Input{Held: make([]*holding, 1), Remotes: step.remotes}).Owners[0]
		if got.ID != step.owner || got.Orphaned != step.orphaned {
			t.Errorf("at beat %d the owner is %+v", step.now, got)
		}
	}
}

func TestAFullDiskStaysOutUntilItsShareFits(t *testing.T) {
	m := New(favoured, 1)
	expect := func(now int, diskLow, measure bool, action Action) {
		t.Helper()
		plan := m.Step(now, Input{
			Connected: true, Ready: true, DiskLow: diskLow,
			Held: make([]*holding, 1), Remotes: remote(other, &status{Willing: true}, &holding{Epoch: 1}),
		})
		if plan.Measure != measure || plan.Actions[0] != action || measure && !slices.Equal(plan.Share, []int{0}) {
			t.Fatalf("at beat %d the plan is %+v", now, plan)
		}
	}
	expect(0, true, false, None)
	expect(1, false, true, None)
	expect(2, false, false, None) // The measurement is still in progress.
	m.Measured(2, false)
	expect(1+remeasureBeats, false, false, None)
	expect(2+remeasureBeats, false, true, None)
	m.Measured(9, true)
	expect(9, false, false, Load)
}

func TestBodiesAreNotSharedWhileAGatewayOfAnEarlierReleaseMayTakeOver(t *testing.T) {
	m := New("self", 1)
	current, earlier := Gateway{ID: "a", Status: &status{Format: queue.Format}}, Gateway{ID: "b", Status: new(status)}
	for _, step := range []struct {
		what    string
		beats   int
		remotes []Gateway
		want    bool
	}{
		{"at the start", 0, nil, false},
		{"before another has said what it reads", discoveryBeats, []Gateway{{ID: "a"}}, false},
		{"among its like", discoveryBeats, []Gateway{current}, true},
		{"beside an earlier release", 10, []Gateway{current, earlier}, false},
		{"while that may come back", 9 + upgradeBeats, []Gateway{current}, false},
		{"after that", 10 + upgradeBeats, []Gateway{current}, true},
	} {
		if got := m.Step(step.beats, Input{Remotes: step.remotes}).MayShareBodies; got != step.want {
			t.Errorf("%s: %v", step.what, got)
		}
	}
}
