package login

import (
	"sync"
	"time"

	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/session"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	maxChanges  = 1 << 16 // beyond this, the changes are dropped and a full list is sent instead
	maxRefusals = 256     // beyond this, refusals are only counted
	pageSize    = 1000    // sessions in one report: at most a third of a megabyte
)

// A changeLog holds the changes to sessions, and the refused logins, that reportLoop has yet to
// send to the gateway.
type changeLog struct {
	wake await.Signal // wakes reportLoop

	mu         sync.Mutex
	changes    []change
	incomplete bool              // changes have been lost, so only a full list will do
	refusals   map[string]string // the latest reason, by the terminal's name
}

// A change is a session that has begun, changed or ended.
type change struct {
	row       *session.Session
	ended     string    // why the session ended; empty if it goes on
	lastHeard time.Time // if ended: when the terminal was last heard from
}

func newChangeLog() *changeLog {
	return &changeLog{wake: await.NewSignal(), incomplete: true, refusals: make(map[string]string)}
}

func (l *changeLog) add(c change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.incomplete = l.incomplete || len(l.changes) == maxChanges
	if l.incomplete {
		l.changes = nil
		return
	}
	l.changes = append(l.changes, c)
	l.wake.Notify()
}

// addRefusal records a refused login. It does not wake reportLoop, because anyone can cause
// refusals and must not be able to set the rate of reports.
func (l *changeLog) addRefusal(terminal, reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if name.Check(terminal) == nil && len(l.refusals) < maxRefusals {
		l.refusals[terminal] = reason
	}
}

// restart empties the log, for a caller that is about to send the full list.
func (l *changeLog) restart() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changes = nil
	l.incomplete = false
}

// take removes and returns the next page of changes, and all refusals. It returns false if
// changes have been lost.
func (l *changeLog) take() (states []*wire.SessionState, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.incomplete {
		return nil, false
	}
	page := min(len(l.changes), pageSize)
	for _, c := range l.changes[:page] {
		states = append(states, c.state())
	}
	l.changes = l.changes[page:]
	if len(l.changes) > 0 {
		l.wake.Notify()
	} else {
		l.changes = nil
	}
	for terminal, reason := range l.refusals {
		states = append(states, &wire.SessionState{Name: terminal, Refusal: reason})
	}
	clear(l.refusals)
	return states, true
}

func (c change) state() *wire.SessionState {
	state := &wire.SessionState{
		Name:      c.row.Name,
		Id:        c.row.Serial,
		Since:     c.row.Since.UnixMilli(),
		Ended:     c.ended,
		Public:    c.row.Public.String(),
		Kind:      nat.Kind(c.row.Kind).String(),
		Mapping:   nat.Behavior(c.row.Mapping).String(),
		Filtering: nat.Behavior(c.row.Filtering).String(),
		RttMicros: uint32(c.row.RTT.Microseconds()),
	}
	if c.ended != "" {
		state.SilentMillis = uint64(max(time.Since(c.lastHeard).Milliseconds(), 0))
	}
	return state
}
