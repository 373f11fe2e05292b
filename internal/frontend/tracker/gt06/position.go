package gt06

import (
	"time"

	"github.com/mooring/mooring/pkg/device"
)

const (
	// gpsSize is the size of the GPS block: time (6), satellites (1), latitude (4), longitude (4), speed (1) and flags (2).
	gpsSize = 18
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

var alarmNames = map[int64]string{
	1: "sos", 2: "power-cut", 3: "vibration", 4: "fence-entered", 5: "fence-left", 6: "overspeed", 9: "moved",
	0x0e: "power-low", 0x0f: "power-low", 0x11: "switched-off", 0x13: "tampering", 0x14: "door",
}

// stateAlarms maps the three alarm bits of the state byte to the codes that the alarm byte uses.
var stateAlarms = [8]int64{1: 3, 2: 2, 3: 0x0e, 4: 1}

// details holds the parts of a position that are specific to GT06.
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

// A cell identifies the mobile network's cell that the tracker is using.
type cell struct {
	Country int `json:"country"`
	Network int `json:"network"`
	Area    int `json:"area"`
	ID      int `json:"id"`
}

// health is the tracker's status, which is the body of a heartbeat and the end of an alarm.
// Battery and Signal are passed on as sent, because their scale differs between models.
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

// parseHealth reads the state byte, the battery, the signal and an optional alarm byte. It returns nil if b is too short.
func parseHealth(b []byte) *health {
	if len(b) < 3 {
		return nil
	}
	bit := func(n int) bool { return b[0]>>n&1 != 0 }
	h := &health{
		Armed: bit(0), Ignition: bit(1), Charging: bit(2), Tracking: bit(6), RelayCut: bit(7),
		Battery: int(b[1]), Signal: int(b[2]), Alarm: stateAlarms[b[0]>>3&7],
	}
	if len(b) > 3 && b[3] != 0 {
		h.Alarm = int64(b[3])
	}
	return h
}

// parseGPS reads the GPS block at the start of a body. A position needs only that block; all that follows is optional.
func parseGPS(b []byte, zone *time.Location) (p device.Position, extra *details, ok bool) {
	if len(b) < gpsSize {
		return p, nil, false
	}
	flags := be.Uint16(b[16:])
	extra = &details{Satellites: int(b[6] & 15)}
	if flags&hasIgnitionBit != 0 {
		extra.Ignition = new(flags&ignition != 0)
	}
	p = device.Position{
		Time:    device.Date(2000+int(b[0]), int(b[1]), int(b[2]), int(b[3]), int(b[4]), int(b[5]), zone),
		Lat:     degrees(b[7:], flags&north == 0),
		Lon:     degrees(b[11:], flags&west != 0),
		Speed:   float64(b[15]),
		Course:  int(flags & (north - 1)),
		Valid:   flags&hasFix != 0,
		Details: extra,
	}
	return p, extra, p.Possible()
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
	const wideNetwork = 1 << 15 // set in the country code if the network code takes two bytes
	if len(b) < 8 {
		return nil, nil
	}
	c := &cell{Country: int(be.Uint16(b) &^ wideNetwork), Network: int(b[2])}
	if be.Uint16(b)&wideNetwork != 0 {
		if len(b) < 9 {
			return nil, nil
		}
		c.Network = int(be.Uint16(b[2:]))
		b = b[1:]
	}
	c.Area = int(be.Uint16(b[3:]))
	c.ID = int(be.Uint32(b[4:]) & 0xffffff)
	return c, b[8:]
}

func onPosition(d *device.Device, f device.Frame) error {
	p, extra, ok := parseGPS(f.Body, d.Zone())
	if !ok {
		return device.Malformed
	}
	var rest []byte
	extra.Cell, rest = parseCell(f.Body[gpsSize:])
	if f.Header[0] == typeNewPosition && len(rest) >= 3 {
		extra.Ignition = new(rest[0] != 0)
		extra.Reason = new(int(rest[1]))
		extra.Stored = rest[2] == 1
		if len(rest) >= 7 {
			extra.Mileage = new(be.Uint32(rest[3:]))
		}
	}
	return d.Report(f, nil, p)
}

func onAlarm(d *device.Device, f device.Frame) error {
	p, extra, ok := parseGPS(f.Body, d.Zone())
	if !ok {
		d.Write(ack(f)) // acknowledge it anyway, because a retransmission would be just as malformed
		return device.Malformed
	}
	// Skip the cell block's length byte, because trackers give 0, 8 or 9 for the same block.
	rest := f.Body[min(gpsSize+1, len(f.Body)):]
	if len(rest) >= 8 {
		extra.Cell, rest = parseCell(rest)
	}
	extra.health = parseHealth(rest)
	if extra.health != nil {
		sessionOf(d).health = extra.health
		p.Alarm = extra.Alarm
		extra.Ignition = &extra.health.Ignition
	}
	if name, ok := alarmNames[p.Alarm]; ok {
		extra.Alarms = []string{name}
	}
	return d.Report(f, ack(f), p)
}
