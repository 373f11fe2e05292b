package jt808

import (
	"fmt"

	"github.com/mooring/mooring/pkg/device"
)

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

	BatteryPercent *int              `json:"battery_percent,omitempty"`
	BatteryVolts   *float64          `json:"battery_volts,omitempty"`
	SupplyVolts    *float64          `json:"supply_volts,omitempty"`
	Charging       *bool             `json:"charging,omitempty"`
	ICCID          string            `json:"iccid,omitempty"`
	Unknown        map[string]string `json:"unknown,omitempty"`

	lasting     device.Alarms // from items that are status bits
	announced   device.Alarms // from items that are events
	switchedOff bool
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

// parseItems reads a list of id (1), length (1) and value. An item that runs past the
// end is no error, because vendors append data of their own.
func parseItems(d *device.Device, b []byte) *items {
	found := new(items)
	rest := eachItem(b, func(id byte, v []byte) {
		if !found.read(id, v) && !found.readMakers(d, id, v) {
			found.keepItem(d, id, v)
		}
	})
	found.keep(d, "end", rest)
	return found
}

// eachItem visits the items in a list of id (1), length (1) and value. It returns the bytes at the end that are no whole item.
func eachItem(b []byte, visit func(id byte, v []byte)) []byte {
	for len(b) >= 2 && len(b) >= 2+int(b[1]) {
		end := 2 + int(b[1])
		visit(b[0], b[2:end])
		b = b[end:]
	}
	return b
}

// keep puts a part that is not understood in the details, unless it is empty.
func (i *items) keep(d *device.Device, part string, v []byte) {
	if len(v) == 0 {
		return
	}
	if i.Unknown == nil {
		i.Unknown = make(map[string]string)
	}
	i.Unknown[part] += d.Skip("item "+part, v)
}

func (i *items) keepItem(d *device.Device, id byte, v []byte) {
	i.keep(d, fmt.Sprintf("0x%02X", id), v)
}

// A shape is an item's id and length. Vendors reuse ids, so it takes both to know an item.
type shape struct {
	id   uint16
	size int
}

// read stores an item of the standard, and reports whether it was one.
func (i *items) read(id byte, v []byte) bool {
	switch (shape{uint16(id), len(v)}) {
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
	default:
		return false
	}
	return true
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
