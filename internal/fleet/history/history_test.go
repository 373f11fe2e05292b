package history

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/pipes"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/seeded"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	presence = wire.HistoryKind_HISTORY_KIND_PRESENCE
	position = wire.HistoryKind_HISTORY_KIND_POSITION
	audit    = wire.HistoryKind_HISTORY_KIND_AUDIT
)

// A fixture is a Log on a store, with a clock that ticks once for each record.
type fixture struct {
	*Log
	store  *pipes.MapStore
	limits Limits
	buffer Buffer
	now    time.Time
	added  int
}

func newFixture(limits Limits) *fixture {
	f := &fixture{store: new(pipes.MapStore), limits: limits, now: time.UnixMilli(1e12)}
	f.reopen()
	return f
}

func (f *fixture) reopen() { f.Log = rig.Must(Open(f.store, f.limits)) }

func (f *fixture) commit(writes []queue.Write) { _ = f.store.Commit(writes, true) }

// add returns the record's detail, which no other record has.
func (f *fixture) add(kind wire.HistoryKind, name string) string {
	f.now = f.now.Add(time.Millisecond)
	f.added++
	detail := fmt.Sprint(f.added)
	f.buffer.Add(StoredUnder(name), &wire.HistoryRecord{Name: name, Kind: kind, Time: f.now.UnixMilli(), Detail: detail})
	return detail
}

func (f *fixture) flush() {
	f.commit(f.Append(f.buffer.Take()))
	for more := true; more; {
		writes := rig.Must(f.Trim(f.now))
		f.commit(writes)
		more = len(writes) >= MaxTrim
	}
}

// read goes through all the pages of a query, and returns the records' details.
func (f *fixture) read(query *wire.HistoryQuery) (details []string) {
	for more := true; more; {
		page := rig.Must(f.Query(f.now, query))
		for _, record := range page.Records {
			details = append(details, record.Detail)
		}
		query.Cursor = page.Cursor
		more = len(page.Cursor) > 0
	}
	return details
}

func (f *fixture) storedBytes(kind wire.HistoryKind) (size int64) {
	_ = f.store.Scan(kindPrefix(kind), nil, func(key, value []byte) bool {
		size += int64(len(key) + len(value))
		return true
	})
	return size
}

func TestQueriesGiveWhatAListWould(t *testing.T) {
	type entry struct {
		name, detail string
		kind         wire.HistoryKind
		time         int64
	}
	names := rapid.SampledFrom([]string{"door", "door-2", "doo"})
	seeded.Check(t, func(t *rapid.T) {
		f := newFixture(Limits{Age: 16 * time.Hour, Bytes: 1 << 30})
		began := f.now.UnixMilli()
		var list []entry
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				name, kind := names.Draw(t, "name"), rapid.SampledFrom(Kinds).Draw(t, "kind")
				for range rapid.SampledFrom([]int{1, 2, maxChunkRecords + 1}).Draw(t, "count") {
					detail := f.add(kind, name)
					list = append(list, entry{name: name, detail: detail, kind: kind, time: f.now.UnixMilli()})
				}
				f.flush()
			},
			"wait":   func(t *rapid.T) { f.now = f.now.Add(time.Duration(rapid.IntRange(1, 5).Draw(t, "hours")) * time.Hour) },
			"reopen": func(*rapid.T) { f.reopen() },
			"erase": func(t *rapid.T) {
				name := names.Draw(t, "name")
				f.commit(rig.Must(f.Erase(name)))
				list = slices.DeleteFunc(list, func(e entry) bool { return e.name == name })
			},
			"query": func(t *rapid.T) {
				times := rapid.SampledFrom([]int64{0, began + 1, f.now.UnixMilli() - 100, f.now.UnixMilli(), (began + f.now.UnixMilli()) / 2})
				query := &wire.HistoryQuery{
					Name: names.Draw(t, "name"), Kinds: rapid.SliceOfN(rapid.SampledFrom(Kinds), 1, 4).Draw(t, "kinds"),
					Since: times.Draw(t, "since"), Until: times.Draw(t, "until"), Limit: rapid.SampledFrom([]uint32{0, 37, 256}).Draw(t, "limit"),
				}
				var want []string
				for _, e := range slices.Backward(list) {
					inTime := e.time >= max(query.Since, f.now.Add(-f.limits.Age).UnixMilli()) && (query.Until == 0 || e.time < query.Until)
					if inTime && e.name == query.Name && slices.Contains(query.Kinds, e.kind) {
						want = append(want, e.detail)
					}
				}
				if got := f.read(query); !slices.Equal(got, want) {
					t.Fatalf("got %v\nwant %v", got, want)
				}
			},
			"": func(t *rapid.T) {
				for _, kind := range Kinds {
					if f.Bytes(kind) != f.storedBytes(kind) {
						t.Fatalf("%v counts %d bytes, and the store has %d", kind, f.Bytes(kind), f.storedBytes(kind))
					}
				}
			},
		})
	})
}

