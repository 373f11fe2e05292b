package queclink

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/frontend/tracker/ascii"
	"github.com/mooring/mooring/pkg/device"
)

// The codes of the alarm "other". GTSTT has the number of its state instead, which is above these.
const (
	codeSwitchedOn = 1 + iota
	codeSwitchedOff
	codeHarshDriving // of a kind that has no name
)

// reports holds the known types of report, with what each says by its type alone. Any other type counts if it has a position.
var reports = map[string]device.Position{
	"GTFRI": {}, "GTERI": {}, "GTCTN": {}, "GTSTR": {}, "GTRTL": {}, "GTCAN": {}, "GTOBD": {},
	"GTINF": {}, "GTVER": {}, "GTGSM": {}, "GTWIF": {},

	"GTIGN": {Ignition: device.IgnitionOn},
	"GTVGN": {Ignition: device.IgnitionOn},
	"GTIGF": {Ignition: device.IgnitionOff},
	"GTVGF": {Ignition: device.IgnitionOff},

	"GTSOS": {Alarms: device.SOS},
	"GTMPF": {Alarms: device.PowerCut},
	"GTEPF": {Alarms: device.PowerCut},
	"GTMPN": {Alarms: device.PowerRestored},
	"GTEPN": {Alarms: device.PowerRestored},
	"GTBPL": {Alarms: device.LowBattery},
	"GTSPD": {Alarms: device.Overspeed},
	"GTTOW": {Alarms: device.Towing},
	"GTIDL": {Alarms: device.Idling},
	"GTGEO": {Alarms: device.Fence},
	"GTSWG": {Alarms: device.Fence},
	"GTJDR": {Alarms: device.Jamming},
	"GTJDS": {Alarms: device.Jamming},
	"GTTEM": {Alarms: device.Temperature},
	"GTTMP": {Alarms: device.Temperature},
	"GTHBM": {Alarms: device.Other, OtherCode: codeHarshDriving},
	"GTPNA": {Alarms: device.Other, OtherCode: codeSwitchedOn},
	"GTPFA": {Alarms: device.Other, OtherCode: codeSwitchedOff},
	"GTSTT": {Alarms: device.Other},
}

// harshDriving gives the alarm of GTHBM by the last digit of its report type.
var harshDriving = map[byte]device.Alarms{
	'0': device.HarshBraking, '3': device.HarshBraking,
	'1': device.HarshAcceleration, '4': device.HarshAcceleration,
	'2': device.HarshTurn,
}

type details struct {
	Report         string   `json:"report"`
	Stored         bool     `json:"stored,omitempty"`
	HDOP           *float64 `json:"hdop,omitempty"` // 0 if the tracker repeats its last fix
	Altitude       *float64 `json:"altitude,omitempty"`
	Cell           *cell    `json:"cell,omitempty"`
	Odometer       *float64 `json:"odometer,omitempty"`
	BatteryPercent *float64 `json:"battery_percent,omitempty"`
	BatteryVolts   *float64 `json:"battery_volts,omitempty"`
	// Before and After are the fields around the positions, whose meaning depends on the model and its settings.
	Before  string            `json:"before,omitempty"`
	After   string            `json:"after,omitempty"`
	Unknown map[string]string `json:"unknown,omitempty"`
}

// A cell identifies the mobile network's cell that the tracker is using.
type cell struct {
	Country uint64 `json:"country"`
	Network uint64 `json:"network"`
	Area    uint64 `json:"area"`
	ID      uint64 `json:"id"`
}

// The fields of a position. Those of a cell mostly follow.
const (
	atAccuracy = iota
	atSpeed
	atCourse
	atAltitude
	atLongitude
	atLatitude
	atTime
	positionFields

	cellFields = 4
)

// readReport returns a report's positions, or one Absent position if it has none.
// The last of them carries what the report says as a whole, so that an alarm is raised once.
func readReport(d *device.Device, fields []string, stored bool) []device.Position {
	kind := fields[fieldType]
	var positions []device.Position
	var unknown map[string]string
	before, after := fields[fieldName:], []string(nil)
	for i := fieldName; i+positionFields <= len(fields); i++ {
		block := fields[i:]
		if !isCoordinate(block[atLongitude]) || !isCoordinate(block[atLatitude]) {
			continue
		}
		if len(block[atTime]) != len(timeLayout) || !ascii.IsDigits(block[atTime]) {
			continue
		}
		p, ok := readPosition(d, block, &details{Report: kind, Stored: stored})
		if !ok {
			unknown = map[string]string{"position": d.Skip("position in "+kind, []byte(strings.Join(block[:positionFields], ",")))}
			continue
		}
		if positions == nil {
			before = fields[fieldName:i]
		}
		after = block[positionFields:]
		positions = append(positions, p)
	}
	if positions == nil {
		positions = []device.Position{{Absent: true, Details: &details{Report: kind, Stored: stored}}}
	}
	last := &positions[len(positions)-1]
	all := last.Details.(*details)
	all.Before = strings.Join(before, ",")
	all.After = strings.Join(after, ",")
	all.Unknown = unknown
	readType(last, fields)
	if kind == "GTFRI" || kind == "GTERI" {
		readPeriodic(last, after)
	}
	return positions
}

