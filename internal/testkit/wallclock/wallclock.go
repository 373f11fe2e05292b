// Package wallclock makes the times that a program reads after its machine's clock has been
// set. Go has no way to do that: Add moves a Time's wall and monotonic readings together.
package wallclock

import (
	"time"
	"unsafe"
)

// Steps are the settings that tests try: an hour and a year, each way.
var Steps = []time.Duration{time.Hour, -time.Hour, 8760 * time.Hour, -8760 * time.Hour}

// readings is how a time.Time begins, as its source documents.
type readings struct {
	wall      uint64 // a flag for the monotonic reading, 33 bits of seconds since 1885, and 30 of nanoseconds
	monotonic int64
}

var origin = time.Date(1885, 1, 1, 0, 0, 0, 0, time.UTC).Unix()

// Stepped returns t with its wall reading moved and its monotonic one as it was. A t that has
// none, as under testing/synctest, gets one; compare the result only with others of Stepped then.
func Stepped(t time.Time, by time.Duration) time.Time {
	stepped, shown := t, t.Add(by)
	r := (*readings)(unsafe.Pointer(&stepped))
	if r.wall>>63 == 0 {
		r.monotonic = t.UnixNano()
	}
	r.wall = 1<<63 | uint64(shown.Unix()-origin)<<30 | uint64(shown.Nanosecond())
	if stepped.UnixNano() != shown.UnixNano() || by != 0 && stepped.Sub(Stepped(t, 0)) != 0 {
		panic("wallclock: the layout of time.Time has changed")
	}
	return stepped
}
