package presence

import (
	"fmt"
	"runtime"
	"testing"
	"time"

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
	if c := f.Counts(nil, nil); c.Known != 3*searchBatch || c.Online["unknown"] != c.Known-2 || c.Online["udp-blocked"] != 1 {
		t.Errorf("Counts = %v", c)
	}
}

func BenchmarkSearch20000(b *testing.B) {
	f := crowd(20_000)
	for b.Loop() {
		f.Who(time.Time{}, &wire.WhoQuery{Filter: &wire.WhoFilter{Search: "19", Limit: 50}})
	}
}

// BenchmarkRegistry gives the time of a search among 200,000 registered names, and the memory of each.
func BenchmarkRegistry(b *testing.B) {
	const size = 200_000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, c := range []struct {
		name    string
		serials bool
		filter  *wire.WhoFilter
	}{
		{"scan", false, &wire.WhoFilter{Where: "floor < 10 AND model IN ('m0', 'm1') AND name LIKE '%door%'"}},
		{"sorted", false, &wire.WhoFilter{Sort: "site", Descending: true}},
		{"serial", true, &wire.WhoFilter{Where: "serial = '7'"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			before := heap()
			table := crowd(0)
			all := make(map[string]map[string]string)
			for i := range size {
				labels := map[string]string{"site": fmt.Sprint("site-", i%500), "model": fmt.Sprint("m", i%4), "floor": fmt.Sprint(i % 30)}
				if c.serials {
					labels["serial"] = fmt.Sprint(i)
				}
				all[fmt.Sprintf("customer-%d/door-%06d", i%10, i)] = labels
			}
			table.Register(all)
			each := (heap() - before) / size
			for b.Loop() {
				table.Who(time.Time{}, &wire.WhoQuery{Filter: c.filter})
			}
			b.ReportMetric(each, "B/name")
		})
	}
}
