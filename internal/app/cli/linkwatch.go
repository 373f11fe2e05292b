package cli

import (
	"errors"
	"sync"
	"time"

	"github.com/mooring/mooring/pkg/agent"
)

const (
	// refusalPatience is how long a first connection may meet only refusals that
	// cannot be authenticated. The Agent itself would try for ever.
	refusalPatience = 5 * time.Second
	// quietOutage is how long the link may be missing without a remark.
	quietOutage = 2 * time.Second
)

// A linkWatch follows an Agent's gateway link, and tells the user when it is missing.
type linkWatch struct {
	out    *output
	giveUp func() // ends the first connection, and does nothing after it

	mu               sync.Mutex
	linked           bool
	since            time.Time // when linked last changed
	cause            error
	remarked         bool // on this outage
	refusals, outage alarm
}

func watchLink(out *output, giveUp func()) *linkWatch {
	return &linkWatch{out: out, giveUp: giveUp, since: time.Now()}
}

func (w *linkWatch) observe(status agent.Status) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if linked := status.Gateway != ""; linked != w.linked {
		w.linked, w.since = linked, time.Now()
	}
	w.cause = status.Err
	w.refusals.arm(errors.Is(w.cause, agent.ErrRefused), refusalPatience, w.giveUp)
	w.outage.arm(w.cause != nil && !errors.Is(w.cause, agent.ErrClosed), quietOutage, w.remark)
	if w.linked && w.remarked {
		w.remarked = false
		w.out.remark("connected to the gateway at %s", status.Gateway)
	}
}

func (w *linkWatch) remark() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remarked = w.cause != nil
	if w.remarked {
		w.out.remark("still trying: %v", w.cause)
	}
}

// state reports whether there is a link, and for how long that has been so.
func (w *linkWatch) state() (linked bool, lasted time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.linked, time.Since(w.since)
}

// An alarm rings once a condition has held without a break for some time.
type alarm struct{ timer *time.Timer }

func (a *alarm) arm(holds bool, after time.Duration, ring func()) {
	switch {
	case holds && a.timer == nil:
		a.timer = time.AfterFunc(after, ring)
	case !holds && a.timer != nil:
		a.timer.Stop()
		a.timer = nil
	}
}