func TestPositionsStayWithinTheirShareAndDisplaceNoOtherKind(t *testing.T) {
	const size = 32 << 10
	f := newFixture(Limits{Age: time.Hour, Bytes: size})
	unlocked := f.add(audit, "van-0")
	var latest string
	for i := range 12_000 { // This passes segment 255, whose number ends in 0xff.
		latest = f.add(position, fmt.Sprint("van-", i%7))
		if i%5 == 4 {
			f.flush()
			if stored := f.storedBytes(position); stored > size/2 || i > 1000 && stored < size/2-100 {
				t.Fatalf("after %d positions the store has %d bytes of them, want just under %d", i, stored, size/2)
			}
		}
	}
	if got := f.read(&wire.HistoryQuery{Name: "van-1", Kinds: Kinds}); got[0] != latest {
		t.Errorf("the latest record is %s, want %s", got[0], latest)
	}
	if got := f.read(&wire.HistoryQuery{Name: "van-0", Kinds: []wire.HistoryKind{audit}}); !slices.Equal(got, []string{unlocked}) {
		t.Errorf("the audit trail is %v", got)
	}
	if k := f.kinds[position]; k.lastNumber < 256 || len(k.segments) > segmentsPerLimit+1 {
		t.Errorf("there are %d segments, up to number %d", len(k.segments), k.lastNumber)
	}
}

func TestWhatIsTooOldLeavesTheStore(t *testing.T) {
	f := newFixture(Limits{Age: time.Hour, Bytes: 1 << 30})
	for i := range MaxTrim + 10 {
		f.add(presence, fmt.Sprint("door-", i))
	}
	f.flush()
	f.now = f.now.Add(time.Hour + time.Second)
	f.flush()
	rig.Check(t, f.store.Scan(nil, nil, func(key, _ []byte) bool {
		t.Errorf("the store still has %q", key)
		return false
	}))
}

func TestAnInstancesRecordsGoWithItsTokensName(t *testing.T) {
	f := newFixture(Limits{Age: time.Hour, Bytes: 1 << 20})
	const first, second, withClientID = "worker/~00000000000000a1", "worker/~00000000000000a2", "worker/~hall"
	for _, name := range []string{first, second, withClientID} {
		f.add(presence, name)
	}
	f.flush()
	for name, want := range map[string][]string{"worker": {"2", "1"}, first: {"1"}, withClientID: {"3"}} {
		if got := f.read(&wire.HistoryQuery{Name: name, Kinds: Kinds}); !slices.Equal(got, want) {
			t.Errorf("%s has %v, want %v", name, got, want)
		}
	}
}

func TestARepeatedCommandIsOneRecordWithACount(t *testing.T) {
	f := newFixture(Limits{Age: time.Hour, Bytes: 1 << 20})
	for _, actor := range slices.Concat(slices.Repeat([]string{"ops"}, 200), []string{"admin", "ops"}) {
		f.buffer.Add("door", &wire.HistoryRecord{Name: "door", Kind: audit, Time: f.now.UnixMilli(), Actor: actor, Type: "commanded"})
	}
	f.flush()
	var got []string
	for _, record := range rig.Must(f.Query(f.now, &wire.HistoryQuery{Name: "door", Kinds: Kinds})).Records {
		got = append(got, fmt.Sprint(record.Actor, "+", record.Repeats))
	}
	if want := []string{"ops+0", "admin+0", "ops+199"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOneNameAndOneKindCannotFillTheBuffer(t *testing.T) {
	var b Buffer
	add := func(kind wire.HistoryKind, name string) bool {
		return b.Add(name, &wire.HistoryRecord{Name: name, Kind: kind, Detail: strings.Repeat("x", 2*maxDetail)})
	}
	taken := 0
	for add(position, "flood") {
		taken++
	}
	if taken != maxPerName || !add(position, "van") {
		t.Fatalf("one name got %d records in, or left no room for another", taken)
	}
	for i, hasRoom := 0, true; hasRoom; i++ {
		hasRoom = add(position, fmt.Sprint(i))
	}
	if !add(audit, "door") || !add(presence, "door") {
		t.Error("positions have left no room for the other kinds")
	}
}

func TestSplitGivesEachPartitionItsNamesWhole(t *testing.T) {
	f := newFixture(Limits{Age: time.Hour, Bytes: 1 << 20})
	for i := range 3000 {
		f.add(Kinds[i%len(Kinds)], strings.Repeat("n", 1+i%3))
		if i%10 == 0 {
			f.flush()
		}
	}
	parts := []*fixture{newFixture(f.limits), newFixture(f.limits)}
	partitionOf := func(name string) int { return len(name) % 2 }
	rig.Check(t, Split(f.store, partitionOf, func(partition int, w queue.Write) error { return parts[partition].store.Commit([]queue.Write{w}, true) }))
	for _, name := range []string{"n", "nn", "nnn"} {
		part := parts[partitionOf(name)]
		part.now = f.now
		part.reopen()
		got, want := part.read(&wire.HistoryQuery{Name: name, Kinds: Kinds}), f.read(&wire.HistoryQuery{Name: name, Kinds: Kinds})
		if len(want) < 900 || !slices.Equal(got, want) || part.Bytes(audit) != part.storedBytes(audit) {
			t.Errorf("%s has %d records of %d; %d bytes are counted, of %d", name, len(got), len(want), part.Bytes(audit), part.storedBytes(audit))
		}
	}
}

func TestACursorFromElsewhereIsRefused(t *testing.T) {
	f := newFixture(Limits{Age: time.Hour, Bytes: 1 << 20})
	if _, err := f.Query(f.now, &wire.HistoryQuery{Name: "door", Kinds: Kinds, Cursor: []byte("next")}); !errors.Is(err, ErrCursor) {
		t.Error(err)
	}
}
