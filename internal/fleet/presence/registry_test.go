package presence

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/fleet/label"
	"github.com/mooring/mooring/internal/testkit/seeded"
	"github.com/mooring/mooring/pkg/wire"
)

func register(table *Table, name string, labels map[string]string) {
	table.Register(map[string]map[string]string{name: labels})
}

// listed goes through all the pages of a filter, as a cluster of the tables would answer.
func listed(filter *wire.WhoFilter, tables ...*Table) (names []string) {
	for query, more := (&wire.WhoQuery{Filter: filter}), true; more; {
		var pages []*wire.WhoPage
		for _, table := range tables {
			pages = append(pages, table.Page(time.Unix(100, 0), query, pageSize))
		}
		page := Merge(query, pages)
		for _, t := range page.Terminals {
			names = append(names, t.Name)
		}
		query.After, more = page.After, page.More
	}
	return names
}

func TestSelectorsSeeLabelsAndState(t *testing.T) {
	table := crowd(0)
	register(table, "a", map[string]string{"site": "north", "floor": "10", "kind": "door"})
	register(table, "b", map[string]string{"site": "north", "floor": "9"})
	register(table, "c", nil)
	table.Connected(time.Unix(1, 0), "b", "x", 0)
	table.Connected(time.Unix(1, 0), "d", "x", 0)
	table.Disconnected(time.Unix(2, 0), "d", "idle", 0)
	for where, want := range map[string]string{
		"site = 'north'":                "a b",
		"SITE = 'north' AND NOT online": "a",
		"site = 'North'":                "",
		"floor > 9":                     "a",
		"floor = 9":                     "b",
		"floor = '9'":                   "b",
		"site IS NULL":                  "c d",
		"site = 'south' OR reachable":   "b",
		"NOT registered":                "d",
		"last_seen IS NULL":             "a c",
		"last_seen < 3000":              "d",
		"left LIKE '%idle'":             "d",
		"name = 'c'":                    "c",
		"kind = 'door'":                 "a",
		"kind = 'unknown'":              "b c d",
		"TRUE":                          "a b c d",
	} {
		if got := strings.Join(listed(&wire.WhoFilter{Where: where}, table), " "); got != want {
			t.Errorf("%s selects %q, want %q", where, got, want)
		}
	}
}

func TestTheIndexAndTheOrderAgreeWithAList(t *testing.T) {
	sites := rapid.SampledFrom([]string{"", "n", "no", "s"})
	seeded.Check(t, func(t *rapid.T) {
		tables := []*Table{crowd(0), crowd(0)}
		siteOf := make(map[string]string)
		for range rapid.IntRange(0, 80).Draw(t, "changes") {
			n := rapid.IntRange(0, 30).Draw(t, "name")
			name := fmt.Sprint("acme/", n)
			if rapid.IntRange(0, 4).Draw(t, "removal") == 0 {
				tables[n%2].Unregister(name)
				delete(siteOf, name)
				continue
			}
			siteOf[name] = sites.Draw(t, "site")
			labels := map[string]string{"site": siteOf[name]}
			if siteOf[name] == "" {
				labels = nil
			}
			register(tables[n%2], name, labels)
		}
		filter := &wire.WhoFilter{
			Limit: rapid.Uint32Range(1, 5).Draw(t, "limit"), Sort: rapid.SampledFrom([]string{"", "site"}).Draw(t, "sort"),
			Descending: rapid.Bool().Draw(t, "descending"), Uncounted: rapid.Bool().Draw(t, "uncounted"),
		}
		site := sites.Draw(t, "selected")
		if site != "" {
			filter.Where = "site = '" + site + "'"
		}
		var want []string
		for name, own := range siteOf {
			if site == "" || own == site {
				want = append(want, name)
			}
		}
		slices.Sort(want)
		if filter.Sort != "" {
			slices.SortStableFunc(want, func(a, b string) int { return cmp.Compare(siteOf[a], siteOf[b]) })
		}
		if filter.Descending {
			slices.Reverse(want)
		}
		if got := listed(filter, tables...); !slices.Equal(got, want) {
			t.Fatalf("%v gives %v, want %v", filter, got, want)
		}
	})
}

func TestAPageOfManyLabelsFitsAFrame(t *testing.T) {
	table := crowd(0)
	labels := make(map[string]string)
	for i := range label.MaxLabels {
		labels[fmt.Sprint("k", i)] = strings.Repeat("v", label.MaxValue)
	}
	for i := range 100 {
		register(table, fmt.Sprint(i), labels)
	}
	if size := proto.Size(table.Who(time.Time{}, new(wire.WhoQuery))); size > wire.FrameLimit(0) {
		t.Errorf("a page has %d bytes", size)
	}
	if got := listed(nil, table); len(got) != 100 {
		t.Errorf("the pages hold %d names", len(got))
	}
}

func TestAScopeGoesByAnInstancesTokenName(t *testing.T) {
	table := crowd(0)
	for _, name := range []string{"door-acme", "door-other", "pool-acme/~hall", "pool-other/~hall-acme"} {
		table.Connected(time.Unix(1, 0), name, "x", 0)
	}
	scope := []string{"*-acme"}
	got := listed(&wire.WhoFilter{Scope: scope}, table)
	if counts := table.Counts(scope, []string{"door-"}); !slices.Equal(got, []string{"door-acme", "pool-acme/~hall"}) || counts.Known != 2 || counts.Devices != 1 {
		t.Errorf("the scope has %v, and the counts %v", got, counts)
	}
}

func TestOnlyUnregisteredNamesThatAreOfflineAreAbsent(t *testing.T) {
	long := time.Unix(1000, 0)
	table := New(long, []*wire.Terminal{{Name: "awaited", Online: true, Sequence: 1, LastSeen: 1}}, func(*wire.Terminal) {})
	for i, name := range []string{"second", "first", "registered", "online", "pool/~a", "busy/~a"} {
		table.Connected(long, name, "x", 0)
		if name != "online" && name != "busy/~a" {
			table.Disconnected(long.Add(time.Duration(i^1)*time.Second), name, "idle", 0)
		}
	}
	register(table, "registered", nil)
	absent := func(before time.Time) (names []string) {
		for _, a := range table.Absent(before) {
			names = append(names, a.Name)
		}
		return names
	}
	if got := absent(long.Add(time.Hour)); !slices.Equal(got, []string{"first", "second"}) {
		t.Errorf("right after a restart, %v are absent", got)
	}
	table.Tick(long.Add(time.Hour))
	if got := absent(long); len(got) > 0 {
		t.Errorf("%v count as absent since before the restart", got)
	}
	if got := absent(long.Add(time.Hour)); !slices.Equal(got, []string{"awaited", "first", "second", "pool"}) {
		t.Errorf("later, %v are absent", got)
	}
	before := table.Unregistered()
	for name, want := range map[string]bool{"first": true, "pool": true, "registered": false, "online": false, "busy": false} {
		if table.Forget(name) != want || table.WasEverOnline(name) == want {
			t.Errorf("Forget(%s) should be %v", name, want)
		}
	}
	if before != 6 || table.Unregistered() != 4 {
		t.Errorf("the unregistered names went from %d to %d", before, table.Unregistered())
	}
}
