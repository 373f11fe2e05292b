package geofence

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"math"
	"slices"

	"github.com/golang/geo/r2"
	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"
)

// edgeTolerance is how many metres an edge may be from the line that the file draws.
const edgeTolerance = 1

// A position is a longitude, a latitude, and perhaps an altitude. Pointers tell a null from 0.
type position []*float64

// A shapeReader turns the geometries of one file into shapes.
type shapeReader struct {
	vertices int       // in the file so far
	digest   hash.Hash // of the current feature
}

func (r *shapeReader) read(feature object) (shape, error) {
	if len(feature.Geometry) == 0 || string(feature.Geometry) == "null" {
		return nil, errors.New("it has no geometry; draw its shape, or remove it")
	}
	geometry, err := decodeObject(feature.Geometry)
	if err != nil {
		return nil, err
	}
	margin, given, err := feature.Properties.distance("margin", 0, maxMargin)
	if err != nil {
		return nil, err
	} else if !given {
		margin = defaultMargin
	}
	switch geometry.Type {
	case "Point":
		var centre position
		if json.Unmarshal(geometry.Coordinates, &centre) != nil {
			return nil, errors.New("the coordinates are not those of a Point; write numbers, as [longitude, latitude]")
		}
		return r.circle(centre, feature.Properties, metres(margin))
	case "Polygon":
		var rings [][]position
		if json.Unmarshal(geometry.Coordinates, &rings) != nil {
			return nil, errors.New("the coordinates are not those of a Polygon; write numbers, as [[[longitude, latitude], ...]]")
		}
		only, err := r.polygon(rings, metres(margin))
		return multiPolygon{only}, err
	case "MultiPolygon":
		var polygons [][][]position
		if json.Unmarshal(geometry.Coordinates, &polygons) != nil || len(polygons) == 0 {
			return nil, errors.New("the coordinates are not those of a MultiPolygon; write numbers, as [[[[longitude, latitude], ...]]]")
		}
		return r.multiPolygon(polygons, metres(margin))
	}
	return nil, fmt.Errorf("a geometry of type %.40q cannot be a fence; draw a Polygon, a MultiPolygon, or a Point with a radius", geometry.Type)
}

func (r *shapeReader) circle(centre position, p properties, margin s1.Angle) (shape, error) {
	at, err := r.position(centre)
	if err != nil {
		return nil, err
	}
	radius, given, err := p.distance("radius", minRadius, maxRadius)
	if err != nil {
		return nil, err
	} else if !given {
		return nil, errors.New(`a Point needs a radius in metres; add one to its properties, such as "radius": 100`)
	}
	fmt.Fprintln(r.digest, "radius", radius)
	return newCircle(s2.PointFromLatLng(s2.LatLngFromDegrees(at.Y, at.X)), metres(radius), margin), nil
}

func (r *shapeReader) multiPolygon(polygons [][][]position, margin s1.Angle) (shape, error) {
	var union multiPolygon
	for i, rings := range polygons {
		part, err := r.polygon(rings, margin)
		if err != nil {
			return nil, fmt.Errorf("polygon %d: %w", i+1, err)
		}
		union = append(union, part)
	}
	return union, nil
}

func (r *shapeReader) polygon(rings [][]position, margin s1.Angle) (*polygon, error) {
	if len(rings) == 0 {
		return nil, errors.New("the polygon has no ring; draw its shape, or remove it")
	}
	fmt.Fprintln(r.digest, "polygon")
	var loops []*s2.Loop
	for i, ring := range rings {
		loop, err := r.ring(ring)
		if err != nil {
			return nil, fmt.Errorf("ring %d: %w", i+1, err)
		}
		loops = append(loops, loop)
	}
	holes := loops[1:]
	g := newPolygon(loops[0], holes, margin)
	touching := s1.ChordAngleFromAngle(metres(2 * edgeTolerance)) // A hole may touch the outer ring.
	isOutside := func(p s2.Point) bool { return !g.shell.contains(p) && !g.shell.isNearEdge(p, touching) }
	for i, hole := range holes {
		if slices.ContainsFunc(hole.Vertices(), isOutside) {
			return nil, fmt.Errorf("ring %d is a hole, but reaches outside ring 1; put the outer ring first, and separate areas in a MultiPolygon", i+2)
		}
	}
	return g, nil
}

