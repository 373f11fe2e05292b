package cli

import (
	"errors"
	"sync"
	"time"

	"github.com/mooring/mooring/pkg/agent"
)

const (
	// refusalTimeout is how long the first connection attempt goes on while it gets only refusals that
	// cannot be authenticated. The Agent does not trust those, and by itself would retry for ever.
	refusalTimeout = 5 * time.Second
	// outageNoticeDelay is how long the connection may be down before the user is told.
	outageNoticeDelay = 2 * time.Second
)

// A connWatcher follows an Agent's connection to its gateway, and tells the user when it is down and when it is back.
type connWatcher struct {
	out    *output
	giveUp func() // cancels the first connection attempt; it has no effect once that has succeeded

	mu               sync.Mutex
	connected        bool
	since            time.Time // when connected last changed
	cause            error     // why the Agent is not connected
	outageReported   bool      // the user has been told of the present outage
	refusals, outage conditionTimer
}

// observe is called with each change of the Agent's status.
func (w *connWatcher) observe(status agent.Status) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if connected := status.Gateway != ""; connected != w.connected {
		w.connected = connected
		w.since = time.Now()
	}
	w.cause = status.Err
	w.refusals.update(errors.Is(w.cause, agent.ErrRefused), refusalTimeout, w.giveUp)
	w.outage.update(w.cause != nil && !errors.Is(w.cause, agent.ErrClosed), outageNoticeDelay, w.reportOutage)
	if w.connected && w.outageReported {
		w.outageReported = false
		w.out.notice("connected to the gateway at %s", status.Gateway)
	}
}

func (w *connWatcher) reportOutage() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outageReported = w.cause != nil
	if w.outageReported {
		w.out.notice("still trying: %v", w.cause)
	}
}

// state reports whether the Agent is connected, and how long it has been in that state.
func (w *connWatcher) state() (connected bool, lasted time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.connected, time.Since(w.since)
}

// A conditionTimer calls a function once a condition has been true, without a break, for some time.
type conditionTimer struct{ timer *time.Timer }

// update starts the timer when the condition becomes true, and stops it when the condition becomes false.
func (a *conditionTimer) update(holds bool, after time.Duration, fire func()) {
	switch {
	case holds && a.timer == nil:
		a.timer = time.AfterFunc(after, fire)
	case !holds && a.timer != nil:
		a.timer.Stop()
		a.timer = nil
	}
}
