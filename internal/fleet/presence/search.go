package presence

import (
	"cmp"
	"strings"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// stretch is how many terminals a search looks at before it lets others have the lock.
const stretch = 2048

// search returns a page of the terminals that pass, and counts all that do.
func (f *Table) search(now time.Time, after string, filter *wire.WhoFilter) *wire.WhoPage {
	page, part := new(wire.WhoPage), strings.ToLower(filter.Search)
	limit := int(min(cmp.Or(filter.Limit, pageSize), pageSize))
	passes := func(t *terminal) bool {
		return (filter.Online == nil || t.online == *filter.Online) && (filter.Kind == "" || t.kind == filter.Kind) &&
			(strings.Contains(t.public, part) || strings.Contains(t.link, part) || strings.Contains(strings.ToLower(t.name), part))
	}
	for from := new(terminal); from != nil; {
		start, left := from, stretch
		from = nil
		f.mu.Lock()
		f.terminals.AscendGreaterOrEqual(start, func(t *terminal) bool {
			left--
			if left < 0 {
				from = t
				return false
			}
			if passes(t) {
				page.Matching++
				page.More = t.name > after && len(page.Terminals) == limit
				if t.name > after && !page.More {
					page.Terminals = append(page.Terminals, t.snapshot(now))
				}
			}
			return true
		})
		f.mu.Unlock()
	}
	return page
}

// Census returns how many terminals are known, and how many are online behind each kind of NAT.
func (f *Table) Census() (known uint64, online map[string]uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	online = make(map[string]uint64)
	for kind, n := range f.online {
		if n > 0 {
			online[kind] = uint64(n)
		}
	}
	return uint64(f.terminals.Len()), online
}
