package presence

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/pkg/wire"
)

// A recorded is a Table whose records for history, and whose stored record of "van", are kept. Its times are Unix milliseconds.
type recorded struct {
	*testing.T
	*Table
	records []string
	stored  *wire.Terminal
}

// restart replaces the Table, as a crash would.
func (r *recorded) restart(at int64) *recorded {
	var stored []*wire.Terminal
	if r.stored != nil {
		stored = append(stored, r.stored)
	}
	save := func(t *wire.Terminal) { r.stored = t }
	r.Table = New(time.UnixMilli(at), stored, save)
	r.Save = save
	r.Record = func(h *wire.HistoryRecord) {
		r.records = append(r.records, fmt.Sprint(h.Time, " ", h.Type, " ", h.Detail))
	}
	return r
}

func (r *recorded) connect(at int64, address string) {
	r.Connected(time.UnixMilli(at), "van", address, 0)
}

func (r *recorded) report(at int64, s *wire.SessionState) {
	s.Name = "van"
	r.ReportSessions(time.UnixMilli(at), &serverpb.SessionReport{Server: "login", Sessions: []*wire.SessionState{s}})
}

func (r *recorded) expect(want ...string) {
	r.Helper()
	if !slices.Equal(r.records, want) {
		r.Errorf("history has %q\nwant %q", r.records, want)
	}
	r.records = nil
}

func TestEachStartAndEndIsRecorded(t *testing.T) {
	r := (&recorded{T: t}).restart(0)
	r.report(1, &wire.SessionState{Id: 1, Since: 1, Public: "a"})
	r.connect(2, "x")
	r.report(3, &wire.SessionState{Id: 1, Since: 1, Public: "b"})
	r.connect(4, "y") // It has crashed, and is back before anyone has missed it.
	r.report(5, &wire.SessionState{Id: 2, Since: 5, Public: "b"})
	r.report(6, &wire.SessionState{Id: 2, Ended: "silence"})
	r.Disconnected(time.UnixMilli(7), "van", "idle", 0)
	r.Refused(time.UnixMilli(8), "van", "expired")
	r.expect("1 logged-in login", "2 linked x", "3 moved a to b", "4 unlinked a newer link took its place", "4 linked y",
		"5 logged-out a newer session took its place", "5 logged-in login", "6 logged-out silence", "7 unlinked idle", "8 refused expired")
}

func TestARestartRecordsNothingTwiceAndLeavesNoConnectionOpen(t *testing.T) {
	r := (&recorded{T: t}).restart(0)
	r.report(1, &wire.SessionState{Id: 1, Since: 1})
	r.connect(2, "x")
	r.expect("1 logged-in login", "2 linked x")

	// In a cluster, the connection and the login session outlast their partition's owner.
	r.restart(10).connect(2, "x")
	r.report(11, &wire.SessionState{Id: 1, Since: 1})
	r.expect()

	r.restart(20).connect(21, "y")
	r.expect("20 unlinked its gateway stopped without closing it", "21 linked y")

	r.restart(30).Tick(time.UnixMilli(31).Add(restartGrace))
	r.expect("30 unlinked its gateway stopped without closing it")
	r.restart(1e6).Tick(time.UnixMilli(2e6))
	r.expect()
}

func TestRefusalsCannotFloodHistory(t *testing.T) {
	r := (&recorded{T: t}).restart(0)
	r.Refused(time.UnixMilli(1), "van", "it is unknown")
	r.connect(2, "x")
	for second := range int64(3700) {
		r.Refused(time.Unix(1+second, 0), "van", "expired")
	}
	r.Refused(time.Unix(3702, 0), "van", "revoked")
	r.Refused(time.Unix(3703, 0), "van", "wrong")
	r.expect("2 linked x", "1000 refused expired", "3601000 refused expired", "3702000 refused revoked")
}

func TestATerminalFlapsFromItsFifthEndUntilItHasCalmedDown(t *testing.T) {
	r := (&recorded{T: t}).restart(0)
	now := time.Unix(1, 0)
	flapping := func() int {
		r.Tick(now)
		if selected := r.Who(now, &wire.WhoQuery{Filter: &wire.WhoFilter{Where: "flapping"}}).Matching; int(selected) != r.Flapping() {
			t.Errorf("the selector finds %d, and the count is %d", selected, r.Flapping())
		}
		return r.Flapping()
	}
	reconnect := func(times int, every time.Duration) {
		for range times {
			now = now.Add(every)
			r.connect(now.UnixMilli(), "x")
		}
	}
	reconnect(20, 3*time.Minute)
	if flapping() != 0 {
		t.Error("four ends in ten minutes count as flapping")
	}
	reconnect(flapEnds, time.Second)
	if flapping() != 1 {
		t.Error("five ends in five seconds do not count")
	}
	now = now.Add(flapWindow + 2*time.Minute)
	if flapping() != 0 {
		t.Error("it still counts after a calm window")
	}
}