// isCoordinate reports whether a field has the six decimal places that no other number in a report has.
func isCoordinate(field string) bool {
	const places = 6
	return len(field) > places+1 && field[len(field)-places-1] == '.'
}

func readPosition(d *device.Device, block []string, more *details) (p device.Position, ok bool) {
	ok = true
	number := func(at int) float64 {
		x, readable := ascii.Optional(block[at])
		ok = ok && readable
		return x
	}
	p = device.Position{Lat: number(atLatitude), Lon: number(atLongitude), Speed: number(atSpeed), Details: more}
	p.Course = int(math.Mod(math.Round(math.Abs(number(atCourse))), 360))
	p.Time, _ = time.ParseInLocation(timeLayout, block[atTime], d.Zone()) // zero if the date is impossible
	// An accuracy of 0 marks the last fix, which was valid at its own time. GTCAN gives it with the present time and speed.
	p.Valid = more.Report != "GTCAN" || block[atAccuracy] != "0"
	more.HDOP = decimal(block[atAccuracy])
	more.Altitude = decimal(block[atAltitude])
	more.Cell = cellOf(block[positionFields:])
	return p, ok && p.Possible()
}

func decimal(field string) *float64 {
	if x, ok := ascii.Decimal(field); ok {
		return &x
	}
	return nil
}

// cellOf returns the cell that the fields start with, or nil if they are something else.
func cellOf(fields []string) *cell {
	const countryDigits = 3
	if len(fields) < cellFields || len(fields[0]) < countryDigits {
		return nil
	}
	var numbers [cellFields]uint64
	for i, base := range [cellFields]int{10, 10, 16, 16} {
		n, err := strconv.ParseUint(fields[i], base, 36)
		if err != nil {
			return nil
		}
		numbers[i] = n
	}
	return &cell{Country: numbers[0], Network: numbers[1], Area: numbers[2], ID: numbers[3]}
}

// readType sets what follows from the report's type, and from the field that some types have after the name.
func readType(p *device.Position, fields []string) {
	kind := fields[fieldType]
	known := reports[kind]
	p.Alarms, p.OtherCode, p.Ignition = known.Alarms, known.OtherCode, known.Ignition
	const first, second = fieldName + 1, fieldName + 2
	if len(fields) <= second {
		return
	}
	switch kind {
	case "GTBPL":
		p.Details.(*details).BatteryVolts = decimal(fields[first])
	case "GTSTT":
		p.OtherCode, _ = strconv.ParseInt(fields[first], 16, 16)
	case "GTHBM":
		if digits := fields[second]; digits != "" && harshDriving[digits[len(digits)-1]] != 0 {
			p.Alarms, p.OtherCode = harshDriving[digits[len(digits)-1]], 0
		}
	}
}

// readPeriodic takes readings from the fields after the last position, if they have one of the two common layouts.
// Each starts with a cell and one more field, and ends with the time of sending and the counter. Between those are:
//
//	portable  battery
//	vehicle   odometer, hours, two inputs, battery, state, and perhaps more
func readPeriodic(p *device.Position, after []string) {
	const head, foot, vehicleFields = cellFields + 1, 2, 6
	if len(after) <= head+foot {
		return
	}
	more := p.Details.(*details)
	fields := after[head : len(after)-foot]
	battery := fields[0]
	if len(fields) > 1 {
		if len(fields) < vehicleFields || !strings.Contains(fields[0], ".") || fields[5] != "" && !ascii.IsHex(fields[5], 6) {
			return
		}
		more.Odometer = decimal(fields[0])
		battery = fields[4]
		if state := fields[5]; strings.HasPrefix(state, "1") || strings.HasPrefix(state, "2") {
			p.Ignition = device.IgnitionOf(state[0] == '2')
		}
	}
	if percent := decimal(battery); ascii.IsDigits(battery) && percent != nil && *percent <= 100 {
		more.BatteryPercent = percent
	}
}
