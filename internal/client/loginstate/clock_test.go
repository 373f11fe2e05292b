package loginstate

import (
	"slices"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/wallclock"
)

func TestRequestsKeepTheirPaceThoughTheClockIsSet(t *testing.T) {
	pace := func(step time.Duration) (times []time.Duration) {
		s := newHarness(t, Heartbeating, exact, 1)
		began := wallclock.Stepped(s.now, 0)
		s.SetOnline(began, false)
		s.SetOnline(began, true) // its deadlines now have monotonic readings, as a driver's do
		for s.now = began; s.Status().State != Heartbeating; s.deliver(s.answer()) {
			s.tick()
		}
		s.deliver(s.control())
		s.sent = nil
		for passed := time.Duration(0); passed < time.Minute; passed += time.Second {
			s.now = wallclock.Stepped(began.Add(passed), step)
			s.tick()
		}
		for _, r := range s.sent {
			times = append(times, r.at.Sub(began))
		}
		return times
	}
	want := pace(0)
	for _, step := range wallclock.Steps {
		if got := pace(step); len(got) == 0 || !slices.Equal(got, want) {
			t.Errorf("set by %v: requests at %v, want %v", step, got, want)
		}
	}
}

// On Linux the monotonic clock stands still during a sleep, and on Windows it runs on. Either way the server has forgotten the session.
func TestASleeperLogsInAgainWithNoBurst(t *testing.T) {
	for counted, want := range map[time.Duration]time.Duration{0: 27 * time.Second, time.Hour: 11 * time.Second} {
		s := newHarness(t, Heartbeating, exact, 1)
		s.deliver(s.control())
		s.now, s.sent = s.now.Add(counted), nil
		woke := s.now
		for s.tick(); s.Status().State == Heartbeating; {
			s.wait()
		}
		pulses := slices.DeleteFunc(slices.Clone(s.sent), func(r request) bool { return r.pulse == nil })
		for s.Status().State != Heartbeating {
			s.deliver(s.answer())
		}
		if took := s.now.Sub(woke); took != want || len(pulses) != 4 {
			t.Errorf("with %v counted: back after %v and %d heartbeats, want %v and 4", counted, took, len(pulses), want)
		}
	}
}
