// Package traccar takes the positions that a Traccar server forwards as JSON, whatever protocol their trackers speak.
package traccar

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/mooring/mooring/internal/frontend/tracker/attribute"
	"github.com/mooring/mooring/pkg/device"
)

const maxRequest = 64 << 10

// momentary are the alarms that tell of one happening, and not of a condition. Taking two of them for one could hide an SOS.
const momentary = device.SOS | device.Accident | device.Fall | device.PowerRestored | device.Fence | device.FenceEnter |
	device.FenceExit | device.HarshAcceleration | device.HarshBraking | device.HarshTurn

// Protocol returns the receiving side of Traccar's position forwarding.
func Protocol() *device.Protocol {
	return &device.Protocol{
		Name: "traccar", Request: request, MaxFrame: maxRequest,
		Handlers: map[string]device.Handler{"position": {Up: onPosition}},
		Options: map[string]device.Option{
			"lasting": {Help: "The alarms that the trackers repeat in each position while they last.", Values: []string{"conditions", "all", "none"}},
		},
	}
}

// A position is Traccar's.
type position struct {
	Protocol   string         `json:"protocol"`
	DeviceTime string         `json:"deviceTime"`
	FixTime    string         `json:"fixTime"`
	Outdated   bool           `json:"outdated"` // the frame had no place, so Traccar has filled in the last one
	Valid      bool           `json:"valid"`
	Latitude   *float64       `json:"latitude"`
	Longitude  *float64       `json:"longitude"`
	Altitude   float64        `json:"altitude"`
	Speed      float64        `json:"speed"` // knots
	Course     float64        `json:"course"`
	Accuracy   float64        `json:"accuracy"`
	Address    string         `json:"address"`
	Network    any            `json:"network"`
	Attributes map[string]any `json:"attributes"`
}

// request makes a frame of the position alone. The device's record changes between Traccar's tries, and would hide that one is a retry.
func request(r *device.Request) (id string, f device.Frame, err error) {
	var body struct {
		Event    any             `json:"event"`
		Position json.RawMessage `json:"position"`
		Device   struct {
			UniqueID string `json:"uniqueId"`
		} `json:"device"`
	}
	err = json.Unmarshal(r.Body, &body)
	switch {
	case err != nil:
		err = fmt.Errorf("the body cannot be read: %w; set forward.type to json in Traccar", err)
	case body.Event != nil:
		err = errors.New("this is one of Traccar's events; give this address as forward.url, and not as event.forward.url")
	case body.Position == nil || body.Device.UniqueID == "":
		err = errors.New("the body lacks position or device.uniqueId; set forward.type to json in Traccar")
	}
	return body.Device.UniqueID, device.Frame{Type: "position", Body: body.Position}, err
}

func onPosition(d *device.Device, f device.Frame) error {
	var in position
	// After a field of the wrong type, Unmarshal still reads the others, and so any alarm.
	readable := json.Unmarshal(f.Body, &in) == nil && (in.Outdated || in.Latitude != nil && in.Longitude != nil)
	p := device.Position{Absent: in.Outdated}
	details := attribute.Apply(&p, in.Attributes)
	details["protocol"] = in.Protocol
	if in.Network != nil {
		details["network"] = in.Network
	}
	at := in.DeviceTime
	if readable && !in.Outdated {
		at = in.FixTime
		p.Lat, p.Lon, p.Valid = *in.Latitude, *in.Longitude, in.Valid
		p.Speed = in.Speed * attribute.KmhPerKnot
		p.Course = attribute.Course(in.Course)
		details["altitude"] = in.Altitude
		if in.Accuracy != 0 {
			details["accuracy"] = in.Accuracy
		}
		if in.Address != "" {
			details["address"] = in.Address
		}
	}
	var hasTime bool
	p.Time, hasTime = attribute.Time(at, d.Zone())
	if !hasTime && at != "" {
		attribute.Skip(d, details, "time", at)
	}
	p.Lasting = lasting(d.Option("lasting"))
	if in.Outdated { // A heartbeat often has no status, so an alarm that it lacks may well go on.
		p.Lasting &= p.Alarms
	}
	return attribute.Report(d, f, nil, &p, readable)
}

// lasting returns the alarms that are one event for as long as each position has them. Traccar does not
// say whether an alarm came from a status bit, which repeats, or from a report of its own.
func lasting(option string) device.Alarms {
	const all = ^device.Alarms(0)
	switch option {
	case "all":
		return all
	case "none":
		return 0
	}
	return all &^ momentary
}
