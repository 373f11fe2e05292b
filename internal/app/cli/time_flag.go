package cli

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A timeValue is a flag for a moment, which is given as a time or as a duration ago.
type timeValue struct{ at time.Time }

func (*timeValue) Type() string   { return "time" }
func (*timeValue) String() string { return "" }

func (v *timeValue) Set(s string) (err error) {
	v.at, err = parseTime(s, time.Now())
	return err
}

// unixMilli returns 0 only if the flag was not given, since that means no bound to the gateway.
func (v *timeValue) unixMilli() int64 {
	if v.at.IsZero() {
		return 0
	}
	return max(v.at.UnixMilli(), 1)
}

// leadingDays matches the days at the start of a duration, which time.ParseDuration does not know.
var leadingDays = regexp.MustCompile(`^(\d{1,4})d`)

// parseTime reads a time, which is in the zone of now unless it has its own, or a duration before now.
func parseTime(s string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(s, " ", "T", 1), now.Location()); err == nil {
			return t, nil
		}
	}
	if match := leadingDays.FindStringSubmatch(s); match != nil {
		days, _ := strconv.Atoi(match[1]) // It has only digits.
		now = now.Add(-time.Duration(days) * 24 * time.Hour)
		s = "0s" + s[len(match[0]):]
	}
	duration, err := time.ParseDuration(s)
	if err != nil || duration < 0 {
		return time.Time{}, errors.New("give a duration ago, such as 24h or 7d, or a time, such as 2027-03-01 or 2027-03-01T14:30:00Z")
	}
	return now.Add(-duration), nil
}
