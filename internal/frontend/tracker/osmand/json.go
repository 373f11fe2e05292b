package osmand

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"

	"github.com/mooring/mooring/internal/frontend/tracker/attribute"
	"github.com/mooring/mooring/pkg/device"
)

// A message is the JSON form. Its location is loosely typed, so that one odd value cannot lose an alarm.
type message struct {
	DeviceID string         `json:"device_id"`
	Location map[string]any `json:"location"`
}

func idInJSON(body []byte) (string, error) {
	var m message
	if err := json.Unmarshal(body, &m); err != nil {
		return "", fmt.Errorf("the body cannot be read: %w; send an object with the text device_id and one object location", err)
	}
	if m.DeviceID == "" {
		return "", errors.New("the request names no device; add device_id")
	}
	return m.DeviceID, nil
}

func onJSON(d *device.Device, f device.Frame) error {
	var m message
	if json.Unmarshal(f.Body, &m) != nil {
		return device.Malformed
	}
	coords, _ := m.Location["coords"].(map[string]any)
	p := device.Position{Absent: m.Location["coords"] == nil, Valid: true}
	details := attribute.Apply(&p, attributesOf(m.Location, coords))
	var hasLat, hasLon bool
	p.Lat, hasLat = coords["latitude"].(float64)
	p.Lon, hasLon = coords["longitude"].(float64)
	optional := func(name string) float64 {
		x, ok := coords[name].(float64)
		if !ok && coords[name] != nil {
			attribute.Skip(d, details, name, coords[name])
		}
		return max(x, 0) // A negative value means that it is unknown.
	}
	p.Speed = optional("speed") * kmhPerMetrePerSecond
	p.Course = attribute.Course(optional("heading"))
	if timestamp := m.Location["timestamp"]; timestamp != nil {
		p.Time = timeOf(d, details, fmt.Sprint(timestamp))
	}
	return report(d, f, nil, p, p.Absent || hasLat && hasLon)
}

// attributesOf gathers a location's readings under Traccar's names.
func attributesOf(location, coords map[string]any) map[string]any {
	attributes := make(map[string]any)
	extras, _ := location["extras"].(map[string]any)
	maps.Copy(attributes, extras)
	battery, _ := location["battery"].(map[string]any)
	activity, _ := location["activity"].(map[string]any)
	for name, value := range map[string]any{
		"altitude": coords["altitude"], "accuracy": coords["accuracy"], "charge": battery["is_charging"], "activity": activity["type"],
		"alarm": location["alarm"], "odometer": location["odometer"], "moving": location["is_moving"],
		"event": location["event"], "mock": location["mock"],
	} {
		if value != nil && value != "" {
			attributes[name] = value
		}
	}
	if level, ok := battery["level"].(float64); ok && level >= 0 && level <= 1 {
		attributes["batteryLevel"] = math.Round(level * 100)
	}
	return attributes
}
