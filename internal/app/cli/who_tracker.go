package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/app/console"
)

// addTracker adds what a tracker has last reported.
func (d *detailLines) addTracker(r console.TerminalView) {
	if p := r.Position; p != nil {
		d.add("position", placeText(&p.PlaceView))
		reported := ago(p.Received)
		if !p.Time.IsZero() {
			reported += ", for " + p.Time.Format(time.RFC3339) + " by its clock"
		}
		d.add("reported", reported)
		d.add("details", readingsText(p.Details))
	} else {
		d.add("position", "none yet")
	}
	if t := r.Tracker; t != nil {
		d.add("readings", readingsText(t.Readings))
		d.add("ignition", ignitionText(t.Ignition))
		d.add("fences", strings.Join(t.Fences, ", "))
		d.add("unknown", strings.Join(t.Unknown, ", "))
	}
}

// sosText describes a tracker's latest SOS, if it has raised one.
func sosText(t *console.TrackerView) string {
	switch {
	case t == nil || t.SOS.IsZero():
		return ""
	case t.SOSOpen:
		return "OPEN, raised " + ago(t.SOS) + "; close it with `mooring devices acknowledge`"
	}
	return "acknowledged, raised " + ago(t.SOS)
}

// placeText gives a position as in: 51.500000,-0.120000, 42 km/h, course 90, ignition on, alarms sos.
func placeText(p *console.PlaceView) string {
	text := fmt.Sprintf("%.6f,%.6f, %.0f km/h, course %d", p.Lat, p.Lon, p.Speed, p.Course)
	if !p.Valid {
		text += ", no fix"
	}
	if p.Ignition != nil {
		text += ", ignition " + ignitionText(p.Ignition)
	}
	if len(p.Alarms) > 0 {
		text += ", alarms " + strings.Join(p.Alarms, " ")
	} else if p.Alarm != 0 {
		text += fmt.Sprintf(", alarm %d", p.Alarm)
	}
	return text
}

func ignitionText(on *bool) string {
	switch {
	case on == nil:
		return ""
	case *on:
		return "on"
	}
	return "off"
}

// readingsText gives readings as in: battery_percent=80 cell={"mcc":460}. Each value is JSON.
func readingsText(readings map[string]json.RawMessage) string {
	return pairsText(readings, func(value json.RawMessage) string { return string(value) })
}
