package presence

import (
	"maps"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

const (
	// A terminal is flapping if flapEnds of its connections have ended within flapWindow.
	flapEnds   = 5
	flapWindow = 10 * time.Minute
	// Anyone can cause a name's refusal, and a refused terminal may try every second. So history
	// gets a refusal at most once in minRefusalGap, and one with the same reason once in sameRefusalGap.
	minRefusalGap  = time.Minute
	sameRefusalGap = time.Hour
)

// An earlierRun is what the store says about a terminal that was online when the previous Table stopped.
// Its connection and its login session may have outlasted that Table, and are then reported again.
type earlierRun struct {
	recordedUntil int64 // What began up to this time is in history already.
	linked        bool  // History has the start of its connection, and no end.
}

// A flapCount counts a terminal's ended connections since a time.
type flapCount struct {
	since time.Time
	ends  int
}

// standsFor reports whether history's record of r makes that of a later refusal needless.
func (r *refusal) standsFor(later *refusal) bool {
	gap := time.Duration(later.at-r.recordedAt) * time.Millisecond
	return gap < minRefusalGap || gap < sameRefusalGap && later.reason == r.reason
}

func (table *Table) record(t *terminal, at int64, eventType, detail string) {
	table.Record(&wire.HistoryRecord{Name: t.name, Kind: wire.HistoryKind_HISTORY_KIND_PRESENCE, Time: at, Type: eventType, Detail: detail})
}

// recordStart records the start of a connection or a login session, unless the previous Table has. It reports whether it has recorded it.
func (table *Table) recordStart(t *terminal, at int64, eventType, detail string) bool {
	if run := table.earlier[t]; run != nil && at <= run.recordedUntil {
		return false
	}
	table.record(t, at, eventType, detail)
	return true
}

// connectionStarted records the start of t's connection, which must be stored in t.
func (table *Table) connectionStarted(t *terminal) {
	if run := table.earlier[t]; run != nil && t.connSince > run.recordedUntil {
		table.endEarlierConnection(t, min(table.started.UnixMilli(), t.connSince))
	} else if run != nil {
		run.linked = false
	}
	t.unsaved = table.recordStart(t, t.connSince, "linked", t.connAddress) || t.unsaved
}

// endEarlierConnection records the end of a connection that the previous Table did not live to see.
func (table *Table) endEarlierConnection(t *terminal, at int64) {
	if run := table.earlier[t]; run.linked {
		run.linked = false
		t.unsaved = true
		table.record(t, at, "unlinked", "its gateway stopped without closing it")
	}
}

// connectionEnded records the end of t's connection, if it has one. Call it before the connection is removed from t.
func (table *Table) connectionEnded(now time.Time, t *terminal, reason string) {
	if t.connAddress == "" {
		return
	}
	table.record(t, now.UnixMilli(), "unlinked", reason)
	t.unsaved = true
	if t.isInstance() {
		return
	}
	count := table.flaps[t]
	if now.Sub(count.since) > flapWindow {
		count = flapCount{since: now}
	}
	count.ends++
	if count.ends >= flapEnds {
		t.flapping = true
		table.flapping[t] = now.Add(flapWindow)
		count = flapCount{}
	}
	table.flaps[t] = count
}

// expireFlaps forgets, now and then, the ends of connections that no longer count.
func (table *Table) expireFlaps(now time.Time) {
	if now.Sub(table.flapsSwept) < flapWindow/10 {
		return
	}
	table.flapsSwept = now
	maps.DeleteFunc(table.flaps, func(_ *terminal, count flapCount) bool { return now.Sub(count.since) > flapWindow })
	for t, until := range table.flapping {
		if now.After(until) {
			t.flapping = false
			delete(table.flapping, t)
		}
	}
}

// sessionReported records how next differs from t's present login session: it is the
// first, a newer one, or the same one at a new address. Call it before next is stored in t.
func (table *Table) sessionReported(now time.Time, t *terminal, server *loginServer, next *wire.SessionState) {
	s := t.session
	if s != nil && s.Id == next.Id && s.Since == next.Since {
		if s.Public != next.Public {
			table.record(t, now.UnixMilli(), "moved", s.Public+" to "+next.Public)
		}
		return
	}
	if s != nil {
		table.record(t, next.Since, "logged-out", "a newer session took its place")
	}
	t.unsaved = table.recordStart(t, next.Since, "logged-in", server.address) || t.unsaved
}
