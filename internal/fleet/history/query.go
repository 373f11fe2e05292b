package history

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// MaxPage is the most records on one page, and the default.
	MaxPage = 1000
	// maxPageBytes ends a page early, so that it fits a frame.
	maxPageBytes = 256 << 10
	// maxOverlap is how much later than its first record a chunk's last one can be. A Buffer is emptied far more often.
	maxOverlap = time.Minute
)

// ErrCursor refuses a cursor that no page has had.
var ErrCursor = errors.New("the cursor is not one of this query's; give that of the previous page, or none")

// A place is where a record is in its kind's log.
type place = registrypb.HistoryPlace

type found struct {
	record *wire.HistoryRecord
	place  *place
}

// Query returns one page of the records of query.Name that are of query.Kinds, the latest first.
func (l *Log) Query(now time.Time, query *wire.HistoryQuery) (*wire.HistoryPage, error) {
	var cursor registrypb.HistoryCursor
	if proto.Unmarshal(query.Cursor, &cursor) != nil {
		return nil, ErrCursor
	}
	if cursor.After == nil {
		cursor.After = make(map[int32]*place)
	}
	limit := int(min(cmp.Or(query.Limit, MaxPage), MaxPage))

	// Each kind has its own log. The page merges their starts, and the cursor says how far it has come in each.
	var lists [][]found
	for _, kind := range Kinds {
		if !slices.Contains(query.Kinds, kind) {
			continue
		}
		r := reader{
			kind: kind, name: query.Name, under: StoredUnder(query.Name), wanted: limit + 1,
			since: max(query.Since, now.UnixMilli()-l.maxAge), until: cmp.Or(query.Until, math.MaxInt64),
		}
		if err := r.read(l, cursor.After[int32(kind)]); err != nil {
			return nil, err
		}
		lists = append(lists, r.found)
	}
	page := new(wire.HistoryPage)
	size := 0
	for {
		lists = slices.DeleteFunc(lists, func(list []found) bool { return len(list) == 0 })
		if len(lists) == 0 || len(page.Records) == limit || size >= maxPageBytes {
			break
		}
		latest := 0
		for i, list := range lists {
			if list[0].record.Time > lists[latest][0].record.Time {
				latest = i
			}
		}
		next := lists[latest][0]
		lists[latest] = lists[latest][1:]
		page.Records = append(page.Records, next.record)
		cursor.After[int32(next.record.Kind)] = next.place
		size += proto.Size(next.record)
	}
	// A log is in the order in which its records arrived, and some take longer than others.
	slices.SortStableFunc(page.Records, func(a, b *wire.HistoryRecord) int { return cmp.Compare(b.Time, a.Time) })
	var err error
	if len(lists) > 0 {
		page.Cursor, err = proto.Marshal(&cursor)
	}
	return page, err
}

// A reader finds the latest records of one kind and one name.
type reader struct {
	kind         wire.HistoryKind
	name, under  string
	since, until int64
	wanted       int
	found        []found
}

// read goes back through the segments from a place, which may be nil, until it has found enough.
func (r *reader) read(l *Log, after *place) error {
	for _, s := range slices.Backward(l.kinds[r.kind].segments) {
		if len(r.found) >= r.wanted {
			return nil
		}
		if s.Last < r.since || s.First >= r.until || after != nil && s.number > after.Segment {
			continue
		}
		prefix := namePrefix(r.kind, s.number, r.under)
		from := appendTime(nil, r.until)
		resumes := after != nil && s.number == after.Segment
		if resumes {
			from = after.Position
		}
		var decodeErr error
		err := l.store.Scan(prefix, slices.Concat(prefix, from), func(key, value []byte) bool {
			position := key[len(prefix):]
			var chunk wire.HistoryPage
			if len(position) != positionSize || proto.Unmarshal(value, &chunk) != nil {
				decodeErr = errDamaged
				return false
			}
			if resumes && bytes.Equal(position, after.Position) {
				chunk.Records = chunk.Records[:min(len(chunk.Records), int(after.Index))]
			}
			r.take(chunk.Records, s.number, slices.Clone(position))
			return len(r.found) < r.wanted && timeOf(position) >= r.since-maxOverlap.Milliseconds()
		})
		if err := cmp.Or(err, decodeErr); err != nil {
			return err
		}
	}
	return nil
}

// take adds those of a chunk's records that the query asks for.
func (r *reader) take(records []*wire.HistoryRecord, segment uint64, position []byte) {
	for i, record := range slices.Backward(records) {
		record.Kind = r.kind
		record.Name = cmp.Or(record.Name, r.under)
		if record.Time >= r.since && record.Time < r.until && (r.name == r.under || record.Name == r.name) {
			r.found = append(r.found, found{record: record, place: &place{Segment: segment, Position: position, Index: uint32(i)}})
		}
	}
}
