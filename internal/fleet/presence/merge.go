package presence

import (
	"cmp"
	"slices"

	"github.com/mooring/mooring/pkg/wire"
)

// Merge combines the answers of several Tables, each of which holds different names, into the
// answer that one Table with all the names could give.
func Merge(query *wire.WhoQuery, pages []*wire.WhoPage) *wire.WhoPage {
	merged := new(wire.WhoPage)
	end := "" // the lowest last name among the pages that have a continuation
	for _, page := range pages {
		terminals := page.GetTerminals()
		merged.Terminals = append(merged.Terminals, terminals...)
		merged.Events = append(merged.Events, page.GetEvents()...)
		merged.Matching += page.GetMatching()
		if !page.GetMore() || len(terminals) == 0 {
			continue
		}
		if last := terminals[len(terminals)-1].Name; end == "" || last < end {
			merged.More = true
			end = last
		}
	}
	// Beyond end the list could have gaps, so those names are left for the next page.
	all := slices.DeleteFunc(merged.Terminals, func(t *wire.Terminal) bool { return merged.More && t.Name > end })
	// While a partition moves to a new owner, two Tables may hold the same name. The higher sequence number wins.
	slices.SortFunc(all, func(a, b *wire.Terminal) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(b.Sequence, a.Sequence))
	})
	merged.Terminals = slices.CompactFunc(all, func(a, b *wire.Terminal) bool { return a.Name == b.Name })
	if limit := int(query.GetFilter().GetLimit()); limit > 0 && len(merged.Terminals) > limit {
		merged.Terminals = merged.Terminals[:limit]
		merged.More = true
	}
	return merged
}
