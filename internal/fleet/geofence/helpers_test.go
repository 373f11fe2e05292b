package geofence

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

// Tests draw in metres east and north of this place.
const originLon, originLat = 13.4, 52.5

func degrees(east, north float64) (lon, lat float64) {
	const metresPerDegree = earthRadius * math.Pi / 180
	return originLon + east/metresPerDegree/math.Cos(originLat*math.Pi/180), originLat + north/metresPerDegree
}

func at(east, north float64) string {
	lon, lat := degrees(east, north)
	return fmt.Sprintf("[%v,%v]", lon, lat)
}

func box(west, south, east, north float64) string {
	return "[" + strings.Join([]string{at(west, south), at(east, south), at(east, north), at(west, north), at(west, south)}, ",") + "]"
}

// feature writes a feature. More properties, if any, start with a comma.
func feature(name, more, kind, coordinates string) string {
	return fmt.Sprintf(`{"type":"Feature","properties":{"name":%q%s},"geometry":{"type":%q,"coordinates":%s}}`, name, more, kind, coordinates)
}

// square is a fence of 1 km a side, from a given distance east of the origin.
func square(name, more string, west float64) string {
	return feature(name, more, "Polygon", "["+box(west, -500, west+1000, 500)+"]")
}

func collection(features ...string) string {
	return `{"type":"FeatureCollection","features":[` + strings.Join(features, ",\n") + "]}"
}

func mustRead(t testing.TB, features ...string) *Set {
	t.Helper()
	set, err := Read(strings.NewReader(collection(features...)))
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// A trip is one tracker's fixes, ten seconds apart. Its State is stored and read back after each.
type trip struct {
	*testing.T
	fences *Selection
	state  State
	now    time.Time
}

func newTrip(t *testing.T, features ...string) *trip {
	t.Helper()
	return &trip{T: t, fences: mustRead(t, features...).For("van", nil), now: time.Unix(1_800_000_000, 0)}
}

func (t *trip) fix(east, north float64) Fix {
	t.now = t.now.Add(10 * time.Second)
	lon, lat := degrees(east, north)
	return Fix{Time: t.now, Received: t.now, Lon: lon, Lat: lat, Valid: true}
}

// report wants crossings written as +name for an entry and -name for an exit.
func (t *trip) report(fix Fix, want ...string) {
	t.Helper()
	state, crossings := t.fences.Update(t.state, fix)
	var got []string
	for _, c := range crossings {
		got = append(got, map[bool]string{true: "+", false: "-"}[c.Entered]+c.Fence)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%+v crossed %v, want %v", fix, got, want)
	}
	stored, err := state.AppendBinary(nil)
	if err == nil {
		err = t.state.UnmarshalBinary(stored)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (t *trip) to(east, north float64, want ...string) {
	t.Helper()
	t.report(t.fix(east, north), want...)
}

func (t *trip) wantInside(want ...string) {
	t.Helper()
	if got := t.state.Inside(); !slices.Equal(got, want) {
		t.Fatalf("inside %v, want %v", got, want)
	}
}

// insideAt returns the fences that a tracker's first fix is in.
func insideAt(fences *Selection, lon, lat float64) []string {
	state, _ := fences.Update(State{}, Fix{Time: time.Unix(1, 0), Lon: lon, Lat: lat, Valid: true})
	return state.Inside()
}
