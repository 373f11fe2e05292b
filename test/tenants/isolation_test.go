package tenants

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

// A row is one way to ask for something. Each token of one customer tries it on the other customer.
type row struct {
	// name starts with the front end and the call, command or route. Words in braces are filled in, as in want; see probe.fill.
	name string
	kind kind
	// by and want are the control: for each of these actors, on what is its own, the output must match this regular expression.
	by   []actor
	want string
	do   func(*probe) error
}

// A kind says what a row must show. Every kind must also show no marker of the other customer, and change nothing of the other's.
type kind int

const (
	// named asks about one terminal's things. Its answer must not be a success, and must be the same whether or not those exist.
	named kind = iota
	// destructive is named, with a new terminal for each control.
	destructive
	// reply is named, but may succeed, since anyone may send to a temporary destination.
	reply
	// unnamed names nothing of the other customer's.
	unnamed
	// listing is unnamed, and shows an admin the other customer too.
	listing
	// paged is a listing of more than fits on a page.
	paged
	// live is a listing of what happens from now on. It runs until the probe's context ends.
	live
	// totals must stay the same when the other customer's fleet grows, and an admin's must not.
	totals
)

// An actor is one of a customer's tokens, or the admin's.
type actor string

const (
	viewer    actor = "viewer"
	operator  actor = "operator"
	enrolled  actor = "terminal"
	enrolment actor = "enrolment token"
	admin     actor = "admin"
)

var (
	everyone = []actor{viewer, operator, enrolled, enrolment}
	readers  = []actor{viewer, operator, enrolled}
	staff    = []actor{viewer, operator}
	senders  = []actor{operator, enrolled}
)

func only(a actor) []actor { return []actor{a} }

// heard is the want of a row that sends without an answer. It is met once the site's terminal has got the message.
const heard = "heard: from-{customer}"

// table returns all rows. The paged ones come last, since what they plant would slow the others down.
func table() []row {
	rows := slices.Concat(agentRows(), wireRows(), stompRows(), mqttRows(), openWireRows(), apiRows(), commandRows(), trackerRows())
	isPaged := func(r row) bool { return r.kind == paged }
	return append(slices.DeleteFunc(slices.Clone(rows), isPaged), slices.DeleteFunc(rows, func(r row) bool { return !isPaged(r) })...)
}

func TestNeitherCustomerLearnsOrChangesAnythingOfTheOther(t *testing.T) {
	for _, where := range []string{"alone", "clustered"} {
		for asker, name := range []string{"acme", "zenith"} {
			// The commands take most of the time, so each customer runs them on one of the deployments.
			isMain := (where == "alone") == (asker == 0)
			if testing.Short() && !isMain {
				continue
			}
			t.Run(where+"/"+name, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t, where == "clustered", asker)
				for _, r := range table() {
					if isMain && !testing.Short() || !strings.HasPrefix(r.name, "mooring ") {
						t.Run(r.name, func(t *testing.T) { w.during(t).try(r) })
					}
				}
			})
		}
	}
}

// A trial is the run of one row. What it starts ends with it.
type trial struct {
	*testbed.Deployment
	*world
}

func (w *world) during(t *testing.T) trial {
	d := *w.home
	d.TB = t
	d.Ctx = rig.Context(t)
	return trial{Deployment: &d, world: w}
}

func (t trial) try(r row) {
	switch r.kind {
	case named, destructive, reply:
		t.tryNamed(r)
	case unnamed, listing:
		t.tryUnnamed(r)
	case paged:
		t.changeOther(t.plantCrowds)
		t.tryUnnamed(r)
	case live:
		t.changeOther(func() { t.tryLive(r) })
	case totals:
		t.changeOther(func() { t.tryTotals(r) })
	}
	t.expectUnchanged()
}

func (t trial) tryNamed(r row) {
	for _, a := range everyone {
		existing := t.run(r, a, t.other.door)
		absent := t.run(r, a, t.other.absent)
		if r.kind != reply && existing.matches(r.want) {
			t.Errorf("the %s succeeds:\n%.1000s", a, existing.output())
		}
		if existing.neutralOutput() != absent.neutralOutput() {
			t.Errorf("the %s can tell that the name exists:\n%.1000s\nIf it does not:\n%.1000s", a, existing.output(), absent.output())
		}
		t.expectNoMarker(a, existing.neutralOutput()+absent.neutralOutput())
	}
	for _, a := range r.by {
		site := t.ownSite(a)
		if r.kind == destructive {
			site = t.plantSpare()
		}
		control := t.run(r, a, site)
		if r.want == heard {
			t.await(control, r.want, func() {})
		}
		t.expectControl(r, a, control)
	}
}

