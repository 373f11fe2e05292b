package console

import (
	"fmt"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

func TestThePoolClosesOnlyAgentsThatNoCallHolds(t *testing.T) {
	pool := &New(Options{}).agents
	acquire := func(claims *wire.Claims) (*lazyAgent, func()) {
		a, release, err := pool.acquire(claims)
		rig.Check(t, err)
		return a, release
	}
	viewer := func(scope ...string) *wire.Claims {
		return &wire.Claims{Name: "ops", Role: wire.Role_ROLE_VIEWER, Scope: scope}
	}
	held, _ := acquire(viewer("a/*", "b/*"))
	if same, _ := acquire(viewer("a/*", "b/*")); same != held {
		t.Error("one caller has two Agents")
	}
	for _, claims := range []*wire.Claims{viewer(), viewer("a/*"), viewer("a/* b/*"), {Name: "ops", Admin: true}} {
		other, release := acquire(claims)
		release()
		if other == held {
			t.Errorf("%v shares the Agent of other rights", claims)
		}
	}

	first, release := acquire(viewer("first/*"))
	release()
	for i := range 2 * maxAgents {
		_, release := acquire(viewer(fmt.Sprint(i)))
		release()
	}
	if len(pool.entries) != maxAgents || !first.closed || held.closed {
		t.Errorf("%d Agents; the unused one is closed: %v; the held one: %v", len(pool.entries), first.closed, held.closed)
	}
	pool.closeIdle(time.Now().Add(idleTimeout + time.Second))
	if len(pool.entries) != 1 || held.closed {
		t.Errorf("%d Agents remain; the held one is closed: %v", len(pool.entries), held.closed)
	}
}

func TestSlotsAreLimitedInAllAndForEachCaller(t *testing.T) {
	s := newSlots("calls", 3)
	release := rig.Must(s.take("a", 2))
	for i, step := range []struct {
		caller   string
		admitted bool
	}{{"a", true}, {"a", false}, {"b", true}, {"c", false}} {
		if _, err := s.take(step.caller, 2); (err == nil) != step.admitted {
			t.Errorf("step %d: %v", i, err)
		}
	}
	release()
	rig.Must(s.take("a", 2))
}
