package geofence

import (
	"encoding/hex"
	"math"
	"slices"
	"testing"
	"time"
)

func TestCrossingsComeOnceWithExitsFirst(t *testing.T) {
	van := newTrip(t, square("b", "", 0), square("a", "", 1000))
	van.to(500, 0)
	van.wantInside("b")
	van.to(1500, 0, "-b", "+a")
	van.to(1600, 0)
	van.to(2500, 0, "-a")
	van.wantInside()
}

func TestJitterWithinTheMarginCrossesNothing(t *testing.T) {
	for more, margin := range map[string]float64{"": defaultMargin, `,"margin":100`: 100, `,"margin":2`: 2} {
		for _, fence := range []string{square("a", more, 0), feature("a", more+`,"radius":500`, "Point", at(500, 0))} {
			van := newTrip(t, fence)
			for range 2 {
				van.to(-margin+1, 0)
				van.to(margin-1, 0)
			}
			van.to(margin+1, 0, "+a")
			for range 2 {
				van.to(-margin+1, 0)
				van.to(margin-1, 0)
			}
			van.to(-margin-1, 0, "-a")
		}
	}
}

func TestFenceNarrowerThanItsMarginCanBeEntered(t *testing.T) {
	for _, fence := range []string{
		feature("a", `,"radius":5`, "Point", at(0, 0)),
		feature("a", "", "Polygon", "["+box(-4, -4, 4, 4)+"]"),
		feature("a", "", "Polygon", "["+box(-4, -900, 4, 900)+"]"),
		feature("a", "", "MultiPolygon", "[["+box(-4, -4, 4, 4)+"],["+box(1000, 0, 9000, 9000)+"]]"),
	} {
		van := newTrip(t, fence)
		van.to(100, 0)
		van.to(1, 0, "+a")
		van.to(15, 0)
		van.to(30, 0, "-a")
	}
}

func TestHoleIsOutside(t *testing.T) {
	van := newTrip(t, feature("a", "", "Polygon", "["+box(-900, -900, 900, 900)+","+box(-100, -100, 100, 100)+"]"))
	van.to(500, 0)
	van.to(90, 0)
	van.to(0, 0, "-a")
	van.to(110, 0)
	van.to(500, 0, "+a")
}

func TestUnusableFixChangesNothing(t *testing.T) {
	for what, spoil := range map[string]func(*Fix){
		"invalid":      func(f *Fix) { f.Valid = false },
		"0/0":          func(f *Fix) { f.Lat, f.Lon, f.Time = 0, 0, f.Time.Add(48*time.Hour) },
		"not a number": func(f *Fix) { f.Lat = math.NaN() },
		"out of range": func(f *Fix) { f.Lon += 360 },
		"no time":      func(f *Fix) { f.Time = time.Time{} },
		"repeated":     func(f *Fix) { f.Time = f.Time.Add(-10 * time.Second) },
		"late":         func(f *Fix) { f.Time = f.Time.Add(-72 * time.Hour) },
		"wild":         func(f *Fix) { f.Lat++ },
	} {
		t.Run(what, func(t *testing.T) {
			van := newTrip(t, square("a", "", 0))
			van.to(500, 0)
			for range 2 {
				fix := van.fix(-500, 0)
				spoil(&fix)
				van.report(fix)
				van.to(500, 0)
			}
			van.to(-500, 0, "-a")
		})
	}
}

func TestJumpCountsOnceTheNextFixConfirmsIt(t *testing.T) {
	van := newTrip(t, square("a", "", 0))
	van.to(500, 0)
	jump := van.fix(90_000, 0)
	van.report(jump)
	van.report(jump) // A repeat confirms nothing.
	van.to(90_100, 0, "-a")
}

func TestFixFromTheFutureBlocksNothing(t *testing.T) {
	for _, ahead := range []time.Duration{time.Hour, 20 * 365 * 24 * time.Hour} {
		van := newTrip(t, square("a", "", 0))
		late := van.fix(-500, 0)
		van.to(500, 0)
		future := van.fix(500, 0)
		future.Time = future.Time.Add(ahead)
		van.report(future)
		van.report(late)
		van.to(-500, 0, "-a")
	}
}

