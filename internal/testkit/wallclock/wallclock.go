// Package wallclock makes the times that a program reads after its machine's clock has been
// set. Go has no way to do that: Add moves a Time's wall and monotonic readings together.
package wallclock

import (
	"time"
	"unsafe"
)

// Steps are the changes of the clock that tests try: an hour and a year, forwards and backwards.
var Steps = []time.Duration{time.Hour, -time.Hour, 8760 * time.Hour, -8760 * time.Hour}

// readings mirrors the first two fields of time.Time, whose layout the standard library's source describes.
type readings struct {
	wall      uint64 // a flag for the monotonic reading, 33 bits of seconds since 1885, and 30 of nanoseconds
	monotonic int64
}

// origin is the time from which the field wall counts its seconds.
var origin = time.Date(1885, 1, 1, 0, 0, 0, 0, time.UTC).Unix()

// Stepped returns t with its wall reading moved and its monotonic reading unchanged. If t has no
// monotonic reading, as under testing/synctest, it gets one. Such a result can be compared only
// with other results of Stepped.
func Stepped(t time.Time, by time.Duration) time.Time {
	stepped := t
	shown := t.Add(by)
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
