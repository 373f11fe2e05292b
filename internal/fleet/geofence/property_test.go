package geofence

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/golang/geo/s2"
)

// star returns a random ring around a centre, in either winding order.
func star(random *rand.Rand, east, north, radius float64, corners int) string {
	var ring []string
	for i := range corners {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / float64(corners))
		reach := radius * (0.6 + 0.4*random.Float64())
		ring = append(ring, at(east+reach*cos, north+reach*sin))
	}
	ring = append(ring, ring[0])
	if random.IntN(2) == 0 {
		slices.Reverse(ring)
	}
	return "[" + strings.Join(ring, ",") + "]"
}

// randomFences returns circles and polygons with holes, in a square with the given side.
func randomFences(random *rand.Rand, count int, side float64) []string {
	var features []string
	for i := range count {
		name := fmt.Sprintf("%04d", i)
		east, north, radius := side*random.Float64(), side*random.Float64(), 30+600*random.Float64()
		if i%3 == 0 {
			features = append(features, feature(name, fmt.Sprintf(`,"radius":%v`, radius), "Point", at(east, north)))
			continue
		}
		rings := star(random, east, north, radius, 6+random.IntN(90)) + "," + star(random, east, north, radius/3, 5)
		features = append(features, feature(name, "", "Polygon", "["+rings+"]"))
	}
	return features
}

// metresToEdge measures without any index.
func metresToEdge(f *fence, p s2.Point) float64 {
	if c, ok := f.shape.(*circle); ok {
		return (c.edge.Center().Distance(p) - c.edge.Radius()).Abs().Radians() * earthRadius
	}
	g := f.shape.(multiPolygon)[0]
	least := math.Inf(1)
	for _, ring := range []s2.Shape{g.shell.index.Shape(0), g.holes.index.Shape(0)} {
		for i := range ring.NumEdges() {
			least = min(least, s2.DistanceFromSegment(p, ring.Edge(i).V0, ring.Edge(i).V1).Radians()*earthRadius)
		}
	}
	return least
}

// On a random walk, while another fence comes and goes, the crossings add up to the state. The state differs from
// the geometry only within the margin, and no exit happens within it.
func TestRandomWalksAgreeWithTheGeometry(t *testing.T) {
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 0))
		features := randomFences(random, 20, 2000)
		set := mustRead(t, features...)
		selections := []*Selection{set.For("van", nil), mustRead(t, append(features, square("far", "", 9000))...).For("van", nil)}
		van := newTrip(t)
		east, north := 1000.0, 1000.0
		state, _ := selections[0].Update(State{}, van.fix(east, north))
		inside := map[string]bool{}
		for _, name := range state.Inside() {
			inside[name] = true
		}
		total := 0
		for step := range 1000 {
			east, north = math.Mod(east+2000+60*random.NormFloat64(), 2000), math.Mod(north+2000+60*random.NormFloat64(), 2000)
			fix := van.fix(east, north)
			before := slices.Clone(state.sides)
			next, crossings := selections[random.IntN(2)].Update(state, fix)
			if !slices.Equal(before, state.sides) {
				t.Fatalf("seed %d, step %d: Update wrote to its argument", seed, step)
			}
			state = next
			total += len(crossings)
			for i := range set.fences {
				f := &set.fences[i]
				contains, past := f.shape.contains(state.last.point()), metresToEdge(f, state.last.point()) > defaultMargin
				crossed := slices.Contains(crossings, Crossing{Fence: f.name, Entered: !inside[f.name]})
				if crossed {
					inside[f.name] = !inside[f.name]
				}
				is := inside[f.name]
				if is != slices.Contains(state.Inside(), f.name) || is != contains && (past || crossed) || crossed && !is && !past {
					t.Fatalf("seed %d, step %d, fence %s: inside %v, contains %v, past the margin %v, crossings %v", seed, step, f.name, is, contains, past, crossings)
				}
			}
		}
		if total < 50 {
			t.Errorf("seed %d: only %d crossings, so the walk shows little", seed, total)
		}
	}
}

// S2 allocates once for a ring that has edges near the place, so these places are away from the polygons.
func TestUsualFixAllocatesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	van := newTrip(t, append(randomFences(random, 1000, 20_000), feature("round", `,"radius":5000`, "Point", at(-9000, 0)))...)
	for _, east := range []float64{-9000, -20_000} {
		state, _ := van.fences.Update(State{}, van.fix(east, 0))
		allocations := testing.AllocsPerRun(10, func() { state, _ = van.fences.Update(state, van.fix(east, 0)) })
		if allocations > 0 {
			t.Errorf("%v allocations inside %v", allocations, state.Inside())
		}
	}
}
