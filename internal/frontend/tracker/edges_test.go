package tracker

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

// A step is one report. Its times are in seconds. Two with the same clock and alarms are the same frame.
type step struct {
	clock, received int
	alarms          device.Alarms
}

func (s step) report(lasting device.Alarms) device.Report {
	start := time.Unix(1735787045, 0)
	return device.Report{
		Position: device.Position{Time: start.Add(time.Duration(s.clock) * time.Second), Lat: 1, Alarms: s.alarms, Lasting: lasting},
		ID:       fmt.Sprint(s.clock, s.alarms),
		Received: start.Add(time.Duration(s.received) * time.Second),
	}
}

func TestWhichReportsRaiseEvents(t *testing.T) {
	const sos, door = device.SOS, device.Door
	for what, c := range map[string]struct {
		lasting device.Alarms
		steps   []step
		want    []int // the steps that raise an event
	}{
		"a retransmission after another alarm":    {0, []step{{0, 0, sos}, {1, 1, door}, {0, 9, sos}}, []int{0, 1}},
		"two copies in one read":                  {0, []step{{0, 0, sos}, {0, 0, sos}}, []int{0}},
		"a second press with the last fix's time": {0, []step{{0, 0, sos}, {0, 121, sos}}, []int{0, 1}},
		"a bit set again under a frozen clock":    {sos, []step{{0, 0, sos}, {0, 1, 0}, {0, 2, sos}}, []int{0, 2}},
		"a batch that is sent again":              {sos, []step{{0, 5, sos}, {1, 5, 0}, {0, 9, sos}, {1, 9, 0}}, []int{0}},
		"a late report without the bit":           {sos, []step{{0, 0, sos}, {-60, 1, 0}, {2, 2, sos}}, []int{0}},
		"a late alarm, and then a live one":       {sos, []step{{0, 0, 0}, {-60, 1, sos}, {-50, 1, sos}, {2, 2, sos}}, []int{1, 3}},
		"two late alarms with a pause between":    {sos, []step{{0, 0, 0}, {-60, 1, sos}, {-50, 201, sos}}, []int{1, 2}},
		"two late alarms with a live end between": {sos, []step{{0, 0, 0}, {-60, 1, sos}, {2, 2, 0}, {-50, 3, sos}}, []int{1, 3}},
		"a clock that is set back for good":       {sos, []step{{0, 0, 0}, {-9000, 3600, sos}, {-8000, 4600, sos}}, []int{1}},
	} {
		var e edges
		var got []int
		for i, s := range c.steps {
			var events []event
			events, e = e.raise([]device.Report{s.report(c.lasting)}, nil)
			for range events {
				got = append(got, i)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the steps %v raise events, want %v", what, got, c.want)
		}
	}
}

func TestARepeatedSOSWithAnOldTimeHasAnIDOfItsOwn(t *testing.T) {
	id := func(s step) string {
		m, _ := event{report: new(s.report(0)), alarm: device.SOS}.message()
		return m.MessageId
	}
	first, resent, repeated := id(step{0, 0, device.SOS}), id(step{0, 9, device.SOS}), id(step{0, 121, device.SOS})
	if resent != first || repeated == first {
		t.Errorf("the ids are %q, %q and %q", first, resent, repeated)
	}
}

func TestABacklogDoesNotReplaceThePlaceFromAFastClock(t *testing.T) {
	var s state
	live := step{clock: 3}.report(0)
	s.apply(&live, nil)
	s.apply(new(step{clock: -60, received: 1}.report(0)), nil)
	if !s.place.Time.Equal(live.Time) {
		t.Errorf("the place is from %v, want %v", s.place.Time, live.Time)
	}
}
