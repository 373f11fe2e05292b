package presence

import (
	"cmp"
	"strings"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// searchBatch is how many terminals a search examines before it releases the lock for other callers.
const searchBatch = 2048

// search returns a page of the terminals that match the filter, and counts all that match.
func (table *Table) search(now time.Time, after string, filter *wire.WhoFilter) *wire.WhoPage {
	page := new(wire.WhoPage)
	text := strings.ToLower(filter.Search)
	limit := int(min(cmp.Or(filter.Limit, pageSize), pageSize))
	matches := func(t *terminal) bool {
		if filter.Online != nil && t.online != *filter.Online {
			return false
		}
		if filter.Kind != "" && t.kind != filter.Kind {
			return false
		}
		return strings.Contains(t.public, text) || strings.Contains(t.connAddress, text) ||
			strings.Contains(strings.ToLower(t.name), text)
	}
	for next := new(terminal); next != nil; {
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
			if matches(t) {
				page.Matching++
				page.More = t.name > after && len(page.Terminals) == limit
				if t.name > after && !page.More {
					page.Terminals = append(page.Terminals, t.snapshot(now))
				}
			}
			return true
		})
		table.mu.Unlock()
	}
	return page
}

// Counts returns how many terminals are known, and how many are online behind each kind of NAT.
func (table *Table) Counts() (known uint64, online map[string]uint64) {
	table.mu.Lock()
	defer table.mu.Unlock()
	online = make(map[string]uint64)
	for kind, n := range table.online {
		if n > 0 {
			online[kind] = uint64(n)
		}
	}
	return uint64(table.terminals.Len()), online
}
