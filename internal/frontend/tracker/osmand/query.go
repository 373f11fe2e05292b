package osmand

import (
	"cmp"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/frontend/tracker/attribute"
	"github.com/mooring/mooring/pkg/device"
)

const kmhPerMetrePerSecond = 3.6

// kmhPer converts each value of the option "speed".
var kmhPer = map[string]float64{"knots": attribute.KmhPerKnot, "kmh": 1, "mps": kmhPerMetrePerSecond, "mph": 1.609344}

func onQuery(d *device.Device, f device.Frame) error {
	query, err := url.ParseQuery(string(f.Body))
	if err != nil {
		return device.Malformed
	}
	// take returns the first of some parameters that has a value, and keeps them all out of the attributes.
	take := func(names ...string) (value string) {
		for _, name := range names {
			value = cmp.Or(value, query.Get(name))
			query.Del(name)
		}
		return value
	}
	take("id", "deviceid")
	lat, lon, _ := strings.Cut(take("location"), ",")
	lat, lon = cmp.Or(take("lat"), lat), cmp.Or(take("lon"), lon)
	timestamp, speed, heading, valid := take("timestamp"), take("speed"), take("bearing", "heading"), take("valid")

	attributes := make(map[string]any, len(query))
	for name, values := range query {
		attributes[name] = typed(strings.Join(values, ","))
	}
	p := device.Position{Absent: lat == "" && lon == "", Valid: valid == "" || valid == "1" || strings.EqualFold(valid, "true")}
	details := attribute.Apply(&p, attributes)
	optional := func(name, text string) float64 {
		x, ok := number(text)
		if !ok && text != "" {
			attribute.Skip(d, details, name, text)
		}
		return max(x, 0) // A negative value means that it is unknown.
	}
	p.Speed = optional("speed", speed) * cmp.Or(kmhPer[d.Option("speed")], attribute.KmhPerKnot)
	p.Course = attribute.Course(optional("bearing", heading))
	p.Time = timeOf(d, details, timestamp)
	var hasLat, hasLon bool
	p.Lat, hasLat = number(lat)
	p.Lon, hasLon = number(lon)
	return reportWithCommand(d, f, p, p.Absent || hasLat && hasLon)
}

// number parses a finite number. It may have an exponent, as Java prints small ones.
func number(text string) (x float64, ok bool) {
	x, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, false
	}
	return x, true
}

// typed returns a parameter's value as JSON would have it. Digits that a number would not keep, as in a SIM's id, stay text.
func typed(text string) any {
	const exactDigits = 15
	if text == "true" || text == "false" {
		return text == "true"
	}
	isCode := len(text) > 1 && !strings.Contains(text, ".") && (len(text) > exactDigits || text[0] == '0' || text[0] == '+')
	if x, ok := number(text); ok && !isCode {
		return x
	}
	return text
}

// timeOf reads Unix seconds, Unix milliseconds or a date. It returns the zero time if there is none that it can read.
func timeOf(d *device.Device, details map[string]any, text string) time.Time {
	const year10000 = 253402300800000 // in Unix milliseconds
	if x, ok := number(text); ok && x >= 0 && x < year10000 {
		if x < math.MaxInt32 {
			x *= 1000
		}
		return time.UnixMilli(int64(math.Round(x)))
	}
	t, ok := attribute.Time(text, d.Zone())
	if !ok && text != "" {
		attribute.Skip(d, details, "timestamp", text)
	}
	return t
}
