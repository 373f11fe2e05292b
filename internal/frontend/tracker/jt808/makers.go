package jt808

import (
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/mooring/mooring/pkg/device"
)

// cameraAlarms holds the events in item 0xE8 of a JC camera that are alarms. Other models have a reading under that id.
var cameraAlarms = map[uint16]device.Alarms{0x0c01: device.SOS, 0x0c0e: device.PowerCut, 0x0c0f: device.LowBattery, 0x0403: device.Overspeed}

// alarmsOfBits returns the alarm at index n for each bit n that is set.
func alarmsOfBits(bits uint32, alarms ...device.Alarms) (set device.Alarms) {
	for n, alarm := range alarms {
		if bits>>n&1 != 0 {
			set |= alarm
		}
	}
	return set
}

// readMakers stores an item that makers have added to the standard, and reports whether it knows that item.
func (i *items) readMakers(d *device.Device, id byte, v []byte) bool {
	switch (shape{uint16(id), len(v)}) {
	case shape{0x06, 1}, shape{0xd4, 1}, shape{0xe1, 1}, shape{0xe9, 1}, shape{0xfe, 1}:
		return i.readBatteryPercent(v[0])
	case shape{0xe4, 2}:
		i.Charging = new(v[0] == 0)
		return i.readBatteryPercent(v[1])
	case shape{0x56, 2}:
		return v[0] <= 10 && i.readBatteryPercent(v[0]*10)
	case shape{0x69, 2}, shape{0xd5, 2}:
		i.BatteryVolts = new(float64(be.Uint16(v)) / 100)
	case shape{0x82, 2}, shape{0xd3, 2}, shape{0xe1, 2}, shape{0xfe, 2}:
		i.SupplyVolts = new(float64(be.Uint16(v)) / 10)
	case shape{0x57, 8}:
		i.lasting |= alarmsOfBits(uint32(v[0]), device.HarshAcceleration, device.HarshBraking, device.HarshTurn)
	case shape{0xd0, 4}:
		i.lasting |= alarmsOfBits(be.Uint32(v)>>3, device.Vibration)
	case shape{0xe7, 8}:
		i.lasting |= alarmsOfBits(uint32(v[1]), device.Vibration, device.SOS, device.SOS, device.SOS)
	default:
		return i.readVariable(d, id, v)
	}
	return true
}

// readVariable is readMakers for the items whose length varies.
func (i *items) readVariable(d *device.Device, id byte, v []byte) bool {
	const listMark = 0x7c
	switch {
	case id == 0xe8 && len(v) >= 2 && d.Option(optionModel) == "jc":
		alarm := cameraAlarms[be.Uint16(v)]
		i.announced |= alarm
		return alarm != 0
	case id == 0xeb:
		return i.readList(d, v)
	case id == 0xfe && len(v) > 2 && v[0] == listMark:
		rest := eachItem(v[1:], func(inner byte, v []byte) {
			if inner == 0x01 && len(v) == 4 {
				i.lasting |= alarmsOfBits(be.Uint32(v), device.HarshAcceleration, device.HarshBraking, device.HarshTurn, device.Accident, device.Tamper)
			} else {
				i.keep(d, fmt.Sprintf("0xFE/0x%02X", inner), v)
			}
		})
		i.keepItem(d, id, rest)
		return true
	}
	return false
}

// readBatteryPercent reports whether a byte is a percentage, or the mark of a battery that is charging.
func (i *items) readBatteryPercent(n byte) bool {
	switch {
	case n == 0xff:
		i.Charging = new(true)
	case n <= 100:
		i.BatteryPercent = new(int(n))
	default:
		return false
	}
	return true
}

// readList reads item 0xEB, a list of length (2), id (2) and value, where the length counts the id.
// Some makers put other data there, so it reads nothing unless the whole item is such a list.
func (i *items) readList(d *device.Device, b []byte) bool {
	var entries [][]byte
	for len(b) > 0 {
		if len(b) < 4 || be.Uint16(b) < 2 || int(be.Uint16(b)) > len(b)-2 {
			return false
		}
		end := 2 + int(be.Uint16(b))
		entries = append(entries, b[2:end])
		b = b[end:]
	}
	for _, entry := range entries {
		id, v := be.Uint16(entry), entry[2:]
		if !i.readListEntry(id, v) {
			i.keep(d, fmt.Sprintf("0xEB/0x%04X", id), v)
		}
	}
	return true
}

// readListEntry reports whether it knows an entry of item 0xEB. In those that are bits, a clear bit is an alarm.
func (i *items) readListEntry(id uint16, v []byte) bool {
	switch (shape{id, len(v)}) {
	case shape{0x0089, 4}:
		i.switchedOff = be.Uint32(v)&1 == 0
		i.lasting |= alarmsOfBits(^be.Uint32(v)>>12, device.Removed)
	case shape{0x00c5, 4}:
		i.lasting |= alarmsOfBits(^be.Uint32(v)>>6, device.Vibration)
	case shape{0x00c6, 1}:
		if v[0] == 3 || v[0] == 4 {
			i.lasting |= device.LowBattery
		}
	case shape{0x00a8, 1}, shape{0x00e1, 1}:
		return i.readBatteryPercent(v[0])
	case shape{0x002d, 2}:
		i.BatteryVolts = new(float64(be.Uint16(v)) / 1000)
	case shape{0x002d, 4}:
		i.BatteryVolts = new(float64(be.Uint32(v)) / 1000)
	case shape{0x00b2, 10}:
		i.ICCID = strings.TrimRight(hex.EncodeToString(v), "f")
	default:
		return false
	}
	return true
}