func TestTrackerInTheWrongTimeZoneKeepsItsOrder(t *testing.T) {
	van := newTrip(t, square("a", "", 0))
	ahead := func(east float64) Fix {
		fix := van.fix(east, 0)
		fix.Time = fix.Time.Add(8 * time.Hour)
		return fix
	}
	first := ahead(-500)
	van.report(first)
	van.report(ahead(500), "+a")
	van.report(first)
	van.report(ahead(-500), "-a")
}

func TestChangedFencesRaiseNothingByThemselves(t *testing.T) {
	van := newTrip(t, square("moved", "", 0), square("removed", "", 0), square("grown", "", 2000))
	van.to(500, 0)
	van.fences = mustRead(t, square("moved", "", 2000), square("added", "", 0), square("grown", "", 0)).For("van", nil)
	van.to(500, 0)
	van.wantInside("added", "grown")
	van.to(2500, 0, "-added", "-grown", "+moved")
}

func TestChangeOfOneFenceKeepsTheCrossingOfAnother(t *testing.T) {
	van := newTrip(t, square("a", "", 0))
	van.to(-500, 0)
	van.to(5, 0) // within the margin, so it still counts as outside
	van.fences = mustRead(t, square("a", "", 0), square("b", "", 5000)).For("van", nil)
	van.to(500, 0, "+a")
	van.to(-5, 0)
	van.fences = mustRead(t, square("a", `,"margin":30`, 0)).For("van", nil)
	van.to(-500, 0, "-a")
}

func TestLabelsSelectFences(t *testing.T) {
	set := mustRead(t, square("all", "", 0), square("north", `,"where":"Site = 'north' AND floor > 2"`, 0),
		square("own", `,"where":"name LIKE 'gt06/%'"`, 0))
	north := map[string]string{"site": "north", "floor": "10"}
	if set.For("a", north) != set.For("b", north) {
		t.Error("trackers with the same fences do not share their Selection")
	}
	van := newTrip(t)
	van.fences = set.For("gt06/1", nil)
	van.to(500, 0)
	van.wantInside("all", "own")
	van.fences = set.For("gt06/1", north)
	van.to(500, 0)
	van.wantInside("all", "north", "own")
	van.fences = set.For("gt06/1", map[string]string{"site": "south"})
	van.to(-500, 0, "-all", "-own")
}

func TestNoFencesLeaveNoState(t *testing.T) {
	van := newTrip(t, square("a", "", 0))
	van.to(500, 0)
	van.fences = (*Set)(nil).For("van", nil)
	van.to(-500, 0)
	van.wantInside()
}

func TestStoredStateStaysReadable(t *testing.T) {
	const stored = "01000001a3185c9e20404a400000000000402acccccccccccd000000000000000000000000000000000000000000000000000001a3185c9e206fac6928043e0883452d52144670a3170101612a7f1713bdcd656c0001621341bf05"
	data, err := hex.DecodeString(stored)
	if err != nil {
		t.Fatal(err)
	}
	van := newTrip(t, feature("a", `,"radius":500`, "Point", "[13.4,52.5]"),
		feature("b", "", "Polygon", "[[[13.3,52.4],[13.4001,52.4],[13.4001,52.6],[13.3,52.6],[13.3,52.4]]]"))
	err = van.state.UnmarshalBinary(data)
	if err != nil {
		t.Fatal(err)
	}
	van.now = van.now.Add(time.Hour)
	van.to(-100, 0, "+b") // The stored tracker is within b's margin, and counts as outside.
	van.wantInside("a", "b")

	for i := range data {
		flipped := slices.Clone(data)
		flipped[i] ^= 1
		if new(State).UnmarshalBinary(flipped) == nil || i > 0 && new(State).UnmarshalBinary(data[:i]) == nil {
			t.Errorf("damage at byte %d went unnoticed", i)
		}
	}
}
