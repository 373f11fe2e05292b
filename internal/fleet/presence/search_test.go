package presence

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/pkg/wire"
)

func crowd(n int) *Table {
	f := New(time.Time{}, nil, func(*wire.Terminal) {})
	for i := range n {
		f.Connected(time.UnixMilli(1), fmt.Sprintf("Door-%05d", i), fmt.Sprintf("192.0.2.%d:9", i%200), 0)
	}
	return f
}

func TestSearchPagesThroughWhatMatches(t *testing.T) {
	f := crowd(3 * searchBatch)
	f.Disconnected(time.Time{}, "Door-02048", "gone", 0)
	f.UDPBlocked(time.Time{}, "Door-04096")
	for _, c := range []struct {
		filter *wire.WhoFilter
		want   int
	}{
		{&wire.WhoFilter{}, 3 * searchBatch},
		{&wire.WhoFilter{Search: "dOOR-020", Limit: 50}, 100},
		{&wire.WhoFilter{Search: "192.0.2.199:", Limit: 7}, 30},
		{&wire.WhoFilter{Online: new(false)}, 1},
		{&wire.WhoFilter{Kind: "udp-blocked"}, 1},
		{&wire.WhoFilter{Search: "window"}, 0},
	} {
		query, seen := &wire.WhoQuery{Filter: c.filter}, 0
		for more := true; more; {
			page := f.Who(time.Time{}, query)
			more = page.More
			if page.Matching != uint64(c.want) || len(page.Terminals) > pageSize || more && seen+len(page.Terminals) == c.want {
				t.Fatalf("%v: a page of %d with %d matching, more %v; want %d in all", c.filter, len(page.Terminals), page.Matching, more, c.want)
			}
			for _, terminal := range page.Terminals {
				query.After, seen = terminal.Name, seen+1
			}
		}
		if seen != c.want {
			t.Errorf("%v: the pages held %d, want %d", c.filter, seen, c.want)
		}
	}
	if known, online := f.Counts(); known != 3*searchBatch || online["unknown"] != known-2 || online["udp-blocked"] != 1 {
		t.Errorf("Census = %d, %v", known, online)
	}
}

func TestEventsAreListedLatestFirst(t *testing.T) {
	f, at := crowd(0), time.UnixMilli
	report := func(now int64, s *wire.SessionState) {
		s.Name = "van"
		f.ReportSessions(at(now), &serverpb.SessionReport{Server: "login", Sessions: []*wire.SessionState{s}})
	}
	report(1, &wire.SessionState{Id: 1, Since: 1, Public: "a"})
	f.Connected(at(2), "van", "x", 0)
	report(3, &wire.SessionState{Id: 1, Since: 1, Public: "b"})
	f.Connected(at(4), "van", "y", 0)
	report(5, &wire.SessionState{Id: 1, Ended: "silence"})
	f.Refused(at(6), "van", "expired")
	var got []string
	for _, e := range f.Who(at(7), &wire.WhoQuery{Name: "van"}).Events {
		got = append(got, fmt.Sprint(e.Time, " ", e.Type, " ", e.Detail))
	}
	want := []string{
		"6 refused expired", "5 logged-out silence", "4 linked y", "4 unlinked a newer link took its place",
		"3 moved a to b", "2 linked x", "1 logged-in login",
	}
	if !slices.Equal(got, want) {
		t.Errorf("events = %q\nwant %q", got, want)
	}
}

func TestHistoryIsBoundedAndFreeForThoseWhoStay(t *testing.T) {
	f := crowd(100)
	if len(f.history.entries) != 0 {
		t.Errorf("%d events are held for links that have only begun", len(f.history.entries))
	}
	for i := range int64(maxHistory) {
		f.Connected(time.UnixMilli(2+i), "Door-00000", "x", 0)
	}
	events := f.Who(time.Time{}, &wire.WhoQuery{Name: "Door-00000"}).Events
	if len(f.history.entries) != maxHistory || len(events) != maxEvents || events[1].Time != 1+maxHistory {
		t.Errorf("%d events held, %d given, the second %v", len(f.history.entries), len(events), events[1])
	}
}

func BenchmarkSearch20000(b *testing.B) {
	f := crowd(20_000)
	for b.Loop() {
		f.Who(time.Time{}, &wire.WhoQuery{Filter: &wire.WhoFilter{Search: "19", Limit: 50}})
	}
}
