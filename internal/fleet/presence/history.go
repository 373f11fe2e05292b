package presence

import (
	"cmp"
	"slices"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

const (
	maxHistory = 16384 // events of the whole fleet
	maxEvents  = 50    // of one terminal, in one answer
)

// A history holds the events that the terminals' present state no longer tells. The
// start of a link or a session enters it only at their end, so a terminal that stays
// connected costs nothing here.
type history struct {
	ring []past
	next int // where the oldest is, once the ring is full
}

type past struct {
	who, what, detail string
	time              int64
}

func (h *history) add(who string, at int64, what, detail string) {
	if p := (past{who, what, detail, at}); len(h.ring) < maxHistory {
		h.ring = append(h.ring, p)
	} else {
		h.ring[h.next], h.next = p, (h.next+1)%maxHistory
	}
}

// unlinked is called while t still shows the link that ends, if it has one.
func (h *history) unlinked(now time.Time, t *terminal, why string) {
	if t.link != "" {
		h.add(t.name, t.linkSince, "linked", t.link)
		h.add(t.name, now.UnixMilli(), "unlinked", why)
	}
}

// loggedOut is the same for a session.
func (h *history) loggedOut(now time.Time, t *terminal, why string) {
	h.add(t.name, t.session.Since, "logged-in", t.server.address)
	h.add(t.name, now.UnixMilli(), "logged-out", why)
}

// followed is called before next takes the place of t's session, if it has one.
func (h *history) followed(now time.Time, t *terminal, next *wire.SessionState) {
	switch s := t.session; {
	case s == nil:
	case s.Id != next.Id || s.Since != next.Since:
		h.loggedOut(time.UnixMilli(next.Since), t, "a newer session took its place")
	case s.Public != next.Public:
		h.add(t.name, now.UnixMilli(), "moved", s.Public+" to "+next.Public)
	}
}

// of returns t's events, the latest first.
func (h *history) of(t *terminal) (events []*wire.Event) {
	add := func(at int64, what, detail string) {
		events = append(events, &wire.Event{Time: at, Type: what, Detail: detail})
	}
	for i := range h.ring {
		if p := &h.ring[(h.next+i)%len(h.ring)]; p.who == t.name {
			add(p.time, p.what, p.detail)
		}
	}
	if t.refusal != nil {
		add(t.refusal.at, "refused", t.refusal.why)
	}
	if t.session != nil {
		add(t.session.Since, "logged-in", t.server.address)
	}
	if t.link != "" {
		add(t.linkSince, "linked", t.link)
	}
	slices.SortStableFunc(events, func(a, b *wire.Event) int { return cmp.Compare(a.Time, b.Time) })
	slices.Reverse(events)
	return events[:min(len(events), maxEvents)]
}
