package gt06

import (
	"slices"

	"github.com/mooring/mooring/pkg/device"
)

// onAlarm handles the frames of a GPS block, a cell block and a status.
func onAlarm(d *device.Device, f device.Frame) error {
	r := newReport(d, f)
	located := r.readGPS(f.Body)
	if len(f.Body) > gpsSize {
		r.keep("end", r.readAlarm(layoutOf(f), f.Body[gpsSize:]))
	}
	if !located {
		return r.sendMalformed(ack(f))
	}
	return r.send(ack(f))
}

// readAlarm reads what follows the GPS block of an alarm, and returns the bytes that it does not know.
// A status that is read one byte off gives false alarms, so each layout says where it is.
func (r *report) readAlarm(l layout, b []byte) []byte {
	// statusAt reads the cell block behind the length byte, and the status at an offset in the body.
	statusAt := func(offset int, sizes cellSizes, why occasion) []byte {
		offset = min(offset-gpsSize, len(b))
		r.keep("cell", r.readCell(b[1:offset], sizes))
		return r.readStatus(b[offset:], why)
	}
	switch l {
	case layout{typeAlarm, 0x25}, layout{typeNewAlarm, 0x25}:
		return statusAt(27, cell2G, alarmed)
	case layout{typeAlarm, 0x2d}, layout{typeNewAlarm, 0x2d}:
		r.readCard(statusAt(27, cell2G, cardOrAlarm))
		return nil
	case layout{typeAlarm, 0x26}:
		if hasWideNetwork(b[1:]) {
			return statusAt(28, cell2G, alarmed)
		}
		return statusAt(28, cell3G, alarmed)
	case layout{typeAlarm, 0x24}:
		r.readCell(b[:8], cell2G)
		return r.readSupplyStatus(l, b[8:])
	case layout{typeAlarm, 0x4a}:
		return r.readStatus(b[64-gpsSize:], alarmed)
	case layout{0x32, 0x27}, layout{0x32, 0x29}:
		return statusAt(29, cellWide, alarmed)
	}

	// In the remaining layouts, the byte after the GPS block says where the status is.
	cellLength := int(b[0])
	hasFence := l.kind == 0x27 || l.kind == 0xa4
	var rest []byte
	switch {
	case l.kind == 0x32:
		return b
	case l.kind == 0x39:
		return r.readRadioAlarm(b)
	case cellLength == 0 && len(b) <= 8: // There is no cell block.
		rest = r.readStatus(b[1:], alarmed)
	case cellLength == 16 || cellLength == 17:
		rest = statusAt(gpsSize+cellLength, cell4G, alarmed)
	case cellLength == 10 || (cellLength == 9 && hasFence):
		rest = statusAt(gpsSize+cellLength, cell2G, alarmed)
	case slices.Contains([]int{0, 8, 9}, cellLength): // Trackers give any of these for the same block.
		rest = r.readStatus(r.readCell(b[1:], cell2G), alarmed)
	default:
		return b
	}
	if !hasFence || len(rest) == 0 {
		return rest
	}
	const noFence = 0xff
	if rest[0] != noFence {
		r.extra.Fence = new(int(rest[0]))
	}
	return rest[1:]
}

// readRadioAlarm reads the kind of radio (1), a cell block, its signal and a status. From 4G on, the middle two are wider.
func (r *report) readRadioAlarm(b []byte) []byte {
	const first4G = 3
	sizes, signalSize := cell2G, 1
	if b[0] >= first4G {
		sizes, signalSize = cell4G, 2
	}
	b = r.readCell(b[1:], sizes)
	if len(b) < signalSize+statusSize {
		return b
	}
	return r.readStatus(b[signalSize:], alarmed)
}

// onCellAlarm handles an alarm that has a cell block and a status, but no place.
func onCellAlarm(d *device.Device, f device.Frame) error {
	sizes := cell2G
	if f.Header[0] == 0xa5 {
		sizes = cell4G
	}
	r := newReport(d, f)
	status := r.readCell(f.Body, sizes)
	if len(status) == 0 {
		return r.sendMalformed(ack(f))
	}
	r.keep("end", r.readStatus(status, alarmed))
	return r.send(ack(f))
}
