package presence

import (
	"cmp"
	"slices"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

const (
	maxHistory = 16384 // the most events remembered for the whole fleet
	maxEvents  = 50    // the most events of one terminal in one answer
)

// A history holds the events that cannot be derived from the terminals' present state. The start
// of a connection or a login session is added only when it ends, so a terminal that stays
// connected takes no space here.
type history struct {
	entries []historyEntry // the oldest first
}

type historyEntry struct {
	name, eventType, detail string
	time                    int64 // in Unix milliseconds
}

func (h *history) add(name string, at int64, eventType, detail string) {
	if len(h.entries) == maxHistory {
		h.entries = h.entries[1:]
	}
	h.entries = append(h.entries, historyEntry{name: name, eventType: eventType, detail: detail, time: at})
}

// connectionEnded records the start and the end of t's connection, if it has one.
// Call it before the connection is removed from t.
func (h *history) connectionEnded(now time.Time, t *terminal, reason string) {
	if t.connAddress != "" {
		h.add(t.name, t.connSince, "linked", t.connAddress)
		h.add(t.name, now.UnixMilli(), "unlinked", reason)
	}
}

// sessionEnded records the start and the end of t's login session. Call it before the session is removed from t.
func (h *history) sessionEnded(now time.Time, t *terminal, reason string) {
	h.add(t.name, t.session.Since, "logged-in", t.server.address)
	h.add(t.name, now.UnixMilli(), "logged-out", reason)
}

// sessionReported records how next differs from t's present login session, if it has one:
// next is a newer session, or the same one at a new address. Call it before next is stored in t.
func (h *history) sessionReported(now time.Time, t *terminal, next *wire.SessionState) {
	switch s := t.session; {
	case s == nil:
	case s.Id != next.Id || s.Since != next.Since:
		h.sessionEnded(time.UnixMilli(next.Since), t, "a newer session took its place")
	case s.Public != next.Public:
		h.add(t.name, now.UnixMilli(), "moved", s.Public+" to "+next.Public)
	}
}

// eventsOf returns t's events, the latest first.
func (h *history) eventsOf(t *terminal) (events []*wire.Event) {
	add := func(at int64, eventType, detail string) {
		events = append(events, &wire.Event{Time: at, Type: eventType, Detail: detail})
	}
	for _, entry := range h.entries {
		if entry.name == t.name {
			add(entry.time, entry.eventType, entry.detail)
		}
	}
	if t.refusal != nil {
		add(t.refusal.at, "refused", t.refusal.reason)
	}
	if t.session != nil {
		add(t.session.Since, "logged-in", t.server.address)
	}
	if t.connAddress != "" {
		add(t.connSince, "linked", t.connAddress)
	}
	slices.SortStableFunc(events, func(a, b *wire.Event) int { return cmp.Compare(a.Time, b.Time) })
	slices.Reverse(events)
	return events[:min(len(events), maxEvents)]
}
