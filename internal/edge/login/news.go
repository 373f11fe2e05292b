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
	maxChanges  = 1 << 16 // past this, a full list takes their place
	maxRefusals = 256     // past this, refusals are only counted
	pageSize    = 1000    // sessions in one report: at most a third of a megabyte
)

// news is what the gateway has yet to hear.
type news struct {
	wake await.Signal

	mu       sync.Mutex
	changes  []change
	gap      bool              // changes have been lost, so only a full list will do
	refusals map[string]string // the latest, by name
}

type change struct {
	row   *session.Session
	ended string
	heard time.Time // with ended: when the terminal last was
}

func newNews() *news {
	return &news{wake: await.NewSignal(), gap: true, refusals: make(map[string]string)}
}

func (n *news) add(c change) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.gap = n.gap || len(n.changes) == maxChanges
	if n.gap {
		n.changes = nil
		return
	}
	n.changes = append(n.changes, c)
	n.wake.Notify()
}

// refused wakes nobody: strangers can cause refusals, and must not set the pace of reports.
func (n *news) refused(who, why string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if name.Check(who) == nil && len(n.refusals) < maxRefusals {
		n.refusals[who] = why
	}
}

func (n *news) restart() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.changes, n.gap = nil, false
}

// take returns the next page of news, or false if there is a gap.
func (n *news) take() (states []*wire.SessionState, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.gap {
		return nil, false
	}
	page := min(len(n.changes), pageSize)
	for _, c := range n.changes[:page] {
		states = append(states, c.state())
	}
	n.changes = n.changes[page:]
	if len(n.changes) > 0 {
		n.wake.Notify()
	} else {
		n.changes = nil
	}
	for who, why := range n.refusals {
		states = append(states, &wire.SessionState{Name: who, Refusal: why})
	}
	clear(n.refusals)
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
		state.SilentMillis = uint64(max(time.Since(c.heard).Milliseconds(), 0))
	}
	return state
}
