package gt06

import (
	"strings"

	"github.com/mooring/mooring/pkg/device"
)

// cameraAlarms holds the event codes of dash cameras that are alarms.
var cameraAlarms = map[byte]device.Alarms{
	0x01: device.SOS, 0x0e: device.LowBattery, 0x80: device.Vibration, 0x87: device.Overspeed, 0x88: device.PowerCut,
	0x90: device.HarshAcceleration, 0x91: device.HarshBraking, 0x92: device.HarshTurn, 0x93: device.Accident,
}

// onCamera handles a dash camera's event. What precedes the event code has one of three layouts:
//
//	time (6)
//	time (6)  latitude (4)  longitude (4)  flags (2)
//	ff ff  version (1)  time (6)  satellites (1)  latitude (4)  longitude (4)  flags (2)  speed (2)  supply (2)
//
// Two bytes and the names of the recorded files may follow the code.
func onCamera(d *device.Device, f device.Frame) error {
	b := f.Body
	r := newReport(d, f)
	marked := len(b) >= 2 && be.Uint16(b) == 0xffff
	readable := true
	switch {
	case len(b) == timeSize+1:
		r.readTime(b)
		b = b[timeSize:]
	case marked && len(b) > 24:
		r.readTime(b[3:])
		r.extra.Satellites = new(int(b[9] & 15))
		r.extra.SupplyVolts = new(float64(be.Uint16(b[22:])) / 10)
		readable = r.readPlace(b[10:], float64(be.Uint16(b[20:])), be.Uint16(b[18:]))
		b = b[24:]
	case !marked && len(b) > 16:
		r.readTime(b)
		readable = r.readPlace(b[6:], 0, be.Uint16(b[14:]))
		b = b[16:]
	default:
		return r.sendMalformed(ack(f))
	}
	r.announce(cameraAlarms, b[0])
	if len(f.Body) == timeSize+1 && r.Alarms == device.SOS { // In this layout, that code is only a general alarm.
		r.Alarms = 0
		r.raise(device.Other, b[0])
	}
	if len(b) > 3 {
		r.extra.Files = strings.Split(string(b[3:]), ",")
	}
	if !readable {
		return r.sendMalformed(ack(f))
	}
	return r.send(ack(f))
}
