// Package geofence reads fences from GeoJSON, and tells when a tracker enters or leaves one.
//
// [Read] gives a [Set]. [Set.For] selects the fences of one tracker, and [Selection.Update] takes that tracker's
// [State] from one fix to the next. The package reads no clock, and the caller stores the State.
// All geometry is on the sphere, by the S2 library. docs/geofences.md is the manual.
package geofence

import (
	"slices"
	"strings"
	"sync"

	"github.com/golang/geo/s2"

	"github.com/mooring/mooring/internal/broker/selector"
)

const (
	// cellsPerFence is about how many cells stand for a fence in the index.
	cellsPerFence = 8
	// maxSelections limits how many Selections a Set remembers for sharing, since labels can change without end.
	maxSelections = 1 << 15
)

// A fence is one feature of the file.
type fence struct {
	name  string
	where *selector.Selector
	shape shape
	// digest identifies the name and the geometry. It is stored in States, so the way to compute it must last.
	digest uint64
	group  int // its index in Set.groups
}

// A group stands for all the fences that have the same selector, which For then evaluates once.
type group struct {
	where  *selector.Selector
	digest uint64 // the sum of its fences' digests
}

// A Set is the fences of one file. It is safe for concurrent use. A nil Set has no fences.
type Set struct {
	fences   []fence // in the order of their names
	byDigest map[uint64]*fence
	groups   []group
	index    s2.CellIndex // its labels are indexes in fences

	mu         sync.Mutex
	selections map[string]*Selection // by their groups
}

func newSet(fences []fence) *Set {
	slices.SortFunc(fences, func(a, b fence) int { return strings.Compare(a.name, b.name) })
	s := &Set{fences: fences, byDigest: map[uint64]*fence{}, selections: map[string]*Selection{}}
	coverer := s2.RegionCoverer{MaxLevel: s2.MaxLevel, LevelMod: 1, MaxCells: cellsPerFence}
	groupOf := map[string]int{}
	for i := range fences {
		f := &fences[i]
		number, known := groupOf[f.where.String()]
		if !known {
			number = len(s.groups)
			groupOf[f.where.String()] = number
			s.groups = append(s.groups, group{where: f.where})
		}
		f.group = number
		s.groups[number].digest += f.digest
		s.byDigest[f.digest] = f
		s.index.AddCellUnion(coverer.Covering(f.shape.bound()), int32(i))
	}
	s.index.Build()
	return s
}

// Len returns the number of fences.
func (s *Set) Len() int {
	if s == nil {
		return 0
	}
	return len(s.fences)
}

// For returns the fences that apply to a tracker. The labels' keys are in lower case, as the registry has them.
// Trackers with the same fences get the same Selection.
func (s *Set) For(name string, labels map[string]string) *Selection {
	if s.Len() == 0 {
		return nil
	}
	// Each value becomes an interface once here, since that allocates.
	values := make(map[string]any, len(labels)+1)
	for key, value := range labels {
		if value != "" {
			values[key] = value
		}
	}
	values["name"] = name
	lookup := func(identifier string) any { return values[strings.ToLower(identifier)] }

	groups := make([]byte, (len(s.groups)+7)/8)
	var digest uint64
	for i, g := range s.groups {
		if g.where.Match(lookup) {
			groups[i/8] |= 1 << (i % 8)
			digest += g.digest
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	selection := s.selections[string(groups)]
	if selection == nil {
		if len(s.selections) == maxSelections {
			clear(s.selections)
		}
		selection = &Selection{set: s, groups: string(groups), digest: digest}
		s.selections[selection.groups] = selection
	}
	return selection
}

// A Selection is the fences that apply to a tracker. It never changes. A nil Selection has no fences.
type Selection struct {
	set    *Set
	groups string // a bit for each of the Set's groups
	digest uint64 // the sum of its fences' digests
}

func (s *Selection) has(f *fence) bool { return s.groups[f.group/8]&(1<<(f.group%8)) != 0 }

// find returns the fence with that digest, or nil if it has changed, is gone or does not apply.
func (s *Selection) find(digest uint64) *fence {
	f := s.set.byDigest[digest]
	if f == nil || !s.has(f) {
		return nil
	}
	return f
}

// appendContaining appends the fences that contain p, in the order of their names.
func (s *Selection) appendContaining(found []*fence, p s2.Point) []*fence {
	ranges := s2.NewCellIndexRangeIterator(&s.set.index)
	ranges.Seek(s2.CellFromPoint(p).ID())
	cells := s2.NewCellIndexContentsIterator(&s.set.index)
	for cells.StartUnion(ranges); !cells.Done(); cells.Next() {
		f := &s.set.fences[cells.Label()]
		if s.has(f) && f.shape.contains(p) {
			found = append(found, f)
		}
	}
	slices.SortFunc(found, func(a, b *fence) int { return strings.Compare(a.name, b.name) })
	return found
}
