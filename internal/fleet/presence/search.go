package presence

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet/label"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// searchBatch is how many terminals a search examines before it releases the lock for other callers.
	searchBatch = 2048
	// maxWhere limits a selector's text, since a search evaluates it for every terminal.
	maxWhere = 4096
)

// yielding are the identifiers of the state that give way to a label, since they are likely keys.
var yielding = []string{"kind", "lat", "lon", "speed", "ignition"}

// CompileWhere compiles a selector on labels and state. Labels are text, so it converts one wherever it needs a number or a boolean.
func CompileWhere(where string) (*selector.Selector, error) {
	if len(where) > maxWhere {
		return nil, &selector.Error{Column: 1, Cause: fmt.Sprintf("it has %d bytes, limit %d; give the terminals a label, and select that", len(where), maxWhere)}
	}
	return selector.Compile(selector.Converting + strings.TrimPrefix(where, selector.Converting))
}

// field returns the value of a selector's identifier: a part of t's state, or a label, or nil.
func (t *terminal) field(identifier string, now int64) any {
	identifier = strings.ToLower(identifier)
	switch identifier {
	case "name":
		return t.name
	case "online":
		return t.online
	case "reachable":
		return t.connAddress != ""
	case "registered":
		return t.registration != nil
	case "flapping":
		return t.flapping
	case "located":
		return t.tracker.GetPosition() != nil
	case "sos":
		return hasOpenSOS(t.tracker)
	case "public":
		return t.public
	case "left":
		return t.left
	case "last_seen":
		if t.online {
			return now
		} else if t.lastSeen == 0 {
			return nil
		}
		return t.lastSeen
	}
	if value := t.registration.value(identifier); value != "" {
		return value
	} else if identifier == "kind" {
		return t.kind
	}
	return trackerField(t.tracker, identifier)
}

// all yields the terminals from a name on, in order. It holds the lock during each yield, and releases it now and then in between.
func (table *Table) all(from string) iter.Seq[*terminal] {
	return func(yield func(*terminal) bool) {
		for next := (&terminal{name: from}); next != nil; {
			start := next
			next = nil
			remaining := searchBatch
			table.mu.Lock()
			table.terminals.AscendGreaterOrEqual(start, func(t *terminal) bool {
				remaining--
				if remaining < 0 {
					next = t
					return false
				}
				return yield(t)
			})
			table.mu.Unlock()
		}
	}
}

// A search is one query with a filter.
type search struct {
	*wire.WhoFilter
	now      int64
	text     string // Search, in lower case
	selector *selector.Selector
	current  *terminal
	lookup   func(identifier string) any // in current
}

func (s *search) matches(t *terminal) bool {
	if s.Online != nil && t.online != *s.Online || s.Kind != "" && t.kind != s.Kind {
		return false
	}
	if len(s.Scope) > 0 && !name.Granted(s.Scope, name.Base(t.name)) {
		return false
	}
	s.current = t
	if !s.selector.Match(s.lookup) {
		return false
	}
	return s.text == "" || strings.Contains(t.public, s.text) || strings.Contains(t.connAddress, s.text) ||
		strings.Contains(strings.ToLower(t.name), s.text)
}

// candidates yields, in the order of their names, at least all the terminals that the search needs to see. It holds the lock as all does.
func (table *Table) candidates(s *search, after string) iter.Seq[*terminal] {
	if !s.Uncounted || isSorted(s.WhoFilter) {
		after = ""
	}
	var shortest *posting // among those of the labels that the selector requires
	for identifier, text := range s.selector.Texts() {
		key := strings.ToLower(identifier)
		if slices.Contains(yielding, key) || slices.Contains(label.State, key) {
			continue
		}
		if p := table.index.find(label.Label{Key: key, Value: text}); shortest == nil || len(p.terminals) < len(shortest.terminals) {
			shortest = p
		}
	}
	if shortest == nil {
		return table.all(after)
	}
	first, _ := slices.BinarySearchFunc(shortest.terminals, after, func(t *terminal, after string) int { return strings.Compare(t.name, after) })
	return func(yield func(*terminal) bool) {
		for batch := range slices.Chunk(shortest.terminals[first:], searchBatch) {
			table.mu.Lock()
			stopped := slices.ContainsFunc(batch, func(t *terminal) bool { return !yield(t) })
			table.mu.Unlock()
			if stopped {
				return
			}
		}
	}
}

// isSorted reports whether a filter, which may be nil, asks for another order than that of the names.
func isSorted(filter *wire.WhoFilter) bool { return filter.GetSort() != "" || filter.GetDescending() }

// sortKey returns a text whose order is that of the search's pages.
func (s *search) sortKey(t *terminal) string {
	if !isSorted(s.WhoFilter) {
		return t.name
	}
	// A terminal's key must not change between pages, so one that is online counts as last seen at the end of time.
	value := t.field(cmp.Or(s.Sort, "name"), math.MaxInt64)
	if number, isNumber := value.(int64); isNumber {
		return fmt.Sprintf("%019d\x00%s", number, t.name)
	} else if fraction, isFraction := value.(float64); isFraction { // Degrees and speeds are above -1,000.
		return fmt.Sprintf("%019.6f\x00%s", fraction+1000, t.name)
	} else if text, isText := value.(string); isText {
		return text + "\x00" + t.name
	} else if value == true {
		return "1\x00" + t.name
	}
	return "\x00" + t.name
}

// compareKeys orders two sort keys as a filter, which may be nil, asks.
func compareKeys(filter *wire.WhoFilter, a, b string) int {
	if filter.GetDescending() {
		return strings.Compare(b, a)
	}
	return strings.Compare(a, b)
}

// search returns a page of the terminals that match the filter, and counts all that match. The filter's selector must compile.
func (table *Table) search(now time.Time, after string, filter *wire.WhoFilter) *wire.WhoPage {
	page := new(wire.WhoPage)
	s := &search{WhoFilter: filter, now: now.UnixMilli(), text: strings.ToLower(filter.Search)}
	s.lookup = func(identifier string) any { return s.current.field(identifier, s.now) }
	var err error
	s.selector, err = CompileWhere(filter.Where)
	if err != nil {
		return page
	}

	// first holds the candidates for the page. It is cut down whenever it has grown to twice that size.
	type keyed struct {
		key      string
		terminal *terminal
	}
	var first []keyed
	limit := int(min(cmp.Or(filter.Limit, pageSize), pageSize))
	cutDown := func() {
		slices.SortFunc(first, func(a, b keyed) int { return compareKeys(filter, a.key, b.key) })
		page.More = page.More || len(first) > limit
		first = first[:min(len(first), limit)]
	}
	for t := range table.candidates(s, after) {
		if !s.matches(t) {
			continue
		}
		page.Matching++
		key := s.sortKey(t)
		if after != "" && compareKeys(filter, key, after) <= 0 || page.More && compareKeys(filter, key, first[limit-1].key) > 0 {
			continue
		}
		first = append(first, keyed{key: key, terminal: t})
		if len(first) > limit && filter.Uncounted && !isSorted(filter) {
			break
		}
		if len(first) > 2*limit {
			cutDown()
		}
	}
	cutDown()
	if filter.Uncounted {
		page.Matching = 0
	}

	table.mu.Lock()
	defer table.mu.Unlock()
	for _, k := range first {
		snapshot := k.terminal.view(now)
		if isSorted(filter) {
			snapshot.SortKey = k.key
		}
		page.Terminals = append(page.Terminals, snapshot)
	}
	return page
}
