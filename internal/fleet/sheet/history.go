package sheet

import (
	"cmp"
	"encoding/xml"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mooring/mooring/pkg/wire"
)

// WriteHistory writes records as CSV, in the order given.
func WriteHistory(w io.Writer, records []*wire.HistoryRecord) error {
	general := []string{"time", "name", "kind", "type", "detail", "actor", "repeats"}
	ofPosition := []string{"lat", "lon", "speed", "course", "valid", "alarm", "tracker_time", "ignition", "alarms"}
	return writeRows(w, slices.Concat(general, ofPosition), records, func(r *wire.HistoryRecord) []string {
		kind := strings.ToLower(strings.TrimPrefix(r.Kind.String(), "HISTORY_KIND_"))
		row := []string{
			formatTime(r.Time), textCell(r.Name), kind, textCell(r.Type), textCell(r.Detail), textCell(r.Actor), strconv.FormatUint(r.Repeats, 10),
		}
		p := r.Position
		if p == nil {
			return append(row, make([]string, len(ofPosition))...)
		}
		ignition := ""
		if p.Ignition != nil {
			ignition = strconv.FormatBool(*p.Ignition)
		}
		// The first are numbers and no formulas, so a minus sign needs no guard.
		return append(row, formatFloat(p.Lat), formatFloat(p.Lon), formatFloat(p.Speed), strconv.Itoa(int(p.Course)),
			strconv.FormatBool(p.Valid), strconv.FormatInt(p.Alarm, 10), formatTime(p.Time), ignition, textCell(strings.Join(p.Alarms, " ")))
	})
}

func formatFloat(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }

type gpxFile struct {
	XMLName xml.Name   `xml:"http://www.topografix.com/GPX/1/1 gpx"`
	Version string     `xml:"version,attr"`
	Creator string     `xml:"creator,attr"`
	Tracks  []gpxTrack `xml:"trk"`
}

type gpxTrack struct {
	Name   string     `xml:"name"`
	Points []gpxPoint `xml:"trkseg>trkpt"`
}

// A gpxPoint has its coordinates as text, because GPX does not allow the exponent that a small float64 would get.
type gpxPoint struct {
	Lat  string `xml:"lat,attr"`
	Lon  string `xml:"lon,attr"`
	Time string `xml:"time,omitempty"`
}

// hasFix leaves out 0, 0 as well, which some trackers call valid before their first fix.
func hasFix(p *wire.Position) bool { return p.GetValid() && (p.Lat != 0 || p.Lon != 0) }

// WriteGPX writes the positions that have a fix as GPX 1.1, with one track for each name. Whatever the order of the
// records, a track is in the order of its tracker's clock, since a tracker sends late what it stored without a network.
func WriteGPX(w io.Writer, records []*wire.HistoryRecord) error {
	timeOf := func(r *wire.HistoryRecord) int64 { return cmp.Or(r.Position.Time, r.Time) }
	fixes := slices.DeleteFunc(slices.Clone(records), func(r *wire.HistoryRecord) bool { return !hasFix(r.Position) })
	slices.SortStableFunc(fixes, func(a, b *wire.HistoryRecord) int { return cmp.Compare(timeOf(a), timeOf(b)) })
	points := make(map[string][]gpxPoint)
	for _, r := range fixes {
		point := gpxPoint{Lat: formatFloat(r.Position.Lat), Lon: formatFloat(r.Position.Lon), Time: formatTime(timeOf(r))}
		points[r.Name] = append(points[r.Name], point)
	}
	file := gpxFile{Version: "1.1", Creator: "Mooring"}
	for _, terminal := range slices.Sorted(maps.Keys(points)) {
		file.Tracks = append(file.Tracks, gpxTrack{Name: terminal, Points: points[terminal]})
	}
	encoded, err := xml.MarshalIndent(file, "", "  ")
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, xml.Header+string(encoded)+"\n")
	return err
}
