package jt808

import (
	"fmt"

	"github.com/mooring/mooring/pkg/device"
)

// The kinds of data that are passed through.
const (
	kindOBDText  = 0x41
	kindVehicle  = 0xf0
	kindPosition = 0xff
)

const (
	// A vehicle's data begins with a time (6), whether it is sent late (1), the type of vehicle (1) and a subtype (1).
	vehicleStart = timeSize + 3
	// Its subtypes from readings to alarms end with a status (4), a latitude (4) and a longitude (4).
	vehicleEnd = 12

	subtypeReadings = 1
	subtypeAlarms   = 3
)

// vehicleAlarms holds the ids in a vehicle's list of alarms.
var vehicleAlarms = map[byte]device.Alarms{
	0x01: device.PowerRestored, 0x02: device.PowerCut, 0x25: device.Overspeed,
	0x26: device.Accident, 0x27: device.Accident, 0x28: device.Accident,
}

// passedDetails holds what is in the data that is passed through, other than a position.
type passedDetails struct {
	Altitude *int   `json:"altitude,omitempty"`
	Stored   bool   `json:"stored,omitempty"`
	OBD      string `json:"obd,omitempty"`
	items
}

// onPassedThrough handles a kind (1) and its data.
func onPassedThrough(d *device.Device, f device.Frame) error {
	if len(f.Body) == 0 {
		return reject(d, f, malformed, device.Malformed)
	}
	kind, b := f.Body[0], f.Body[1:]
	extra := new(passedDetails)
	var p device.Position
	switch {
	case kind == kindOBDText:
		p.Absent = true
		extra.OBD = fromGBK(b)
	case kind == kindPosition && len(b) >= 20: // time (6), signed latitude (4) and longitude (4), altitude (2), speed (2) and course (2)
		p = device.Position{
			Time: parseTime(b, d.Zone()), Valid: true,
			Lat: float64(int32(be.Uint32(b[6:]))) / 1e6, Lon: float64(int32(be.Uint32(b[10:]))) / 1e6,
			Speed: float64(be.Uint16(b[16:])) / 10, Course: int(be.Uint16(b[18:])),
		}
		extra.Altitude = new(int(int16(be.Uint16(b[14:]))))
		extra.keep(d, "end", b[20:])
	case kind == kindVehicle && len(b) >= vehicleStart+vehicleEnd && b[8] >= subtypeReadings && b[8] <= subtypeAlarms:
		p = parseVehicle(d, b, extra)
	default:
		// The data is meant for whoever reads it, so the tracker has done no wrong. The fault makes the gateway pass it on.
		d.Write(answer(d, f, success))
		return device.UnknownType
	}
	p.Details = extra
	p, ok := checkPlace(p)
	return report(d, f, p, ok)
}

func parseVehicle(d *device.Device, b []byte, extra *passedDetails) device.Position {
	subtype := b[8]
	data := b[vehicleStart : len(b)-vehicleEnd]
	p := parsePlace(b[len(b)-vehicleEnd:])
	p.Time = parseTime(b, d.Zone())
	extra.Stored = b[6] != 0
	if subtype == subtypeAlarms && len(data) > 0 {
		data = eachItem(data[1:], func(id byte, v []byte) { // The first byte counts them.
			alarm, known := vehicleAlarms[id]
			if !known {
				alarm = device.Other
				p.OtherCode = int64(id)
			}
			p.Alarms |= alarm
			extra.keep(d, fmt.Sprintf("0xF0/3/0x%02X", id), v)
		})
	}
	extra.keep(d, fmt.Sprintf("0xF0/%d", subtype), data)
	return p
}
