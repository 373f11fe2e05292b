package gt06

import (
	"time"

	"github.com/mooring/mooring/pkg/device"
)

const (
	gpsSize = 18
	// perDegree is the unit of coordinates.
	perDegree = 1_800_000
)

// Flags of the GPS block, above the course.
const (
	north = 1 << (10 + iota)
	west
	fixed
	_
	tellsIgnition
	ignition
)

var alarmNames = map[int64]string{
	1: "sos", 2: "power-cut", 3: "vibration", 4: "fence-entered", 5: "fence-left", 6: "overspeed", 9: "moved",
	0x0e: "power-low", 0x0f: "power-low", 0x11: "switched-off", 0x13: "tampering", 0x14: "door",
}

// stateAlarms turns the alarms that the state byte can hold into the codes of the alarm byte.
var stateAlarms = [8]int64{1: 3, 2: 2, 3: 0x0e, 4: 1}

// details are what a position holds beside the fields of every protocol.
type details struct {
	Satellites int      `json:"satellites"`
	Ignition   *bool    `json:"ignition,omitempty"`
	Alarms     []string `json:"alarms,omitempty"`
	Cell       *cell    `json:"cell,omitempty"`
	Reason     *int     `json:"reason,omitempty"`
	Stored     bool     `json:"stored,omitempty"`
	Mileage    *uint32  `json:"mileage,omitempty"`
	*health
}

type cell struct {
	Country int `json:"country"`
	Network int `json:"network"`
	Area    int `json:"area"`
	ID      int `json:"id"`
}

// health is the body of a heartbeat, and the end of an alarm. Its numbers are as sent: models differ in scale.
type health struct {
	Armed    bool `json:"armed"`
	Ignition bool `json:"ignition"`
	Charging bool `json:"charging"`
	Tracking bool `json:"tracking"`
	RelayCut bool `json:"relay_cut"`
	Battery  int  `json:"battery"`
	Signal   int  `json:"signal"`

	Alarm int64 `json:"alarm,omitempty"`
}

func parseHealth(b []byte) *health {
	if len(b) < 3 {
		return nil
	}
	bit := func(n int) bool { return b[0]>>n&1 != 0 }
	h := &health{bit(0), bit(1), bit(2), bit(6), bit(7), int(b[1]), int(b[2]), stateAlarms[b[0]>>3&7]}
	if len(b) > 3 && b[3] != 0 {
		h.Alarm = int64(b[3])
	}
	return h
}

// parseGPS reads the block that starts a body. It is all that a position needs.
func parseGPS(b []byte, zone *time.Location) (p device.Position, more *details, ok bool) {
	if len(b) < gpsSize {
		return p, nil, false
	}
	flags := be.Uint16(b[16:])
	more = &details{Satellites: int(b[6] & 15)}
	if flags&tellsIgnition != 0 {
		more.Ignition = new(flags&ignition != 0)
	}
	p = device.Position{
		Time: device.Date(2000+int(b[0]), int(b[1]), int(b[2]), int(b[3]), int(b[4]), int(b[5]), zone),
		Lat:  degrees(b[7:], flags&north == 0), Lon: degrees(b[11:], flags&west != 0),
		Speed: float64(b[15]), Course: int(flags & (north - 1)), Valid: flags&fixed != 0, Details: more,
	}
	return p, more, p.Possible()
}

func degrees(b []byte, negative bool) float64 {
	n := int64(be.Uint32(b))
	if negative {
		n = -n
	}
	return float64(n) / perDegree
}

// parseCell returns the cell block at the start of b, if there is one, and what follows it.
func parseCell(b []byte) (*cell, []byte) {
	const wideNetwork = 1 << 15
	if len(b) < 8 || b[0]>>7 != 0 && len(b) < 9 {
		return nil, nil
	}
	c := &cell{Country: int(be.Uint16(b) &^ wideNetwork), Network: int(b[2])}
	if be.Uint16(b)&wideNetwork != 0 {
		c.Network, b = int(be.Uint16(b[2:])), b[1:]
	}
	c.Area, c.ID = int(be.Uint16(b[3:])), int(be.Uint32(b[4:])&0xffffff)
	return c, b[8:]
}

func onPosition(d *device.Device, f device.Frame) error {
	p, more, ok := parseGPS(f.Body, d.Zone())
	if !ok {
		return device.Malformed
	}
	var rest []byte
	more.Cell, rest = parseCell(f.Body[gpsSize:])
	if f.Header[0] == typeNewPosition && len(rest) >= 3 {
		more.Ignition, more.Reason, more.Stored = new(rest[0] != 0), new(int(rest[1])), rest[2] == 1
		if len(rest) >= 7 {
			more.Mileage = new(be.Uint32(rest[3:]))
		}
	}
	return d.Report(f, nil, p)
}

func onAlarm(d *device.Device, f device.Frame) error {
	p, more, ok := parseGPS(f.Body, d.Zone())
	if !ok {
		d.Write(ack(f)) // it would be no better the next time
		return device.Malformed
	}
	// The cell block's length is passed over: terminals give 0, 8 or 9 for the same block.
	rest := f.Body[min(gpsSize+1, len(f.Body)):]
	if len(rest) >= 8 {
		more.Cell, rest = parseCell(rest)
	}
	more.health = parseHealth(rest)
	if more.health != nil {
		sessionOf(d).health = more.health
		p.Alarm, more.Ignition = more.Alarm, &more.health.Ignition
	}
	if name, ok := alarmNames[p.Alarm]; ok {
		more.Alarms = []string{name}
	}
	return d.Report(f, ack(f), p)
}
