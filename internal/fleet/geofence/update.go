package geofence

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/golang/geo/s2"
)

const (
	// ClockTolerance is how long after its arrival a fix may be dated before its date is distrusted.
	ClockTolerance = 10 * time.Minute
	// maxZoneError is the most that a wrong time zone adds to a tracker's dates.
	maxZoneError = 26 * time.Hour
	// A tracker can plausibly be maxJump metres from its last fix, and maxSpeed metres further for each second since.
	maxJump  = 5000
	maxSpeed = 300
)

// A Fix is a position that a tracker reported.
type Fix struct {
	Time     time.Time
	Lat, Lon float64
	Valid    bool
	// Received is when the fix arrived. It shows whether Time is in the future. If it is zero, Time is trusted.
	Received time.Time
}

// usable reports whether the fix has a time and a place. Trackers without a fix often send 0/0 and call it valid.
func (f Fix) usable() bool {
	return f.Valid && f.Time.UnixMilli() > 0 && math.Abs(f.Lat) <= 90 && math.Abs(f.Lon) <= 180 && (f.Lat != 0 || f.Lon != 0)
}

func (f Fix) inFuture() bool { return !f.Received.IsZero() && f.Time.Sub(f.Received) > ClockTolerance }

// A Crossing says that a tracker entered or left a fence.
type Crossing struct {
	Fence   string
	Entered bool
}

// Update returns the state after a fix, and the fences that the tracker has crossed, exits first.
// It changes nothing, so the caller may drop the result and try again. It is safe for concurrent use.
func (s *Selection) Update(state State, fix Fix) (State, []Crossing) {
	if s == nil {
		return State{}, nil
	}
	if state.last.known() && state.selection != s.digest {
		state = s.adopt(state)
	}
	if !fix.usable() || state.isLate(fix) {
		return state, nil
	}
	next := sample{Time: fix.Time.UnixMilli(), Lat: fix.Lat, Lon: fix.Lon}
	point := next.point()
	first := !state.last.known()
	if !first && !state.last.reaches(next, point) {
		confirmed := state.suspect.known() && next.Time > state.suspect.Time && state.suspect.reaches(next, point)
		if !confirmed {
			state.suspect = next
			return state, nil
		}
	}
	state.last = next
	state.suspect = sample{}
	if !fix.inFuture() {
		state.trusted = next.Time
	}
	if first {
		return s.adopt(state), nil
	}
	var crossings []Crossing
	state.sides, crossings = s.move(state.sides, point)
	return state, crossings
}

// isLate reports whether a fix is no newer than one that was used already.
//
// A date in the future must not block the right dates that follow it, so it counts only against other such dates.
// Those still need an order, because a tracker in the wrong time zone sends nothing else.
func (s State) isLate(fix Fix) bool {
	if fix.Time.UnixMilli() <= s.trusted {
		return true
	}
	behind := s.last.Time - fix.Time.UnixMilli()
	return fix.inFuture() && behind >= 0 && behind < maxZoneError.Milliseconds()
}

// adopt fits a state to this Selection, without a crossing. An unchanged fence keeps its side. For a fence that is new
// to the tracker, the side is that of the last fix, so the step from there to the next fix can already cross it.
func (s *Selection) adopt(state State) State {
	sides := slices.DeleteFunc(slices.Clone(state.sides), func(old side) bool { return s.find(old.digest) == nil })
	for _, f := range s.appendContaining(nil, state.last.point()) {
		if _, known := findSide(state.sides, f); !known {
			sides = append(sides, side{fence: f.name, digest: f.digest, inside: true})
		}
	}
	slices.SortFunc(sides, bySideName)
	state.sides = sides
	state.selection = s.digest
	return state
}

// move returns the sides after a step to p, and the crossings on the way. It does not write to before.
func (s *Selection) move(before []side, p s2.Point) (after []side, crossings []Crossing) {
	var buffer [32]*fence
	containing := s.appendContaining(buffer[:0], p)
	if slices.EqualFunc(before, containing, func(old side, f *fence) bool { return old.inside && old.digest == f.digest }) {
		return before, nil
	}
	for _, old := range before {
		f := s.find(old.digest)
		switch {
		case f == nil || !old.inside || f.shape.contains(p):
		case f.shape.wellOutside(p):
			crossings = append(crossings, Crossing{Fence: f.name})
		default:
			after = append(after, old)
		}
	}
	for _, f := range containing {
		old, _ := findSide(before, f)
		entered := !old.inside && f.shape.wellInside(p)
		if entered {
			crossings = append(crossings, Crossing{Fence: f.name, Entered: true})
		}
		after = append(after, side{fence: f.name, digest: f.digest, inside: old.inside || entered})
	}
	slices.SortFunc(after, bySideName)
	return after, crossings
}

func bySideName(a, b side) int { return strings.Compare(a.fence, b.fence) }

// findSide returns the side for a fence, unless there is none or the fence has changed since.
func findSide(sides []side, f *fence) (side, bool) {
	i, found := slices.BinarySearchFunc(sides, side{fence: f.name}, bySideName)
	if !found || sides[i].digest != f.digest {
		return side{}, false
	}
	return sides[i], true
}

func (s sample) point() s2.Point { return s2.PointFromLatLng(s2.LatLngFromDegrees(s.Lat, s.Lon)) }

// reaches reports whether a tracker can have travelled from s to next, which is at p.
func (s sample) reaches(next sample, p s2.Point) bool {
	seconds := math.Abs(float64(next.Time-s.Time)) / 1000
	return s.point().Distance(p) <= metres(maxJump+maxSpeed*seconds)
}
