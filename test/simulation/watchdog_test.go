package simulation

import (
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"
)

const (
	// stallSeconds is how many real seconds a run may take over one simulated second.
	stallSeconds = 90
	// longestRun is far more simulated time than a run takes, even if every wait in it runs out.
	longestRun = time.Hour
)

// A watchdog ends the test binary if a run cannot end. A bubble cannot be abandoned, so there is no gentler way.
type watchdog struct {
	seconds atomic.Int64 // of simulated time
}

// tick counts simulated time until done is closed. It runs inside the bubble.
func (d *watchdog) tick(done <-chan struct{}) {
	ticks := time.NewTicker(time.Second)
	defer ticks.Stop()
	for {
		select {
		case <-ticks.C:
			d.seconds.Add(1)
		case <-done:
			return
		}
	}
}

// watch checks the count until done is closed. It runs outside the bubble, on the real clock.
func (d *watchdog) watch(done <-chan struct{}, describeRun func() string) {
	abort := func(why string) {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("%s\n%s", why, describeRun()))
	}
	last, stalled := int64(0), 0
	for {
		select {
		case <-time.After(time.Second):
		case <-done:
			return
		}
		now := d.seconds.Load()
		stalled++
		if now != last {
			last, stalled = now, 0
		}
		if stalled > stallSeconds {
			abort("simulated time has stopped: a goroutine spins, or waits for a sync.Mutex whose holder waits for time to pass")
		}
		if now > int64(longestRun.Seconds()) {
			abort("the run does not end: a gateway or an Agent does not stop")
		}
	}
}
