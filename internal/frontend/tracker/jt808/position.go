package jt808

import (
	"time"

	"github.com/mooring/mooring/pkg/device"
)

// blockSize is the size of the position block: alarm bits (4), status (4), latitude (4), longitude (4),
// altitude (2), speed (2), course (2) and time (6).
const blockSize = 28

// Bits of a position's status.
const (
	ignition = 1 << iota
	hasFix
	south
	west
)

// alarmNames holds the name of each alarm bit, the lowest first.
var alarmNames = [32]string{
	"sos", "overspeed", "fatigue", "danger", "gnss-fault", "antenna-cut", "antenna-short", "power-low",
	"power-cut", "display-fault", "speech-fault", "camera-fault",
	"card-fault", "overspeed-warning", "fatigue-warning", "violation",
	"tyre-pressure", "blind-spot", "driving-time", "parked-too-long", "area", "route", "section-time", "off-route",
	"speed-sensor-fault", "fuel", "theft", "illegal-ignition", "moved", "collision", "rollover", "door",
}

// details holds the parts of a position that are specific to JT/T 808.
type details struct {
	Altitude int      `json:"altitude"`
	Ignition bool     `json:"ignition"`
	Status   uint32   `json:"status"`
	Alarms   []string `json:"alarms,omitempty"`
	Stored   bool     `json:"stored,omitempty"`
	*items
}

// items holds the optional items that may follow the position block.
type items struct {
	Odometer      *float64 `json:"odometer,omitempty"`
	Fuel          *float64 `json:"fuel,omitempty"`
	RecorderSpeed *float64 `json:"recorder_speed,omitempty"`
	AlarmEvent    *int     `json:"alarm_event,omitempty"`
	TyrePressures []int    `json:"tyre_pressures,omitempty"`
	Temperature   *int     `json:"temperature,omitempty"`
	Overspeed     *place   `json:"overspeed,omitempty"`
	Area          *place   `json:"area,omitempty"`
	Section       *section `json:"section,omitempty"`
	Signals       *uint32  `json:"signals,omitempty"`
	IO            *int     `json:"io,omitempty"`
	Analogue      []int    `json:"analogue,omitempty"`
	Signal        *int     `json:"signal,omitempty"`
	Satellites    *int     `json:"satellites,omitempty"`
}

// A place is the area or route that an alarm refers to.
type place struct {
	Kind    int    `json:"kind"`
	ID      uint32 `json:"id,omitempty"`
	Leaving bool   `json:"leaving,omitempty"`
}

// A section is a part of a route that took too long or too short a time to drive.
type section struct {
	ID      uint32 `json:"id"`
	Seconds int    `json:"seconds"`
	TooLong bool   `json:"too_long"`
}

func parsePosition(b []byte, zone *time.Location, stored bool) (p device.Position, ok bool) {
	if len(b) < blockSize {
		return p, false
	}
	alarm := be.Uint32(b)
	status := be.Uint32(b[4:])
	extra := &details{
		Altitude: int(int16(be.Uint16(b[16:]))), Ignition: status&ignition != 0, Status: status,
		Stored: stored, items: parseItems(b[blockSize:]),
	}
	for bit := 0; alarm>>bit != 0; bit++ {
		if alarm>>bit&1 != 0 {
			extra.Alarms = append(extra.Alarms, alarmNames[bit])
		}
	}
	p = device.Position{
		Time:    parseTime(b[22:blockSize], zone),
		Lat:     degrees(b[8:], status&south != 0),
		Lon:     degrees(b[12:], status&west != 0),
		Speed:   float64(be.Uint16(b[18:])) / 10,
		Course:  int(be.Uint16(b[20:])),
		Valid:   status&hasFix != 0,
		Alarm:   int64(alarm),
		Details: extra,
	}
	return p, p.Possible()
}

// degrees reads a coordinate. The sign comes from the status bits alone, even if the tracker has sent a negative number.
func degrees(b []byte, negative bool) float64 {
	n := int64(int32(be.Uint32(b)))
	if (n < 0) != negative {
		n = -n
	}
	return float64(n) / 1e6
}

