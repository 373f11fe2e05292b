package cli

import (
	"os"
	"path/filepath"
	"testing"
)

func TestGeofencesAreCheckedAtStartAndReloaded(t *testing.T) {
	sh := newShell(t)
	write := func(file, content string) {
		err := os.WriteFile(filepath.Join(sh.dir, file), []byte(content), 0o600)
		if err != nil {
			t.Fatal(err)
		}
	}
	circle := func(radius string) string {
		return `{"type": "Feature", "properties": {"name": "depot", "radius": ` + radius + `}, "geometry": {"type": "Point", "coordinates": [1, 2]}}`
	}
	const devices = "devices: [{protocol: gt06, listen: '127.0.0.1:0', allow: ['*']}]\n"
	write("m.yaml", devices+"geofences: {file: a.geojson}")
	sh.run(2, "up", "--check", "--geofences.file", "a.geojson").says("geofences.file: open a.geojson")
	write("a.geojson", circle("0"))
	sh.run(2, "up", "--config", "m.yaml").says(`a.geojson: feature 1 \("depot"\): its radius`)

	write("a.geojson", circle("100"))
	server := sh.serve("mooring", "up", "--config", "m.yaml").says("applied the geofences.*fences=1")
	write("a.geojson", circle("100,"))
	server.says("geofences stay as they were.*line 1")
	write("a.geojson", `{"type": "FeatureCollection", "features": []}`)
	server.says("applied the geofences.*fences=0")
	write("b.geojson", circle("100"))
	write("m.yaml", devices+"geofences: {file: b.geojson} # another file")
	server.says("applied the geofences.*b.geojson fences=1")
}
