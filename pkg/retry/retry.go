// Package retry provides a timer for retries that starts no goroutine and reads no clock. The
// caller passes in the time, and does the waiting. One goroutine can thus drive any number of
// timers, and a test needs no sleep.
package retry

import "time"

// A Timer says when to try something, and when to give up. Start it with Reset. Then wait until
// the time that Next returns, and call Try and RunOut to learn which of the two is due.
//
// The zero Timer is stopped. A Timer is not safe for concurrent use.
type Timer struct {
	// Waits holds the wait before each try. The last one repeats.
	Waits []time.Duration
	// Scale, unless zero, multiplies every wait. Give each client a random one, so that many
	// clients do not all retry at once.
	Scale float64

	last     time.Time // of the latest try, or of Reset
	tries    int
	maxTries int
	running  bool
}

// Reset starts the Timer anew at now. It allows maxTries tries, or any number if that is 0.
func (t *Timer) Reset(now time.Time, maxTries int) {
	t.last = now
	t.tries = 0
	t.maxTries = maxTries
	t.running = true
}

// Stop stops the Timer. Nothing is due until the next Reset.
func (t *Timer) Stop() { t.running = false }

// Try reports whether a try is due, and if so counts it as made at now.
// A caller that comes late gets one try, not all those that it missed.
func (t *Timer) Try(now time.Time) bool {
	if !t.waitIsOver(now) || t.triesUsedUp() {
		return false
	}
	t.last = now
	t.tries++
	return true
}

// RunOut reports whether it is time to give up: the last try has been made, and one more wait has passed.
func (t *Timer) RunOut(now time.Time) bool { return t.triesUsedUp() && t.waitIsOver(now) }

// Tries returns the number of tries since Reset.
func (t *Timer) Tries() int { return t.tries }

// Next returns when Try or RunOut will next be true, or the zero time if the Timer is stopped.
func (t *Timer) Next() time.Time {
	if !t.running {
		return time.Time{}
	}
	if len(t.Waits) == 0 {
		return t.last
	}
	wait := t.Waits[min(t.tries, len(t.Waits)-1)]
	if t.Scale != 0 {
		wait = time.Duration(float64(wait) * t.Scale)
	}
	return t.last.Add(wait)
}

func (t *Timer) waitIsOver(now time.Time) bool { return t.running && !now.Before(t.Next()) }

func (t *Timer) triesUsedUp() bool { return t.maxTries > 0 && t.tries >= t.maxTries }
