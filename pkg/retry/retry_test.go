package retry_test

import (
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/retry"
)

var start = time.Unix(1_000_000, 0)

func TestNothingIsDueEarly(t *testing.T) {
	timer := retry.Timer{Waits: []time.Duration{2 * time.Second}, Scale: 0.5}
	timer.Reset(start, 1)
	if timer.Try(start.Add(time.Second-1)) || !timer.Try(start.Add(time.Second)) {
		t.Error("the try is not due at exactly half its wait")
	}
	if timer.RunOut(start.Add(2*time.Second-1)) || !timer.RunOut(start.Add(2*time.Second)) {
		t.Error("tries do not run out exactly when the last has had its wait")
	}
}

func TestLateCallerGetsOneTry(t *testing.T) {
	timer := retry.Timer{Waits: []time.Duration{time.Second}}
	timer.Reset(start, 0)
	if late := start.Add(time.Hour); !timer.Try(late) || timer.Try(late) || timer.RunOut(late.Add(time.Hour)) {
		t.Errorf("%d tries, want 1 and no end", timer.Tries())
	}
}

func TestStoppedTimerIsNeverDue(t *testing.T) {
	var zero, stopped retry.Timer
	stopped.Reset(start, 1)
	stopped.Try(start)
	stopped.Stop()
	for _, timer := range []retry.Timer{zero, stopped} {
		if timer.Try(start) || timer.RunOut(start) || !timer.Next().IsZero() {
			t.Errorf("%+v is due", timer)
		}
	}
}
