package queue

import "github.com/google/btree"

// maxIndexes bounds the indexes of one queue, since each takes memory for every message.
// A selector that would need one more walks the queue instead.
const maxIndexes = 4

// An index sorts a queue's ready messages by their values for some identifiers. It serves
// all selectors that compare just those identifiers with constants, such as "dev = 1" and "dev = 2".
type index struct {
	identifiers []string
	searches    map[uint64][]*search // by key
	items       *btree.BTreeG[indexItem]
	keys        map[*entry]uint64 // the key of each entry in items; nil while there are none
	unexamined  numberRanges      // the messages that are older than the index, and are not in it yet
	pivot       entry             // a field, so that a look-up allocates nothing
}

type indexItem struct {
	key   uint64
	entry *entry
}

// newIndex returns an index that has yet to examine the messages with a number up to last.
func newIndex(identifiers []string, last uint64) *index {
	before := func(a, b indexItem) bool {
		if a.key != b.key {
			return a.key < b.key
		}
		return compareWithinQueue(a.entry, b.entry) < 0
	}
	return &index{
		identifiers: identifiers,
		searches:    make(map[uint64][]*search),
		items:       btree.NewG(treeDegree, before),
		unexamined:  rangesUpTo(last),
	}
}

func (x *index) add(m *entry, key uint64) {
	if x.keys == nil {
		x.keys = make(map[*entry]uint64)
	}
	x.keys[m] = key
	x.items.ReplaceOrInsert(indexItem{key: key, entry: m})
}

func (x *index) remove(m *entry) {
	key, found := x.keys[m]
	if !found {
		return
	}
	x.items.Delete(indexItem{key: key, entry: m})
	delete(x.keys, m)
	if len(x.keys) == 0 { // A map never gives its memory back.
		x.keys = nil
	}
}

// firstInIndex returns the first message with the search's key, at or after a position in the order of delivery.
func (s *search) firstInIndex(position entry) (found *entry) {
	x := s.index
	x.pivot = position
	x.items.AscendGreaterOrEqual(indexItem{key: s.key, entry: &x.pivot}, func(item indexItem) bool {
		if item.key == s.key {
			found = item.entry
		}
		return false
	})
	return found
}
