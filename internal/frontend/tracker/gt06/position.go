package gt06

import (
	"encoding/hex"
	"slices"
	"strings"

	"github.com/mooring/mooring/pkg/device"
)

const (
	cardSize      = 8
	driverKeySize = 6
)

// gpsOffsets holds the types in which something precedes the GPS block: flags, or the IMEI.
var gpsOffsets = map[byte]int{0x34: 4, 0x61: 8}

// unansweredTypes are the positions whose trackers expect no acknowledgement.
var unansweredTypes = []byte{typePosition, typeNewPosition, 0x24, 0x34, 0x38}

// onPosition handles the periodic reports. A position needs only the GPS block; all that follows is optional.
func onPosition(d *device.Device, f device.Frame) error {
	kind := f.Header[0]
	offset := gpsOffsets[kind]
	if len(f.Body) < offset+gpsSize {
		return device.Malformed
	}
	r := newReport(d, f)
	located := r.readGPS(f.Body[offset:])
	if kind == 0x34 {
		r.keep("start", f.Body[:offset])
	}
	r.keep("end", r.readAfterGPS(layoutOf(f), f.Body[offset+gpsSize:]))
	var answer []byte
	if r.Alarms != 0 || !slices.Contains(unansweredTypes, kind) {
		answer = ack(f)
	}
	if !located {
		return r.sendMalformed(answer)
	}
	return r.send(answer)
}

// readAfterGPS reads what follows the GPS block of a periodic report, and returns the bytes that it does not know.
func (r *report) readAfterGPS(l layout, b []byte) []byte {
	switch l {
	case layout{typePosition, 0x24}, layout{typePosition, 0x2b}:
		r.readCell(b[:8], cell2G)
		return r.readSupplyStatus(l, b[8:])
	case layout{typePosition, 0x29}:
		return r.readCardReader(r.readCell(b, cell2G))
	case layout{typeNewPosition, 0x2f}:
		return r.readMileage(r.readUpload(r.readCell(b, cell3G)))
	case layout{0x17, 0x28}:
		r.readCell(b[:8], cell2G)
		r.readCard(b[8:][:cardSize])
		return b[8+cardSize:]
	case layout{0x36, 0x35}:
		end := len(b) - cardSize
		r.readCard(b[end:])
		return r.readMileage(r.readUpload(r.readCell(b[:end], cell3G)))
	case layout{0xa2, 0x40}:
		r.readCell(b[:15], cell4G)
		// The state (1), supply (2), battery (1), signal (1), alarm (1) and language (1) follow a byte for the kind of network.
		status := b[16:]
		r.extra.SupplyVolts = volts(status[1:])
		r.readStatus(slices.Concat(status[:1], status[3:7]), periodic)
		return status[7:]
	}
	switch l.kind {
	case typeNewPosition, 0x2d:
		return r.readMileage(r.readUpload(r.readCell(b, cell2G)))
	case 0xa0:
		return r.readMileage(r.readUpload(r.readCell(b, cell4G)))
	case 0x37:
		return r.readUpload(r.readCell(b, cell2G))
	case typePosition, 0x1e, 0x24:
		return r.readCell(b, cell2G)
	case 0x11:
		return r.readCell(b, cellWide)
	case 0x61:
		end := max(len(b)-driverKeySize, 0)
		r.readCard(b[end:])
		return r.readCell(b[:end], cell3G)
	}
	return b
}

// readUpload reads the ignition (1), the reason for the report (1) and whether it is sent late (1).
func (r *report) readUpload(b []byte) []byte {
	if len(b) < 3 {
		return b
	}
	r.setIgnition(b[0] != 0)
	r.extra.Reason = new(int(b[1]))
	r.extra.Stored = b[2] == 1
	return b[3:]
}

// readMileage reads the distance driven (4), which most models count in metres.
func (r *report) readMileage(b []byte) []byte {
	if len(b) < 4 {
		return b
	}
	r.extra.Mileage = new(be.Uint32(b))
	r.extra.Odometer = new(float64(*r.extra.Mileage) / 1000)
	return b[4:]
}

// readCard reads the number of a driver's card or key, which is all zeros if none was presented.
func (r *report) readCard(b []byte) {
	if number := hex.EncodeToString(b); strings.Trim(number, "0") != "" {
		r.extra.Card = number
	}
}

// readCardReader reads the mileage (4), the length (1) and text of a driver's card, and an alarm flag (1).
func (r *report) readCardReader(b []byte) []byte {
	b = r.readMileage(b)
	if len(b) == 0 || len(b) < 1+int(b[0])+1 {
		return b
	}
	end := 1 + int(b[0])
	r.extra.Card = strings.TrimSpace(string(b[1:end]))
	r.Lasting = device.Other
	if b[end] != 0 {
		r.raise(device.Other, b[end])
	}
	return b[end+1:]
}

// longAlarms holds the alarm codes of a long frame of type 0x33.
var longAlarms = map[byte]device.Alarms{0xa2: device.LowBattery, 0xa3: device.LowBattery, 0xa4: device.Other, 0xa5: device.Door}

// onLongPosition handles the long frames of types 0x32 and 0x33. After the time come four parts, each
// behind a byte with its length, which may be 0: the rest of the GPS block, a cell, more cells and Wi-Fi networks. A code follows.
func onLongPosition(d *device.Device, f device.Frame) error {
	b := f.Body
	answer := encodeLong(f.Header[0], nil, uint16(f.Serial))
	r := newReport(d, f)
	if len(b) <= timeSize || (b[timeSize] != 0 && len(b) <= gpsSize) {
		return r.sendMalformed(answer)
	}
	readable := true
	if b[timeSize] == 0 {
		r.readTime(b)
		b = b[timeSize+1:]
	} else {
		readable = r.readGPS(slices.Concat(b[:timeSize], b[timeSize+1:gpsSize+1]))
		b = b[gpsSize+1:]
	}
	parts := []string{"cell", "cells", "wifi"}
	for len(parts) > 0 && len(b) > 0 && len(b) > int(b[0]) {
		value := b[1 : 1+int(b[0])]
		b = b[1+len(value):]
		if parts[0] == "cell" && len(value) == 9 {
			value = r.readCell(value, cell2G)
		}
		r.keep(parts[0], value)
		parts = parts[1:]
	}
	if f.Header[0] == 0x33 && len(parts) == 0 && len(b) > 0 {
		r.announce(longAlarms, b[0])
		b = b[1:]
	}
	r.keep("end", b)
	if !readable {
		return r.sendMalformed(answer)
	}
	return r.send(answer)
}
