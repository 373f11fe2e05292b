package console

// This file defines the JSON form of what trackers report. As with view.go, the API and the command line share it.

import (
	"encoding/json"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// A PlaceView is a position that a tracker has reported.
type PlaceView struct {
	Lat      float64   `json:"lat"`
	Lon      float64   `json:"lon"`
	Time     time.Time `json:"time,omitzero"` // by the tracker's clock
	Speed    float64   `json:"speed"`
	Course   int32     `json:"course"`
	Valid    bool      `json:"valid"`
	Alarm    int64     `json:"alarm,omitempty"`
	Ignition *bool     `json:"ignition,omitempty"`
	Alarms   []string  `json:"alarms,omitempty"`
}

func newPlaceView(p *wire.Position) *PlaceView {
	if p == nil {
		return nil
	}
	return &PlaceView{
		Lat: p.Lat, Lon: p.Lon, Time: TimeView(p.Time), Speed: p.Speed, Course: p.Course, Valid: p.Valid,
		Alarm: p.Alarm, Ignition: p.Ignition, Alarms: p.Alarms,
	}
}

// A LastPlaceView is a tracker's last known position.
type LastPlaceView struct {
	PlaceView
	Received time.Time `json:"received,omitzero"`
	Details  Readings  `json:"details,omitempty"`
}

func newLastPlaceView(t *wire.Tracker) *LastPlaceView {
	if t.GetPosition() == nil {
		return nil
	}
	return &LastPlaceView{PlaceView: *newPlaceView(t.Position), Received: TimeView(t.Received), Details: decodeReadings(t.Details)}
}

// A TrackerView is what a tracker has last reported, apart from its position.
type TrackerView struct {
	Readings Readings `json:"readings,omitempty"` // from the frames that have no place
	Ignition *bool    `json:"ignition,omitempty"`
	Fences   []string `json:"fences,omitempty"`
	Unknown  []string `json:"unknown,omitempty"`

	SOS     time.Time `json:"sos,omitzero"` // when it last raised one
	SOSOpen bool      `json:"sos_open"`     // nobody has acknowledged that one
}

func newTrackerView(t *wire.Tracker) *TrackerView {
	if t == nil {
		return nil
	}
	return &TrackerView{
		Readings: decodeReadings(t.Readings), Ignition: t.Ignition, Fences: t.Fences, Unknown: t.Unknown,
		SOS: TimeView(t.Sos), SOSOpen: t.Sos > t.SosAcknowledged,
	}
}

// Readings are the members of a JSON object that a protocol has made.
type Readings map[string]json.RawMessage

// decodeReadings also accepts details that are not an object, since a protocol may give any JSON value.
func decodeReadings(encoded []byte) Readings {
	if !json.Valid(encoded) {
		return nil
	}
	var readings Readings
	if err := json.Unmarshal(encoded, &readings); err != nil {
		return Readings{"value": encoded}
	}
	return readings
}