func parseTime(bcd []byte, zone *time.Location) time.Time {
	var n [6]int
	for i, c := range bcd {
		if c>>4 > 9 || c&15 > 9 {
			return time.Time{}
		}
		n[i] = int(c>>4*10 + c&15)
	}
	return device.Date(2000+n[0], n[1], n[2], n[3], n[4], n[5], zone)
}

// parseItems reads a list of id (1), length (1) and value. It stops without an error at an item
// that runs past the end, because vendors append data of their own.
func parseItems(b []byte) *items {
	if len(b) == 0 {
		return nil
	}
	found := new(items)
	for len(b) >= 2 && len(b) >= 2+int(b[1]) {
		end := 2 + int(b[1])
		found.read(b[0], b[2:end])
		b = b[end:]
	}
	return found
}

// read stores one item. It ignores an item whose length is wrong for its id, because vendors reuse ids.
func (i *items) read(id byte, v []byte) {
	type shape struct {
		id   byte
		size int
	}
	switch (shape{id, len(v)}) {
	case shape{0x01, 4}:
		i.Odometer = new(float64(be.Uint32(v)) / 10)
	case shape{0x02, 2}:
		i.Fuel = new(float64(be.Uint16(v)) / 10)
	case shape{0x03, 2}:
		i.RecorderSpeed = new(float64(be.Uint16(v)) / 10)
	case shape{0x04, 2}:
		i.AlarmEvent = new(int(be.Uint16(v)))
	case shape{0x05, 30}:
		i.TyrePressures = make([]int, len(v))
		for n, pressure := range v {
			i.TyrePressures[n] = int(pressure)
		}
	case shape{0x06, 2}:
		i.Temperature = new(celsius(be.Uint16(v)))
	case shape{0x11, 1}:
		i.Overspeed = &place{Kind: int(v[0])}
	case shape{0x11, 5}:
		i.Overspeed = &place{Kind: int(v[0]), ID: be.Uint32(v[1:])}
	case shape{0x12, 6}:
		i.Area = &place{Kind: int(v[0]), ID: be.Uint32(v[1:]), Leaving: v[5] != 0}
	case shape{0x13, 7}:
		i.Section = &section{ID: be.Uint32(v), Seconds: int(be.Uint16(v[4:])), TooLong: v[6] != 0}
	case shape{0x25, 4}:
		i.Signals = new(be.Uint32(v))
	case shape{0x2a, 2}:
		i.IO = new(int(be.Uint16(v)))
	case shape{0x2b, 4}:
		i.Analogue = []int{int(be.Uint16(v[2:])), int(be.Uint16(v))}
	case shape{0x30, 1}:
		i.Signal = new(int(v[0]))
	case shape{0x31, 1}:
		i.Satellites = new(int(v[0]))
	}
}

// celsius reads a temperature, whose top bit means below zero. Some trackers send sign and magnitude,
// and others two's complement. Only the reading that is closer to zero is ever plausible.
func celsius(n uint16) int {
	const sign = 1 << 15
	if n < sign {
		return int(n)
	}
	return -int(min(n-sign, -n))
}

func onPosition(d *device.Device, f device.Frame) error {
	p, ok := parsePosition(f.Body, d.Zone(), false)
	if !ok {
		return reject(d, f, malformed, device.Malformed)
	}
	return d.Report(f, answer(d, f, success), p)
}

// onBatch handles a batch of positions. It publishes the entries that can be read, whatever the
// batch's count says, because a retransmission would not repair the others.
func onBatch(d *device.Device, f device.Frame) error {
	if len(f.Body) < 3 {
		return reject(d, f, malformed, device.Malformed)
	}
	count := int(be.Uint16(f.Body))
	stored := f.Body[2] == 1
	var positions []device.Position
	for b := f.Body[3:]; len(b) >= 2; {
		end := min(2+int(be.Uint16(b)), len(b))
		if p, ok := parsePosition(b[2:end], d.Zone(), stored); ok {
			positions = append(positions, p)
		}
		b = b[end:]
	}
	if len(positions) == 0 && count > 0 {
		return reject(d, f, malformed, device.Malformed)
	}
	if len(positions) < count {
		d.Count(device.Malformed)
	}
	return d.Report(f, answer(d, f, success), positions...)
}
