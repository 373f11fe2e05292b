//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/mooring/mooring/internal/app/simulator"
	"github.com/mooring/mooring/pkg/device"
)

// The fences lie on a grid that covers two standard deviations of the vehicles' places in each direction.
const (
	fenceRows, fenceColumns = 40, 25
	fenceCorners            = 16
	// These are about 100 m, in degrees.
	fenceRadiusLat, fenceRadiusLon = 0.0009, 0.0015
)

func fenceCentre(row, column int) (lat, lon float64) {
	lat = simulator.CentreLat + simulator.SpreadLat*(4*float64(row)/fenceRows-2)
	lon = simulator.CentreLon + simulator.SpreadLon*(4*float64(column)/fenceColumns-2)
	return lat, lon
}

// writeFences writes the fences to a GeoJSON file.
func writeFences(path string) error {
	type object = map[string]any
	var features []object
	for n := range fenceRows * fenceColumns {
		lat, lon := fenceCentre(n/fenceColumns, n%fenceColumns)
		var ring [][2]float64
		for corner := range fenceCorners {
			north, east := math.Sincos(2 * math.Pi * float64(corner) / fenceCorners)
			ring = append(ring, [2]float64{lon + east*fenceRadiusLon, lat + north*fenceRadiusLat})
		}
		features = append(features, object{
			"type":       "Feature",
			"properties": object{"name": fmt.Sprint("fence-", n)},
			"geometry":   object{"type": "Polygon", "coordinates": []any{append(ring, ring[0])}},
		})
	}
	content, err := json.Marshal(object{"type": "FeatureCollection", "features": features})
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}

// shuttle is the number of the tracker, in each protocol's fleet, that enters or leaves a fence with every report. The others
// drive at random, so only its events can be checked by their number. It gets no locate, whose answer would move it.
const shuttle = 0

// placeShuttle gives the shuttle's nth report its place, and a time that is a whole second after that of the report before.
func placeShuttle(p *device.Position, first time.Time, n int) {
	p.Time = first.Add(time.Duration(n) * time.Second)
	p.Lat, p.Lon = fenceCentre(fenceRows/2, fenceColumns/2)
	if n%2 == 1 {
		p.Lat += 2 * fenceRadiusLat
	}
}
