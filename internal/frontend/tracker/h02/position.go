package h02

import (
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/frontend/tracker/ascii"
	"github.com/mooring/mooring/pkg/device"
)

const kmhPerKnot = 1.852

type details struct {
	Status         string `json:"status,omitempty"` // eight hex digits, as sent
	Armed          *bool  `json:"armed,omitempty"`
	DoorOpen       *bool  `json:"door_open,omitempty"`
	Battery        *int   `json:"battery,omitempty"` // on the model's own scale
	BatteryPercent *int   `json:"battery_percent,omitempty"`
	Satellites     *int   `json:"satellites,omitempty"`
	Signal         *int   `json:"signal,omitempty"`
	Fields         string `json:"fields,omitempty"`        // those whose meaning depends on the model
	PreviousTail   string `json:"previous_tail,omitempty"` // of the last binary frame, in hex
}

// A reading is what one frame says.
type reading struct {
	device.Position
	details    details
	unreadable bool // the frame should have a place, but its fields make no sense
	portable   bool // the sentence has a battery field before its date
}

// readBinary reads a frame whose digits split has checked.
func readBinary(d *device.Device, b []byte) *reading {
	const hasFix, north, east = 2, 4, 8
	digits := hex.EncodeToString(b)
	field := func(offset, length int) string { return digits[2*offset:][:length] }
	flags := b[atFlags]
	r := new(reading)
	r.Time = timeOf(d, field(atDate, 6), field(atTime, 6))
	r.Valid = flags&hasFix != 0
	r.Lat = r.degrees(field(atLatitude, 8), flags&north == 0)
	r.Lon = r.degrees(field(atLongitude, 9), flags&east == 0)
	r.setMotion(field(atSpeed, 3), field(atSpeed, 6)[3:])
	r.details.Status = strings.ToUpper(field(atStatus, 8))
	const topOfScale = 6
	if battery := int(b[atBattery]); battery > topOfScale && battery <= 100 {
		r.details.BatteryPercent = &battery
	} else if battery != 0 {
		r.details.Battery = &battery
	}
	return r
}

// findPlace returns the index of a sentence's latitude, or -1. Models differ in the fields before it,
// so it is found by the letters of the two hemispheres.
func findPlace(fields []string) int {
	for i := 1; i+3 < len(fields); i++ {
		if (fields[i+1] == "N" || fields[i+1] == "S") && (fields[i+3] == "E" || fields[i+3] == "W") {
			return i
		}
	}
	return -1
}

func readSentence(d *device.Device, kind string, fields []string) *reading {
	r := new(reading)
	at := findPlace(fields)
	if at < 0 {
		r.readWithoutPlace(d, kind, fields)
		return r
	}
	const placeFields = 6 // the latitude and the longitude with their letters, the speed and the course
	if len(fields) < at+placeFields {
		r.unreadable = true
		return r
	}
	place, rest := fields[at:at+placeFields], fields[at+placeFields:]
	r.Absent = place[0] == "" || place[2] == ""
	r.Valid = fields[at-1] == "A" || ascii.IsDigits(fields[at-1])
	r.Lat = r.degrees(place[0], place[1] == "S")
	r.Lon = r.degrees(place[2], place[3] == "W")
	r.setMotion(place[4], place[5])

	if len(rest) > 1 && !isDate(rest[0]) && isDate(rest[1]) {
		r.details.Battery = integer(rest[0])
		r.portable = r.details.Battery != nil
		rest = rest[1:]
	}
	if len(rest) > 0 && isDate(rest[0]) {
		if at >= 2 {
			r.Time = timeOf(d, rest[0], fields[at-2])
		}
		rest = rest[1:]
	}
	// In V19 a phone number comes before the status, and might have eight digits too.
	const simFields = 3
	first := 0
	if kind == "V19" && len(rest) > simFields {
		first = simFields
	}
	if i := slices.IndexFunc(rest[first:], isStatus); i >= 0 {
		r.details.Status = rest[first+i]
		rest = slices.Concat(rest[:first+i], rest[first+i+1:])
	}
	r.details.Fields = strings.Join(rest, ",")
	return r
}

// readWithoutPlace reads a sentence that has cells, or empty fields, instead of a place.
func (r *reading) readWithoutPlace(d *device.Device, kind string, fields []string) {
	r.Absent = true
	const v1Status = 9 // the index of the status in the layout of V1
	status := len(fields) - 1
	switch kind {
	case "VP1":
		r.unreadable = fields[0] != "V"
		r.details.Fields = strings.Join(fields[1:], ",")
		return
	case "V3", "NBR", "LINK", "V4", "V19":
	default:
		status = min(status, v1Status)
		r.unreadable = status < v1Status || fields[2] != "" || fields[4] != ""
	}
	if status < 2 || !isStatus(fields[status]) {
		r.unreadable = true
		return
	}
	r.details.Status = fields[status]
	r.Time = timeOf(d, fields[status-1], fields[0])
	rest := slices.Concat(fields[1:status-1], fields[status+1:])
	if kind == "LINK" && len(rest) >= 3 {
		r.details.Signal = integer(rest[0])
		r.details.Satellites = integer(rest[1])
		r.details.BatteryPercent = integer(rest[2])
		rest = rest[3:]
	}
	r.details.Fields = strings.Join(rest, ",")
}

func isDate(field string) bool   { return len(field) == len(dateLayout) && ascii.IsDigits(field) }
func isStatus(field string) bool { return ascii.IsHex(field, 8) }

func integer(field string) *int {
	n, err := strconv.Atoi(field)
	if err != nil {
		return nil
	}
	return &n
}

// timeOf returns the zero time if the date or the clock is missing or impossible.
func timeOf(d *device.Device, date, clock string) time.Time {
	if !isDate(date) {
		return time.Time{}
	}
	// The century is given, because package time would put the years from 69 on in the last one.
	t, _ := time.ParseInLocation("02012006 "+clockLayout, date[:4]+"20"+date[4:]+" "+clock, d.Zone())
	return t
}

func (r *reading) number(field string) float64 {
	x, ok := ascii.Optional(field)
	if !ok || x < 0 {
		r.unreadable = true
	}
	return x
}

func (r *reading) setMotion(knots, course string) {
	r.Speed = r.number(knots) * kmhPerKnot
	r.Course = int(math.Mod(math.Round(r.number(course)), 360))
}

// degrees reads degrees and minutes in any of three forms: 2303.3408, 23033408 and -23-3.3408.
func (r *reading) degrees(field string, negative bool) float64 {
	var whole, minutes float64
	if before, after, dashed := strings.Cut(strings.TrimPrefix(field, "-"), "-"); dashed {
		whole, minutes = r.number(before), r.number(after)
	} else {
		x := r.number(before)
		if !strings.Contains(field, ".") {
			x /= 1e4
		}
		whole = math.Floor(x / 100)
		minutes = x - 100*whole
	}
	if minutes > 60 {
		r.unreadable = true
	}
	x := math.Round((whole+minutes/60)*1e7) / 1e7
	if negative && x != 0 {
		return -x
	}
	return x
}
