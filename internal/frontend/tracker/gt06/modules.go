package gt06

import (
	"fmt"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

const (
	moduleSatellites = 0x09
	moduleBattery    = 0x18
	modulePosition   = 0x33
	moduleEvent      = 0x34
)

// moduleAlarms holds the codes of an event module that are alarms.
var moduleAlarms = map[byte]device.Alarms{
	0x10: device.Door, 0x12: device.Removed, 0x14: device.FenceEnter, 0x15: device.FenceExit, 0x1a: device.LowBattery,
	0x1b: device.Overspeed, 0x20: device.Vibration, 0x21: device.PowerCut, 0x23: device.Tamper,
}

// onModules handles a list of id (2), length (2) and value. Each position is a report of its own, which the modules after it add to.
func onModules(d *device.Device, f device.Frame) error {
	var positions []device.Position
	r := newReport(d, f)
	b := f.Body
	for len(b) >= 4 && len(b) >= 4+int(be.Uint16(b[2:])) {
		id := be.Uint16(b)
		value := b[4 : 4+int(be.Uint16(b[2:]))]
		b = b[4+len(value):]
		if id == modulePosition && !r.Absent {
			positions = append(positions, r.position())
			r = newReport(d, f)
		}
		if !r.readModule(id, value) {
			r.keep(fmt.Sprintf("module 0x%02X", id), value)
		}
	}
	r.keep("end", b)
	return d.Report(f, ack(f), append(positions, r.position())...)
}

// readModule reports whether it has understood a module.
func (r *report) readModule(id uint16, v []byte) bool {
	switch {
	case id == modulePosition && len(v) == 18:
		r.Time = time.Unix(int64(be.Uint32(v)), 0)
		r.extra.Satellites = new(int(v[4]))
		r.extra.Altitude = new(int(int16(be.Uint16(v[5:]))))
		return r.readPlace(v[7:], float64(v[15]), be.Uint16(v[16:]))
	case id == moduleEvent && len(v) > 0:
		r.announce(moduleAlarms, v[0])
	case id == moduleSatellites && len(v) == 1:
		r.extra.Satellites = new(int(v[0]))
	case id == moduleBattery && len(v) == 2:
		r.extra.BatteryVolts = volts(v)
	default:
		return false
	}
	return true
}
