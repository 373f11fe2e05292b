package jt808

import (
	"time"

	"github.com/mooring/mooring/pkg/device"
)

// jointechSize is the size of a Jointech position, before its items:
//
//	DDMMYYhhmmss (6)  latitude (4)  longitude and flags (5)  knots (1)  half the course (1)  signal (1)  satellites (1)
//	odometer (4)  battery (1)  cell id (4)  area (2)  product (1)  status (2)  alarms (2)
const jointechSize = 35

const kmhPerKnot = 1.852

// jointechDetails holds the parts of a position that are specific to Jointech.
type jointechDetails struct {
	Altitude *int          `json:"altitude,omitempty"`
	Product  int           `json:"product"`
	Status   int           `json:"status"`
	Cell     *jointechCell `json:"cell,omitempty"`
	*items
}

type jointechCell struct {
	Area int    `json:"area"`
	ID   uint32 `json:"id"`
}

// jointechAlarms holds the alarm of each bit, the lowest first, for each product.
var jointechAlarms = map[byte][]device.Alarms{
	1: {device.LowBattery},
	2: {device.LowBattery},
	3: {device.Overspeed, device.LowBattery, device.Vibration, device.LowBattery, 0, device.FenceEnter, device.FenceExit},
}

// jointechAnswer returns the answer to a Jointech message, or nil if that asks for none.
func jointechAnswer(h header, result byte) []byte {
	if h.attributes()&answerWanted == 0 {
		return nil
	}
	const bodySize = 3
	b := be.AppendUint16(be.AppendUint16(nil, idJointechAnswer), bodySize)
	b = append(append(b, h.phone()...), byte(h.serial()))
	return appendFrame(nil, append(be.AppendUint16(b, h.id()), result))
}

func onJointech(d *device.Device, f device.Frame) error {
	b := f.Body
	h := header(f.Header)
	if !h.isJointech() { // Another maker's message has the same id.
		return reject(d, f, unsupported, device.UnknownType)
	}
	if len(b) < jointechSize {
		return reject(d, f, malformed, device.Malformed)
	}
	p, readable := parseJointechPlace(b)
	p.Valid = readable && h.id() == idJointechPosition
	p.Absent = !readable
	p.Details = parseJointechDetails(d, b)
	p.Alarm = int64(be.Uint16(b[33:]))
	p.Alarms = alarmsOfBits(uint32(p.Alarm), jointechAlarms[b[30]]...)
	p.Lasting = everyAlarm
	p, possible := checkPlace(p)
	return report(d, f, p, readable && possible)
}

// parseJointechPlace reads the time, the place and the motion. Unlike the standard's, this clock is in UTC.
func parseJointechPlace(b []byte) (p device.Position, ok bool) {
	const isNorth, isEast = 1 << 1, 1 << 2
	p.Time = parseTime([]byte{b[2], b[1], b[0], b[3], b[4], b[5]}, time.UTC)
	lat := parseBCD(b[6:10])
	lon := parseBCD([]byte{b[10], b[11], b[12], b[13], b[14] & 0xf0}) // The flags take the place of a tenth digit.
	knots := parseBCD(b[15:16])
	if lat < 0 || lon < 0 || knots < 0 {
		return p, false
	}
	// The last six digits are ten-thousandths of a minute.
	degrees := func(n int, positive bool) float64 {
		value := float64(n/1e6) + float64(n%1e6)/1e4/60
		if positive || n == 0 {
			return value
		}
		return -value
	}
	p.Lat = degrees(lat, b[14]&isNorth != 0)
	p.Lon = degrees(lon/10, b[14]&isEast != 0)
	p.Speed = float64(knots) * kmhPerKnot
	p.Course = int(b[16]) * 2
	return p, true
}

func parseJointechDetails(d *device.Device, b []byte) *jointechDetails {
	found := &items{Signal: new(int(b[17])), Satellites: new(int(b[18])), Odometer: new(float64(be.Uint32(b[19:])))}
	extra := &jointechDetails{Product: int(b[30]), Status: int(be.Uint16(b[31:])), items: found}
	if battery := b[23]; battery == 0xaa || battery == 0xab {
		found.Charging = new(true)
	} else {
		found.readBatteryPercent(battery)
	}
	if id := be.Uint32(b[24:]); id != 0 {
		extra.Cell = &jointechCell{ID: id, Area: int(be.Uint16(b[28:]))}
	}
	rest := eachItem(b[jointechSize:], func(id byte, v []byte) {
		if id == 0x02 && len(v) == 2 {
			extra.Altitude = new(int(int16(be.Uint16(v))))
		} else {
			found.keepItem(d, id, v)
		}
	})
	found.keep(d, "end", rest)
	return extra
}
