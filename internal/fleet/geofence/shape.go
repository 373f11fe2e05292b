package geofence

import (
	"slices"
	"sync"

	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"
)

// A shape is a fence's area, with a margin on both sides of its edge. A fix within the margin changes nothing.
type shape interface {
	contains(p s2.Point) bool
	// wellInside reports whether the shape contains p, and p is past the margin.
	wellInside(p s2.Point) bool
	// wellOutside reports whether p, which the shape does not contain, is past the margin.
	wellOutside(p s2.Point) bool
	// bound returns a region that contains the shape.
	bound() s2.Region
}

// earthRadius is the mean radius, in metres.
const earthRadius = 6_371_010

// metres returns the angle that a distance on the ground spans.
func metres(distance float64) s1.Angle { return s1.Angle(distance / earthRadius) }

// innerMargin narrows the margin inside a small or thin shape, which it would otherwise fill, so that nothing could enter.
// The result is at most a quarter of a circle's radius, or of a strip's width.
func innerMargin(margin s1.Angle, area float64, perimeter s1.Angle) s1.Angle {
	return min(margin, s1.Angle(area/perimeter.Radians()/2))
}

// A circle is a Point with a radius.
type circle struct{ inner, edge, outer s2.Cap }

func newCircle(centre s2.Point, radius, margin s1.Angle) *circle {
	return &circle{
		inner: s2.CapFromCenterAngle(centre, radius-min(margin, radius/4)),
		edge:  s2.CapFromCenterAngle(centre, radius),
		outer: s2.CapFromCenterAngle(centre, radius+margin),
	}
}

func (c *circle) contains(p s2.Point) bool    { return c.edge.ContainsPoint(p) }
func (c *circle) wellInside(p s2.Point) bool  { return c.inner.ContainsPoint(p) }
func (c *circle) wellOutside(p s2.Point) bool { return !c.outer.ContainsPoint(p) }
func (c *circle) bound() s2.Region            { return c.edge }

// A polygon is an outer ring, less its holes.
type polygon struct {
	shell, holes *region
	bound        s2.Cap
	inner, outer s1.ChordAngle // the margins
}

func newPolygon(shell *s2.Loop, holes []*s2.Loop, margin s1.Angle) *polygon {
	area := shell.Area()
	perimeter := perimeterOf(shell)
	for _, hole := range holes {
		area -= hole.Area()
		perimeter += perimeterOf(hole)
	}
	return &polygon{
		shell: newRegion(shell),
		holes: newRegion(holes...),
		bound: shell.CapBound(),
		inner: s1.ChordAngleFromAngle(innerMargin(margin, max(area, 0), perimeter)),
		outer: s1.ChordAngleFromAngle(margin),
	}
}

func (g *polygon) contains(p s2.Point) bool { return g.shell.contains(p) && !g.holes.contains(p) }

func (g *polygon) isNearEdge(p s2.Point, limit s1.ChordAngle) bool {
	return g.shell.isNearEdge(p, limit) || g.holes.isNearEdge(p, limit)
}

// A multiPolygon is the union of its polygons, which may overlap.
type multiPolygon []*polygon

func (m multiPolygon) contains(p s2.Point) bool {
	return slices.ContainsFunc(m, func(g *polygon) bool { return g.contains(p) })
}

func (m multiPolygon) wellInside(p s2.Point) bool {
	return slices.ContainsFunc(m, func(g *polygon) bool { return g.contains(p) && !g.isNearEdge(p, g.inner) })
}

func (m multiPolygon) wellOutside(p s2.Point) bool {
	return !slices.ContainsFunc(m, func(g *polygon) bool { return g.isNearEdge(p, g.outer) })
}

func (m multiPolygon) bound() s2.Region {
	var caps s2.RegionUnion
	for _, g := range m {
		caps = append(caps, g.bound)
	}
	return caps
}

func perimeterOf(ring *s2.Loop) s1.Angle {
	line := s2.Polyline(append(slices.Clone(ring.Vertices()), ring.Vertex(0)))
	return line.Length()
}

// A region is the union of some rings, with an index of their edges. The nil region is empty.
type region struct {
	index *s2.ShapeIndex

	mu    sync.Mutex
	query *s2.ContainsPointQuery // It has state, and a new one for each fix would allocate.
}

func newRegion(rings ...*s2.Loop) *region {
	if len(rings) == 0 {
		return nil
	}
	index := s2.NewShapeIndex()
	for _, ring := range rings {
		index.Add(ring)
	}
	index.Build()
	return &region{index: index, query: s2.NewContainsPointQuery(index, s2.VertexModelSemiOpen)}
}

func (r *region) contains(p s2.Point) bool {
	if r == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.query.Contains(p)
}

// isNearEdge reports whether any edge is closer to p than limit.
func (r *region) isNearEdge(p s2.Point, limit s1.ChordAngle) bool {
	if r == nil {
		return false
	}
	query := s2.NewClosestEdgeQuery(r.index, s2.NewClosestEdgeQueryOptions().IncludeInteriors(false))
	return query.IsDistanceLess(s2.NewMinDistanceToPointTarget(p), limit)
}
