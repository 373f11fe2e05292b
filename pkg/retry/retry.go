// Package retry provides a passive retry timer. It owns no goroutine and reads
// no clock, so one goroutine can drive any number of timers, and a test needs
// no sleep.
package retry

import "time"

// A Timer says when to try something, and when to give up.
// It is stopped until Reset; so is the zero Timer.
type Timer struct {
	// Waits holds the wait before each try. The last one repeats.
	Waits []time.Duration
	// Scale, unless zero, multiplies every wait. A random one keeps a fleet out of step.
	Scale float64

	stamp   time.Time // of the latest try, or of Reset
	tries   int
	most    int
	running bool
}

// Reset starts over at now, allowing most tries; 0 means no end.
func (t *Timer) Reset(now time.Time, most int) {
	t.stamp, t.tries, t.most, t.running = now, 0, most, true
}

// Stop makes nothing due until the next Reset.
func (t *Timer) Stop() { t.running = false }

// Try reports whether a try is due, and if so counts it as made at now.
// A caller that comes late gets one try, not all that it missed.
func (t *Timer) Try(now time.Time) bool {
	if !t.waited(now) || t.spent() {
		return false
	}
	t.stamp = now
	t.tries++
	return true
}

// RunOut reports whether the last try has been made and has had its wait.
func (t *Timer) RunOut(now time.Time) bool { return t.spent() && t.waited(now) }

// Tries returns the number of tries since Reset.
func (t *Timer) Tries() int { return t.tries }

// Next returns when Try or RunOut will next be true, or the zero time if the Timer is stopped.
func (t *Timer) Next() time.Time {
	if !t.running {
		return time.Time{}
	}
	if len(t.Waits) == 0 {
		return t.stamp
	}
	wait := t.Waits[min(t.tries, len(t.Waits)-1)]
	if t.Scale != 0 {
		wait = time.Duration(float64(wait) * t.Scale)
	}
	return t.stamp.Add(wait)
}

func (t *Timer) waited(now time.Time) bool { return t.running && !now.Before(t.Next()) }

func (t *Timer) spent() bool { return t.most > 0 && t.tries >= t.most }
