package geofence

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func exampleFile(t testing.TB) string {
	data, err := os.ReadFile("testdata/fences.geojson")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestFormsOfAFileGiveTheSameFences(t *testing.T) {
	clean := exampleFile(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for form, file := range map[string]string{
		"clean":          clean,
		"BOM":            "\ufeff" + clean,
		"UTF-16":         utf16,
		"CRLF":           replace("\n", "\r\n"),
		"capitals":       replace(`"name"`, `"Name"`, `"radius"`, `"RADIUS"`, `"where"`, `"Where"`),
		"number as text": replace("150", `" 150"`),
		"empty cells":    replace(`"radius": 150`, `"radius": 150, "where": null, "margin": "", "Name": null, "fill": {}`),
		"altitude":       replace("52.505]", "52.505, 34]"),
		"doubled corner": replace("[13.42, 52.50]", "[13.42, 52.50], [13.42, 52.50]"),
		"CRS84":          replace(`"features"`, `"crs": {"properties": {"name": "urn:ogc:def:crs:OGC:1.3:CRS84"}}, "features"`),
		"EPSG:4326":      replace(`"features"`, `"crs": {"properties": {"name": "urn:ogc:def:crs:EPSG::4326"}}, "features"`),
	} {
		set, err := Read(strings.NewReader(file))
		if err != nil {
			t.Errorf("%s: %v", form, err)
			continue
		}
		north, other := set.For("van", map[string]string{"site": "north"}), set.For("van", nil)
		got := fmt.Sprint(insideAt(north, 13.41, 52.506), insideAt(north, 13.41, 52.507), insideAt(other, 13.41, 52.506))
		if got != "[Café depot] [depot] [Café]" {
			t.Errorf("%s: inside %s", form, got)
		}
	}
}

func TestShapesAnywhereOnTheGlobe(t *testing.T) {
	for what, c := range map[string]struct {
		kind, coordinates string
		in, out           [2]float64
	}{
		"clockwise":               {"Polygon", "[[[1,1],[1,2],[2,2],[2,1],[1,1]]]", [2]float64{1.5, 1.5}, [2]float64{3, 3}},
		"across the antimeridian": {"Polygon", "[[[179,1],[-179,1],[-179,2],[179,2],[179,1]]]", [2]float64{-179.9, 1.5}, [2]float64{0, 1.5}},
		"cut at the antimeridian": {
			"MultiPolygon", "[[[[179,1],[180,1],[180,2],[179,2],[179,1]]],[[[-180,1],[-179,1],[-179,2],[-180,2],[-180,1]]]]",
			[2]float64{-179.9, 1.5}, [2]float64{178, 1.5},
		},
		"around a pole":        {"Polygon", "[[[0,80],[120,80],[-120,80],[0,80]]]", [2]float64{60, 80.1}, [2]float64{60, 79.9}},
		"along a parallel":     {"Polygon", "[[[-120,49],[-95,49],[-95,55],[-120,55],[-120,49]]]", [2]float64{-107, 49.0001}, [2]float64{-107, 48.9999}},
		"overlapping polygons": {"MultiPolygon", "[[[[1,1],[3,1],[3,3],[1,1]]],[[[2,1],[4,1],[2,3],[2,1]]]]", [2]float64{2.5, 1.5}, [2]float64{5, 5}},
		"hole at the edge":     {"Polygon", "[[[1,1],[5,1],[5,5],[1,5],[1,1]],[[3,1],[4,3],[2,3],[3,1]]]", [2]float64{3, 4}, [2]float64{3, 2}},
	} {
		set, err := Read(strings.NewReader(feature("a", "", c.kind, c.coordinates))) // a lone Feature
		if err != nil {
			t.Errorf("%s: %v", what, err)
			continue
		}
		in, out := insideAt(set.For("van", nil), c.in[0], c.in[1]), insideAt(set.For("van", nil), c.out[0], c.out[1])
		if !slices.Equal(in, []string{"a"}) || out != nil {
			t.Errorf("%s: the place within is in %v, and the one without in %v", what, in, out)
		}
	}
}

func TestBadFeatureIsNamedWithItsRemedy(t *testing.T) {
	polygon := func(rings string) string { return feature("b", "", "Polygon", rings) }
	point := func(more, position string) string { return feature("b", more, "Point", position) }
	for _, c := range [][2]string{
		{polygon("[[[1,1],[2,1],[2,2],[1,2]]]"), `feature 2 ("b"): ring 1: it is not closed; repeat its first position, [1, 1]`},
		{polygon("[[[1,1],[1.002,1.002],[1.002,1],[1,1.002],[1,1]]]"), "crosses or touches itself at [1.00100, 1.00100]"},
		{polygon("[[[1,1],[2,2],[3,3],[3,1],[2,2],[1,3],[1,1]]]"), "crosses or touches itself at [2.00000, 2.00000]"},
		{polygon("[[[1,1],[1.001,1],[1,1]]]"), "encloses no area"},
		{polygon("[[[1,0],[1.001,0],[1.002,0],[1,0]]]"), "ring 1: it "},
		{polygon("[[]]"), "encloses no area"},
		{polygon("[]"), "has no ring"},
		{polygon("[[1,1],[2,1],[2,2],[1,1]]"), "not those of a Polygon"},
		{polygon("[" + box(0, 0, 9, 9) + "," + box(50, 0, 59, 9) + "]"), "ring 2 is a hole, but reaches outside"},
		{polygon("[[[1,1],[35,139],[2,2],[1,1]]]"), "position 2: the latitude 139 is out of range, so the two look swapped"},
		{feature("b", "", "MultiPolygon", "[["+box(0, 0, 9, 9)+"],[[[1,1],[2,2]]]]"), "polygon 2: ring 1: it is not closed"},
		{feature("b", "", "LineString", "[[1,1],[2,2]]"), `type "LineString" cannot be a fence`},
		{point("", "[1491681, 6891041]"), "[1491681, 6891041] is out of range"},
		{point("", "[1,null]"), "needs two numbers"},
		{point("", "[13,4,52,5]"), "with decimal points"},
		{point("", "[1,1]"), "needs a radius"},
		{point(`,"radius":"2 km"`, "[1,1]"), `its radius is "2 km"; give a number of metres`},
		{point(`,"radius":"NaN"`, "[1,1]"), "give a number of metres"},
		{point(`,"radius":0`, "[1,1]"), "from 1 to 5000000"},
		{square("b", `,"margin":-1`, 0), "from 0 to 10000"},
		{square("b", `,"where":"site ="`, 0), `feature 2 ("b"): "where": bad selector at column 7`},
		{square("b", `,"where":"site = 'a' AND NOT Online"`, 0), "uses Online, which is part of a tracker's state"},
		{square("b", `,"where":{"site":"a"}`, 0), "neither text nor a number"},
		{square("b", `,"where":"`+strings.Repeat("a", maxWhere+1)+`"`, 0), "limit 4096"},
		{square("b", `,"NAME":"c"`, 0), "given twice"},
		{square("a", "", 0), `feature 2 ("a"): feature 1 has the same name`},
		{square(" ", "", 0), "feature 2: it has no name"},
		{square("b\nc", "", 0), "control character"},
		{square(strings.Repeat("b", maxName+1), "", 0), "limit 128"},
		{`{"type":"Feature","properties":{"name":"b"},"geometry":null}`, `("b"): it has no geometry`},
		{`{"type":"Polygon"}`, `feature 2: its type is "Polygon"`},
		{`7`, "feature 2: found a JSON number"},
	} {
		_, err := Read(strings.NewReader(collection(square("a", "", 0), c[0])))
		if err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.200s\ngave %v\nwant %s", c[0], err, c[1])
		}
	}
}

func TestBadFileIsRefused(t *testing.T) {
	clean := exampleFile(t)
	for _, c := range [][2]string{
		{"\n", "the file is empty"},
		{strings.Replace(clean, "150}", "150,}", 1), "line 11: invalid character '}'"},
		{strings.Split(clean, "depot")[0], "line 6: unexpected end"},
		{clean + clean, "line 16: "},
		{strings.Replace(clean, "é", "\xe9", 1), "line 11 is not UTF-8"},
		{strings.Replace(clean, `"features"`, `"crs": {"properties": {"name": "EPSG:3857"}}, "features"`, 1), `"EPSG:3857"; export the fences in WGS 84`},
		{`{"type":"Polygon","coordinates":[]}`, "write a FeatureCollection"},
		{`{"type":"FeatureCollection"}`, `no "features"`},
		{`{"type":"FeatureCollection","features":{}}`, `"features" cannot be a JSON object`},
		{strings.Repeat(" ", maxFileSize+1), "limit of 32 MiB"},
		{collection(slices.Repeat([]string{"{}"}, maxFences+1)...), "limit 10000"},
		{feature("a", "", "Polygon", "[["+strings.Repeat("[0,50],[100,50],", 200)+"[0,50]]]"), "limit of 250000 vertices"},
	} {
		_, err := Read(strings.NewReader(c[0]))
		if err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.200s\ngave %v\nwant %s", c[0], err, c[1])
		}
	}
}

// FuzzRead checks that the index of any accepted file finds exactly the fences that contain a place.
func FuzzRead(f *testing.F) {
	f.Add([]byte(exampleFile(f)), 13.41, 52.505)
	f.Add([]byte(feature("a", "", "MultiPolygon", "[[[[1,1],[5,1],[5,5],[1,5],[1,1]],[[3,2],[4,3],[2,3],[3,2]]]]")), 2.0, 2.0)
	f.Add([]byte(feature("a", "", "Polygon", "[[[-180,89],[0,89],[180,89],[180,90],[-180,90],[-180,89]]]")), 2.0, 89.5)
	f.Fuzz(func(t *testing.T, file []byte, lon, lat float64) {
		set, err := Read(bytes.NewReader(file))
		place := sample{Lat: lat, Lon: lon}
		if err != nil || !place.inRange() || place == (sample{}) {
			return
		}
		selection := set.For("van", nil)
		var want []string
		for i := range set.fences {
			if fence := &set.fences[i]; selection.has(fence) && fence.shape.contains(place.point()) {
				want = append(want, fence.name)
			}
		}
		if got := insideAt(selection, lon, lat); !slices.Equal(got, want) {
			t.Errorf("inside %v, want %v", got, want)
		}
	})
}
