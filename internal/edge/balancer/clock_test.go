package balancer

import (
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/wallclock"
)

func TestAServerIsHandedOutWheneverTheClocksAgree(t *testing.T) {
	for _, step := range append([]time.Duration{30 * time.Second, -30 * time.Second}, wallclock.Steps...) {
		s, now, stamp := newServer(nil), epoch, int64(0)
		for _, set := range []struct{ server, balancer time.Duration }{{}, {step, step}, {}, {step, 0}, {}, {0, step}, {}} {
			for second := range 10 {
				now = now.Add(time.Second)
				stamp = nextStamp(stamp, wallclock.Stepped(now, set.server))
				here := wallclock.Stepped(now, set.balancer)
				s.answer(here, signed(key, time.Unix(0, stamp), Login, "a:1", 0, false), terminal, false)
				agree, handed := (set.server-set.balancer).Abs() < time.Minute, s.ask(here, terminal, nil).Login != ""
				if agree && !handed || !agree && handed && second == 9 {
					t.Fatalf("%d s after the clocks were set by %+v, handed out: %v", second, set, handed)
				}
			}
		}
	}
}
