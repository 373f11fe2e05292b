package jt808

import (
	"encoding/hex"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

// blockSize is the size of the position block: alarm bits (4), status (4), latitude (4), longitude (4),
// altitude (2), speed (2), course (2) and time (6).
const blockSize = 28

const timeSize = 6

// Bits of a position's status.
const (
	ignition = 1 << iota
	hasFix
	south
	west
)

// details holds the parts of a position that are specific to JT/T 808.
type details struct {
	Altitude int      `json:"altitude"`
	Ignition bool     `json:"ignition"`
	Status   uint32   `json:"status"`
	Alarms   []string `json:"alarms,omitempty"`
	Stored   bool     `json:"stored,omitempty"`
	*items
}

// parsePosition reads a position block and the items after it. If the coordinates are impossible, ok
// is false, and p is what remains without a place.
func parsePosition(d *device.Device, b []byte, stored bool) (p device.Position, ok bool) {
	if len(b) < blockSize {
		return p, false
	}
	status := be.Uint32(b[4:])
	extra := &details{Altitude: int(int16(be.Uint16(b[16:]))), Ignition: status&ignition != 0, Status: status, Stored: stored}
	p = parsePlace(b[4:])
	p.Time = parseTime(b[22:blockSize], d.Zone())
	p.Speed = float64(be.Uint16(b[18:])) / 10
	p.Course = int(be.Uint16(b[20:]))
	p.Details = extra
	if len(b) > blockSize {
		extra.items = parseItems(d, b[blockSize:])
	}
	readAlarms(d, &p, be.Uint32(b), extra)
	return checkPlace(p)
}

// parsePlace reads a status (4), a latitude (4) and a longitude (4).
func parsePlace(b []byte) device.Position {
	status := be.Uint32(b)
	return device.Position{
		Lat:      degrees(b[4:], status&south != 0),
		Lon:      degrees(b[8:], status&west != 0),
		Valid:    status&hasFix != 0,
		Ignition: device.IgnitionOf(status&ignition != 0),
	}
}

// checkPlace takes the place out of a position whose coordinates are impossible, so that its alarms can still be reported.
func checkPlace(p device.Position) (_ device.Position, ok bool) {
	if p.Possible() {
		return p, true
	}
	p.Lat, p.Lon = 0, 0
	p.Valid = false
	p.Absent = true
	return p, false
}

// degrees reads a coordinate. The sign comes from the status bits alone, even if the tracker has sent a negative number.
func degrees(b []byte, negative bool) float64 {
	n := int64(int32(be.Uint32(b)))
	if (n < 0) != negative {
		n = -n
	}
	return float64(n) / 1e6
}

// parseBCD reads a number of two decimal digits a byte. It returns -1 if b holds another digit.
func parseBCD(b []byte) (n int) {
	for _, c := range b {
		if c>>4 > 9 || c&15 > 9 {
			return -1
		}
		n = n*100 + int(c>>4*10+c&15)
	}
	return n
}

// parseTime reads YYMMDDhhmmss in BCD.
func parseTime(bcd []byte, zone *time.Location) time.Time {
	var n [timeSize]int
	for i := range n {
		n[i] = parseBCD(bcd[i : i+1])
		if n[i] < 0 {
			return time.Time{}
		}
	}
	return device.Date(2000+n[0], n[1], n[2], n[3], n[4], n[5], zone)
}

func appendTime(b []byte, t time.Time) []byte {
	// Decoding decimal digits as hexadecimal gives BCD, and cannot fail.
	b, _ = hex.AppendDecode(b, t.AppendFormat(make([]byte, 0, 12), "060102150405"))
	return b
}

// report publishes one position, and answers its frame once that is stored. If the place was
// unreadable, the answer says so, but the frame's alarms are stored first.
func report(d *device.Device, f device.Frame, p device.Position, ok bool) error {
	if !ok && p.Alarms == 0 {
		return reject(d, f, malformed, device.Malformed)
	}
	result, fault := byte(success), error(nil)
	if !ok {
		result, fault = malformed, device.Malformed
	}
	var frames []byte
	if !header(f.Header).isAnswer() {
		frames = answer(d, f, result)
	}
	if header(f.Header).id() == idPosition {
		frames = appendConfirmation(frames, d, f, p.Alarm)
	}
	if err := d.Report(f, frames, p); err != nil {
		return err
	}
	return fault
}

func onPosition(d *device.Device, f device.Frame) error {
	p, ok := parsePosition(d, f.Body, false)
	return report(d, f, p, ok)
}

// onBatch handles a count (2), whether the positions are sent late (1), and entries of length (2) and position.
func onBatch(d *device.Device, f device.Frame) error {
	if len(f.Body) < 3 {
		return reject(d, f, malformed, device.Malformed)
	}
	var entries [][]byte
	for b := f.Body[3:]; len(b) >= 2; {
		end := min(2+int(be.Uint16(b)), len(b))
		entries = append(entries, b[2:end])
		b = b[end:]
	}
	return reportBatch(d, f, entries, int(be.Uint16(f.Body)), f.Body[2] == 1)
}

// onMakerBatch handles entries of length (1) and position. A short body is a battery's percentage (1) and a time instead.
func onMakerBatch(d *device.Device, f device.Frame) error {
	if len(f.Body) == 1+timeSize {
		found := new(items)
		found.readBatteryPercent(f.Body[0])
		return report(d, f, device.Position{Absent: true, Time: parseTime(f.Body[1:], d.Zone()), Details: found}, true)
	}
	var entries [][]byte
	for b := f.Body; len(b) > 0; {
		end := min(1+int(b[0]), len(b))
		entries = append(entries, b[1:end])
		b = b[end:]
	}
	return reportBatch(d, f, entries, len(entries), false)
}

// reportBatch publishes the entries that can be read, whatever the batch's count says,
// because a retransmission would not repair the others.
func reportBatch(d *device.Device, f device.Frame, entries [][]byte, count int, stored bool) error {
	var positions []device.Position
	var readable int
	var alarmBits int64
	for _, entry := range entries {
		p, ok := parsePosition(d, entry, stored)
		if ok {
			readable++
		}
		if ok || p.Alarms != 0 {
			positions = append(positions, p)
			alarmBits |= p.Alarm
		}
	}
	if len(positions) == 0 && count > 0 {
		return reject(d, f, malformed, device.Malformed)
	}
	frames := answer(d, f, success)
	if !stored { // To confirm an old alarm could clear a new one that has not been reported yet.
		frames = appendConfirmation(frames, d, f, alarmBits)
	}
	if err := d.Report(f, frames, positions...); err != nil {
		return err
	}
	if readable < count {
		return device.Malformed
	}
	return nil
}
