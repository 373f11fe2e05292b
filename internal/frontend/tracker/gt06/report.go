package gt06

import (
	"fmt"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

const (
	// gpsSize is the size of the GPS block: time (6), satellites (1), latitude (4), longitude (4), speed (1) and flags (2).
	gpsSize  = 18
	timeSize = 6
	// perDegree is the number of coordinate units in a degree.
	perDegree = 1_800_000
)

// The flags of the GPS block. The ten bits below them hold the course.
const (
	north = 1 << (10 + iota)
	west
	hasFix
	_
	hasIgnitionBit
	ignition
)

// details holds the parts of a position that are specific to GT06.
type details struct {
	Satellites *int     `json:"satellites,omitempty"`
	Ignition   *bool    `json:"ignition,omitempty"`
	Alarms     []string `json:"alarms,omitempty"`
	Cell       *cell    `json:"cell,omitempty"`
	Reason     *int     `json:"reason,omitempty"`
	Stored     bool     `json:"stored,omitempty"`
	Mileage    *uint32  `json:"mileage,omitempty"`
	*health

	Odometer       *float64          `json:"odometer,omitempty"`
	Altitude       *int              `json:"altitude,omitempty"`
	BatteryPercent *int              `json:"battery_percent,omitempty"`
	BatteryVolts   *float64          `json:"battery_volts,omitempty"`
	SupplyVolts    *float64          `json:"supply_volts,omitempty"`
	Card           string            `json:"card,omitempty"`
	Fence          *int              `json:"fence,omitempty"`
	Files          []string          `json:"files,omitempty"`
	Unknown        map[string]string `json:"unknown,omitempty"`
}

// A report collects what one frame says. It has no place until one is read.
type report struct {
	device.Position
	extra  *details
	device *device.Device
	frame  device.Frame
}

func newReport(d *device.Device, f device.Frame) *report {
	extra := new(details)
	return &report{Position: device.Position{Absent: true, Details: extra}, extra: extra, device: d, frame: f}
}

// readGPS reads the GPS block at the start of b. It reports whether that gave a place.
func (r *report) readGPS(b []byte) bool {
	if len(b) < gpsSize {
		return false
	}
	r.readTime(b)
	r.extra.Satellites = new(int(b[6] & 15))
	return r.readPlace(b[7:], float64(b[15]), be.Uint16(b[16:]))
}

func (r *report) readTime(b []byte) {
	r.Time = device.Date(2000+int(b[0]), int(b[1]), int(b[2]), int(b[3]), int(b[4]), int(b[5]), r.device.Zone())
}

// readPlace reads a latitude (4) and a longitude (4). If they are impossible, it returns false and the report stays without a place.
func (r *report) readPlace(b []byte, speed float64, flags uint16) bool {
	place := device.Position{Lat: degrees(b, flags&north == 0), Lon: degrees(b[4:], flags&west != 0)}
	if !place.Possible() {
		r.Time = time.Time{}
		r.extra.Satellites = nil
		return false
	}
	r.Absent = false
	r.Lat, r.Lon = place.Lat, place.Lon
	r.Speed = speed
	r.Course = int(flags & (north - 1))
	r.Valid = flags&hasFix != 0
	if flags&hasIgnitionBit != 0 {
		r.setIgnition(flags&ignition != 0)
	}
	return true
}

func degrees(b []byte, negative bool) float64 {
	n := int64(be.Uint32(b))
	if negative {
		n = -n
	}
	return float64(n) / perDegree
}

func (r *report) setIgnition(on bool) {
	r.Ignition = device.IgnitionOf(on)
	r.extra.Ignition = &on
}

// volts reads a voltage in hundredths of a volt.
func volts(b []byte) *float64 { return new(float64(be.Uint16(b)) / 100) }

// keep puts a part of the frame that is not understood in the details, unless it is empty.
func (r *report) keep(part string, value []byte) {
	if len(value) == 0 {
		return
	}
	if r.extra.Unknown == nil {
		r.extra.Unknown = make(map[string]string)
	}
	r.extra.Unknown[part] += r.device.Skip(fmt.Sprintf("%s of type 0x%02X", part, r.frame.Header[0]), value)
}

// position returns the finished report. A place carries the code of a heartbeat's alarm, once,
// for those who read only positions. That alarm has been an event already, so Alarms leaves it out.
func (r *report) position() device.Position {
	s := sessionOf(r.device)
	if !r.Absent && s.heartbeatAlarm != 0 && (r.Alarm == 0 || r.Alarm == s.heartbeatAlarm) {
		r.setAlarmCode(s.heartbeatAlarm)
		s.heartbeatAlarm = 0
	}
	return r.Position
}

// send publishes the report. The answer, which may be nil, follows once it is stored.
func (r *report) send(answer []byte) error { return r.device.Report(r.frame, answer, r.position()) }

// sendMalformed ends a frame whose place is unreadable, but saves its alarms. It answers
// the frame in any case, because a retransmission would be just as malformed.
func (r *report) sendMalformed(answer []byte) error {
	if r.Alarms == 0 {
		r.device.Write(answer)
	} else if err := r.send(answer); err != nil {
		return err
	}
	return device.Malformed
}
