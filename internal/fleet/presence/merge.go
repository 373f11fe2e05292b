package presence

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// maxPageBytes ends a page of terminals with many labels early, so that it fits a frame.
const maxPageBytes = 256 << 10

// Merge combines the answers of several Tables, each of which holds different names, into the
// answer that one Table with all the names could give.
func Merge(query *wire.WhoQuery, pages []*wire.WhoPage) *wire.WhoPage {
	keyOf := func(t *wire.Terminal) string { return cmp.Or(t.SortKey, t.Name) }
	compare := func(a, b string) int { return compareKeys(query.GetFilter(), a, b) }
	merged := new(wire.WhoPage)
	end := "" // the earliest last key among the pages that have a continuation
	for _, page := range pages {
		terminals := page.GetTerminals()
		merged.Terminals = append(merged.Terminals, terminals...)
		merged.Events = append(merged.Events, page.GetEvents()...)
		merged.Matching += page.GetMatching()
		if !page.GetMore() || len(terminals) == 0 {
			continue
		}
		if last := keyOf(terminals[len(terminals)-1]); end == "" || compare(last, end) < 0 {
			merged.More = true
			end = last
		}
	}
	// Beyond end the list could have gaps, so those names are left for the next page.
	all := slices.DeleteFunc(merged.Terminals, func(t *wire.Terminal) bool { return merged.More && compare(keyOf(t), end) > 0 })
	// While a partition moves to a new owner, two Tables may hold the same name. The higher sequence number wins.
	slices.SortFunc(all, func(a, b *wire.Terminal) int {
		return cmp.Or(compare(keyOf(a), keyOf(b)), cmp.Compare(b.Sequence, a.Sequence))
	})
	merged.Terminals = slices.CompactFunc(all, func(a, b *wire.Terminal) bool { return a.Name == b.Name })

	limit := int(query.GetFilter().GetLimit())
	size := 0
	for i, t := range merged.Terminals {
		if limit > 0 && i == limit || size > maxPageBytes {
			merged.Terminals = merged.Terminals[:i]
			merged.More = true
			break
		}
		size += proto.Size(t)
	}
	if merged.More {
		merged.After = keyOf(merged.Terminals[len(merged.Terminals)-1])
	}
	return merged
}
