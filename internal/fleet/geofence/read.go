package geofence

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/mooring/mooring/internal/common/text"
)

// These limit one file. docs/limits.md lists them.
const (
	maxFileSize = 32 << 20
	maxFences   = 10_000
	maxVertices = 250_000
)

// An object has the members that matter here of any GeoJSON object: a collection, a feature or a geometry.
type object struct {
	Type        string
	CRS         *struct{ Properties struct{ Name string } }
	Features    []json.RawMessage
	Properties  properties
	Geometry    json.RawMessage
	Coordinates json.RawMessage
}

// wgs84 matches the names by which older GeoJSON declares degrees of longitude and latitude.
var wgs84 = regexp.MustCompile(`(?i)(CRS:?84h?|EPSG\b.*\b(4326|4979))$`)

// decodeObject decodes JSON whose syntax is known to be right.
func decodeObject(data []byte) (object, error) {
	var o object
	err := json.Unmarshal(data, &o)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return o, fmt.Errorf("found a JSON %s where a GeoJSON object belongs; export the fences as a GeoJSON FeatureCollection", mismatch.Value)
		}
		return o, fmt.Errorf("%q cannot be a JSON %s; export the fences as a GeoJSON FeatureCollection", strings.ToLower(mismatch.Field), mismatch.Value)
	}
	if o.CRS != nil && !wgs84.MatchString(o.CRS.Properties.Name) {
		return o, fmt.Errorf("the coordinate system is %.80q; export the fences in WGS 84 (EPSG:4326)", o.CRS.Properties.Name)
	}
	return o, err
}

// Read reads a GeoJSON FeatureCollection, or one Feature. An error names the line or the feature at fault.
func Read(r io.Reader) (*Set, error) {
	data, err := io.ReadAll(io.LimitReader(text.NewReader(r), maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("the file is over the limit of %d MiB; simplify the shapes, or save it without indentation", maxFileSize>>20)
	}
	features, err := splitFeatures(data)
	if err != nil {
		return nil, err
	}
	if len(features) > maxFences {
		return nil, fmt.Errorf("the file has %d features, limit %d; remove some, or join them in MultiPolygons", len(features), maxFences)
	}
	var shapes shapeReader
	fences := make([]fence, 0, len(features))
	numberOf := map[string]int{}
	for i, feature := range features {
		f, err := readFence(feature, &shapes)
		if earlier, taken := numberOf[f.name]; err == nil && taken {
			err = fmt.Errorf("feature %d has the same name; rename one, or join them in a MultiPolygon", earlier)
		}
		if err != nil && f.name == "" {
			return nil, fmt.Errorf("feature %d: %w", i+1, err)
		} else if err != nil {
			return nil, fmt.Errorf("feature %d (%q): %w", i+1, f.name, err)
		}
		numberOf[f.name] = i + 1
		fences = append(fences, f)
	}
	return newSet(fences), nil
}

// splitFeatures checks the file's syntax, and returns the JSON of each feature.
func splitFeatures(data []byte) ([]json.RawMessage, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New(`the file is empty; for no fences, write {"type": "FeatureCollection", "features": []}`)
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("line %d is not UTF-8; save the file as GeoJSON in UTF-8", number)
		}
	}
	err := json.Unmarshal(data, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n"))
		return nil, fmt.Errorf("line %d: %w; correct the JSON there, or export the fences again as GeoJSON", line, err)
	}
	top, err := decodeObject(data)
	switch {
	case top.Type == "Feature":
		return []json.RawMessage{data}, nil
	case err != nil:
		return nil, err
	case top.Type != "FeatureCollection":
		return nil, fmt.Errorf("the file's type is %.40q; write a FeatureCollection, with a named Feature for each fence", top.Type)
	case top.Features == nil:
		return nil, errors.New(`the FeatureCollection has no "features"; list the fences there`)
	}
	return top.Features, nil
}

// readFence reads one feature. With an error it still returns the fence's name, if there is one.
func readFence(data []byte, shapes *shapeReader) (fence, error) {
	feature, err := decodeObject(data)
	name, nameErr := feature.Properties.name()
	f := fence{name: name}
	switch {
	case err != nil:
		return f, err
	case feature.Type != "Feature":
		return f, fmt.Errorf(`its type is %.40q; write a Feature, with "properties" and a "geometry"`, feature.Type)
	case nameErr != nil:
		return f, nameErr
	}
	f.where, err = feature.Properties.where()
	if err != nil {
		return f, err
	}
	shapes.digest = sha256.New()
	fmt.Fprintf(shapes.digest, "%s\n", name)
	f.shape, err = shapes.read(feature)
	f.digest = binary.BigEndian.Uint64(shapes.digest.Sum(nil))
	return f, err
}
