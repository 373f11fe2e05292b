package presence

import (
	"cmp"
	"slices"

	"github.com/mooring/mooring/pkg/wire"
)

// Merge joins the answers of several Fleets, each with its own names, into one that
// a Fleet with all of them could give.
func Merge(query *wire.WhoQuery, pages []*wire.WhoPage) *wire.WhoPage {
	merged, end := new(wire.WhoPage), ""
	for _, page := range pages {
		merged.Terminals, merged.Events = append(merged.Terminals, page.GetTerminals()...), append(merged.Events, page.GetEvents()...)
		merged.Matching += page.GetMatching()
		if n := len(page.GetTerminals()); page.GetMore() && n > 0 && (end == "" || page.Terminals[n-1].Name < end) {
			merged.More, end = true, page.Terminals[n-1].Name
		}
	}
	// Past the end of any page, names may be missing.
	all := slices.DeleteFunc(merged.Terminals, func(t *wire.Terminal) bool { return merged.More && t.Name > end })
	// While a partition changes hands, two may know a name.
	slices.SortFunc(all, func(a, b *wire.Terminal) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(b.Sequence, a.Sequence))
	})
	merged.Terminals = slices.CompactFunc(all, func(a, b *wire.Terminal) bool { return a.Name == b.Name })
	if limit := int(query.GetFilter().GetLimit()); limit > 0 && len(merged.Terminals) > limit {
		merged.Terminals, merged.More = merged.Terminals[:limit], true
	}
	return merged
}