// ring returns the smaller of the two areas into which a ring cuts the globe, so the winding order does not matter.
func (r *shapeReader) ring(ring []position) (*s2.Loop, error) {
	vertices, err := r.ringVertices(ring)
	if err != nil {
		return nil, err
	}
	loop := s2.LoopFromPoints(vertices)
	if loop.Validate() != nil {
		return nil, errNoArea
	}
	if !loop.IsNormalized() {
		slices.Reverse(vertices)
		loop = s2.LoopFromPoints(vertices)
	}
	err = checkSimple(loop)
	if err != nil {
		return nil, err
	}
	if loop.Area()*earthRadius*earthRadius < 1 {
		return nil, errNoArea
	}
	return loop, nil
}

var errNoArea = errors.New("it encloses no area; give it three corners that are not in one line")

// ringVertices returns a ring's vertices, without the closing one. GeoJSON's edges are straight on a map of longitude
// and latitude, and S2's follow great circles. So a long edge gets more vertices, which keep it where it was drawn.
func (r *shapeReader) ringVertices(ring []position) ([]s2.Point, error) {
	fmt.Fprintln(r.digest, "ring")
	tessellator := s2.NewEdgeTessellator(s2.NewPlateCarreeProjection(180), metres(edgeTolerance))
	var vertices []s2.Point
	var first, last r2.Point
	for i, p := range ring {
		next, err := r.position(p)
		if err != nil {
			return nil, fmt.Errorf("position %d: %w", i+1, err)
		}
		if i == 0 {
			first = next
		} else if next != last {
			vertices = tessellator.AppendUnprojected(last, next, vertices)
		}
		last = next
		if r.vertices+len(vertices)-1 > maxVertices {
			return nil, fmt.Errorf("with it the file is over the limit of %d vertices; simplify the shapes", maxVertices)
		}
	}
	if first != last {
		return nil, fmt.Errorf("it is not closed; repeat its first position, [%v, %v], at its end", first.X, first.Y)
	}
	vertices = slices.CompactFunc(vertices, s2.Point.ApproxEqual)
	if len(vertices) < 4 {
		return nil, errNoArea
	}
	r.vertices += len(vertices) - 1
	return vertices[:len(vertices)-1], nil
}

// checkSimple refuses a ring that crosses or touches itself, since it has no clear inside. Loop.Validate leaves that out.
func checkSimple(loop *s2.Loop) error {
	query := s2.NewCrossingEdgeQuery(newRegion(loop).index)
	seen := make(map[s2.Point]bool, loop.NumVertices())
	for i := range loop.NumEdges() {
		edge := loop.Edge(i)
		at := edge.V0
		crossed := query.Crossings(edge.V0, edge.V1, loop, s2.CrossingTypeInterior)
		if len(crossed) > 0 {
			other := loop.Edge(crossed[0])
			at = s2.Intersection(edge.V0, edge.V1, other.V0, other.V1)
		}
		if len(crossed) > 0 || seen[at] {
			place := s2.LatLngFromPoint(at)
			return fmt.Errorf("it crosses or touches itself at [%.5f, %.5f]; list the corners in their order around the area",
				place.Lng.Degrees(), place.Lat.Degrees())
		}
		seen[at] = true
	}
	return nil
}

// position checks a position, and returns its longitude as X and its latitude as Y.
func (r *shapeReader) position(p position) (r2.Point, error) {
	// More numbers than these come from decimal commas, as in [13,4, 52,5].
	if len(p) < 2 || len(p) > 3 || p[0] == nil || p[1] == nil {
		return r2.Point{}, errors.New("a position needs two numbers, or three with an altitude; write it as [longitude, latitude], with decimal points")
	}
	lon, lat := *p[0], *p[1]
	switch {
	case math.Abs(lon) <= 180 && math.Abs(lat) <= 90:
		fmt.Fprintln(r.digest, lon, lat)
		return r2.Point{X: lon, Y: lat}, nil
	case math.Abs(lon) <= 90 && math.Abs(lat) <= 180:
		return r2.Point{}, fmt.Errorf("the latitude %v is out of range, so the two look swapped; write [longitude, latitude]", lat)
	}
	return r2.Point{}, fmt.Errorf("[%.10g, %.10g] is out of range; give a longitude from -180 to 180 and a latitude from -90 to 90, "+
		"in degrees of WGS 84 (EPSG:4326)", lon, lat)
}