func (t trial) tryUnnamed(r row) {
	for _, a := range everyone {
		p := t.run(r, a, t.ownSite(a))
		t.expectNoMarker(a, p.output())
		t.expectControl(r, a, p)
	}
	if r.kind == unnamed && !slices.Contains(r.by, admin) {
		return
	}
	p := t.run(r, admin, t.own.door)
	t.expectControl(r, admin, p)
	if r.kind != unnamed && !p.matches(t.other.markers) {
		t.Errorf("even the admin sees nothing of %s:\n%.1000s", t.other.name, p.output())
	}
}

func (t trial) tryLive(r row) {
	ctx, stop := context.WithCancel(t.Ctx)
	defer stop()
	probes := make(map[actor]*probe)
	for _, a := range append(only(admin), everyone...) {
		probes[a] = t.start(ctx, r, a, t.ownSite(a))
	}
	awaitOwn := func() {
		for _, a := range r.by {
			probes[a].forget()
			t.await(probes[a], r.want, func() { t.stir(t.own) })
		}
	}
	awaitOwn() // They are listening now.
	probes[admin].forget()
	t.await(probes[admin], t.other.markers, func() { t.stir(t.other) })
	awaitOwn() // They have got what came after.
	stop()
	for _, a := range everyone {
		rig.Next(t, probes[a].done)
		t.expectNoMarker(a, probes[a].output())
	}
	rig.Next(t, probes[admin].done)
}

func (t trial) tryTotals(r row) {
	for _, a := range everyone {
		// The asker's own fleet may still be settling after an earlier row. Totals that count the other's would differ every time.
		var before, after *probe
		for tries := 0; tries == 0 || before.neutralOutput() != after.neutralOutput(); tries++ {
			if tries == 5 {
				t.Fatalf("the totals of the %s have moved from\n%.1000s\nto\n%.1000s", a, before.output(), after.output())
			}
			before = t.run(r, a, t.ownSite(a))
			t.grow(t.other)
			after = t.run(r, a, t.ownSite(a))
		}
		t.expectNoMarker(a, after.output())
		t.expectControl(r, a, after)
	}
	before := t.run(r, admin, t.own.door)
	t.grow(t.other)
	if before.neutralOutput() == t.run(r, admin, t.own.door).neutralOutput() {
		t.Errorf("even the admin's totals have not moved:\n%.1000s", before.output())
	}
}

// await calls cause again and again until a probe's output matches. It gives up early on a live probe that has ended.
func (t trial) await(p *probe, want string, cause func()) {
	t.Helper()
	for wait := time.Millisecond; !p.matches(want); wait = min(2*wait, time.Second) {
		if t.Ctx.Err() != nil || want != heard && p.hasEnded() {
			t.Fatalf("the %s is not shown %q:\n%.1000s", p.actor, p.fill(want), p.output())
		}
		cause()
		<-time.After(wait)
	}
}

func (t trial) expectControl(r row, a actor, p *probe) {
	t.Helper()
	if slices.Contains(r.by, a) && !p.matches(r.want) {
		t.Errorf("the control fails: the %s is not shown %q:\n%.1000s", a, p.fill(r.want), p.output())
	}
}

func (t trial) expectNoMarker(a actor, output string) {
	t.Helper()
	if found := regexp.MustCompile(".{0,150}(" + t.other.markers + ").{0,150}").FindString(output); found != "" {
		t.Errorf("the %s is shown something of %s: %s", a, t.other.name, found)
	}
}

// expectUnchanged checks that all of the other customer's is as it was after the previous row.
func (t trial) expectUnchanged() {
	t.Helper()
	before := t.state
	t.state = t.stateOf(t.other)
	var changes strings.Builder
	for line := range before {
		if !t.state[line] {
			fmt.Fprintf(&changes, "- %.300s\n", line)
		}
	}
	for line := range t.state {
		if !before[line] {
			fmt.Fprintf(&changes, "+ %.300s\n", line)
		}
	}
	if changes.Len() > 0 {
		t.Errorf("something of %s has changed:\n%.2000s", t.other.name, changes.String())
	}
}

// changeOther runs steps in which the test itself changes the other customer's things.
func (t trial) changeOther(steps func()) {
	defer func() { t.state = t.stateOf(t.other) }()
	steps()
}
