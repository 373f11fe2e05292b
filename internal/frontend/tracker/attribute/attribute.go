// Package attribute translates the names that Traccar gives to readings and alarms. Phone apps use the same names.
package attribute

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

// KmhPerKnot converts Traccar's unit of speed.
const KmhPerKnot = 1.852

var alarms = map[string]device.Alarms{
	"sos": device.SOS, "powerCut": device.PowerCut, "powerRestored": device.PowerRestored, "lowBattery": device.LowBattery,
	"lowPower": device.LowPower, "overspeed": device.Overspeed, "vibration": device.Vibration, "shock": device.Vibration,
	"tampering": device.Tamper, "removing": device.Removed, "geofenceEnter": device.FenceEnter, "geofenceExit": device.FenceExit,
	"geofence": device.Fence, "accident": device.Accident, "hardAcceleration": device.HarshAcceleration,
	"hardBraking": device.HarshBraking, "hardCornering": device.HarshTurn, "fallDown": device.Fall, "jamming": device.Jamming,
	"tow": device.Towing, "idle": device.Idling, "door": device.Door, "fatigueDriving": device.Fatigue,
	"temperature": device.Temperature, "gpsAntennaCut": device.Antenna, "movement": device.Movement, "fuelLeak": device.Fuel,
	"fault": device.DeviceFault,
}

// otherCodes holds the bit of each alarm that becomes "other". Any name that is in neither table counts as "general".
var otherCodes = map[string]int64{
	"general": 1, "powerOn": 2, "powerOff": 4, "lock": 8, "unlock": 16, "lowspeed": 32, "highRpm": 64,
	"laneChange": 128, "parking": 256, "bonnet": 512, "footBrake": 1024,
}

// numbers holds the numeric attributes that have a key in all makers' details, with what divides them into that key's unit.
var numbers = map[string]struct {
	key     string
	divisor float64
}{
	"sat": {"satellites", 1}, "rssi": {"signal", 1}, "odometer": {"odometer", 1000}, "batteryLevel": {"battery_percent", 1},
	"batt": {"battery_percent", 1}, "battery": {"battery_volts", 1}, "power": {"supply_volts", 1},
}

// flags holds the same for the boolean attributes.
var flags = map[string]string{"charge": "charging", "archive": "stored"}

// Apply puts attributes, as encoding/json would decode them, into a position. It returns the position's Details.
// An attribute that has no counterpart, or a value of another type, keeps its own name there.
func Apply(p *device.Position, attributes map[string]any) map[string]any {
	details := make(map[string]any, len(attributes))
	translated := make(map[string]any)
	for name, value := range attributes {
		number, isNumber := value.(float64)
		flag, isFlag := value.(bool)
		switch to, known := numbers[name]; {
		case known && isNumber:
			translated[to.key] = number / to.divisor
		case flags[name] != "" && isFlag:
			translated[flags[name]] = flag
		case name == "ignition" && isFlag:
			p.Ignition = device.IgnitionOf(flag)
		default:
			details[name] = value
		}
	}
	maps.Copy(details, translated) // These win over an attribute that happens to have the same key.
	addAlarms(p, attributes["alarm"])
	p.Details = details
	return details
}

// addAlarms reads names with commas between them. It also takes Mooring's own names.
func addAlarms(p *device.Position, value any) {
	if value == nil || value == false || value == 0.0 {
		return
	}
	for name := range strings.SplitSeq(fmt.Sprint(value), ",") {
		name = strings.TrimSpace(name)
		if name == "" {
			continue
		}
		alarm := alarms[name] | device.AlarmNamed(strings.ToLower(name))
		if alarm == 0 || alarm == device.Other {
			alarm = device.Other
			p.OtherCode |= max(otherCodes[name], otherCodes["general"])
		}
		p.Alarms |= alarm
	}
}

// Course returns whole degrees from 0 to 359. A negative heading means that it is unknown.
func Course(heading float64) int { return int(math.Mod(math.Round(max(heading, 0)), 360)) }

// Time parses ISO 8601, or a time without a zone, which is taken to be in the given one.
func Time(text string, zone *time.Location) (t time.Time, ok bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", time.DateTime} {
		if t, err := time.ParseInLocation(layout, text, zone); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// Skip notes a value that is not understood, and keeps it in the details, as hex.
func Skip(d *device.Device, details map[string]any, name string, value any) {
	raw, isText := value.(string)
	if !isText {
		encoded, _ := json.Marshal(value) // It came from JSON.
		raw = string(encoded)
	}
	unknown, ok := details["unknown"].(map[string]string)
	if !ok {
		unknown = make(map[string]string)
		details["unknown"] = unknown
	}
	unknown[name] = d.Skip(name, []byte(raw))
}

// Report publishes a position. If its place is unreadable, it publishes only its alarms and readings.
// With no alarm to save, such a frame is Malformed.
func Report(d *device.Device, f device.Frame, answer []byte, p *device.Position, readable bool) error {
	if !readable || !p.Possible() {
		if p.Alarms == 0 {
			return device.Malformed
		}
		d.Skip("place", nil)
		p.Absent, p.Valid = true, false
		p.Lat, p.Lon, p.Speed = 0, 0, 0
	}
	if p.Time.IsZero() { // Without a time, an equal request is no sign of a retry.
		f.Serial = int(d.Now().UnixNano())
	}
	return d.Report(f, answer, *p)
}
