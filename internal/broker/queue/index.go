package queue

import (
	"github.com/google/btree"
)

// maxIndexes bounds the indexes of one queue, since each takes memory for every message.
// A selector that would need one more walks the queue instead.
const maxIndexes = 4

// An index sorts a queue's ready messages by their values for some identifiers. It serves
// all selectors that compare just those with constants, such as "dev = 1" and "dev = 2".
type index struct {
	identifiers []string
	searches    map[uint64][]*search // by key
	items       *btree.BTreeG[indexItem]
	keys        map[*entry]uint64 // of those among the items; nil while there are none
	unseen      spans             // the messages from before it was made that it has yet to read
	from        entry             // here, so that a look-up allocates nothing
}

type indexItem struct {
	key   uint64
	entry *entry
}

// newIndex returns an index that has yet to read the messages with a number up to last.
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
		items:       btree.NewG(32, before),
		unseen:      spansUpTo(last),
	}
}

func (x *index) add(m *entry, key uint64) {
	if x.keys == nil {
		x.keys = make(map[*entry]uint64)
	}
	x.keys[m] = key
	x.items.ReplaceOrInsert(indexItem{key, m})
}

func (x *index) remove(m *entry) {
	key, found := x.keys[m]
	if !found {
		return
	}
	x.items.Delete(indexItem{key, m})
	delete(x.keys, m)
	if len(x.keys) == 0 { // A map never shrinks.
		x.keys = nil
	}
}

// first returns the first message with the key, at or after a place in the order of delivery.
func (x *index) first(key uint64, priority uint8, from uint64) (found *entry) {
	x.from = entry{priority: priority, number: from}
	x.items.AscendGreaterOrEqual(indexItem{key, &x.from}, func(item indexItem) bool {
		if item.key == key {
			found = item.entry
		}
		return false
	})
	return found
}

// unread returns the first ready message of q that the index has yet to read, or nil.
func (x *index) unread(ready *line, q *queue) *entry {
	return x.unseen.first(func(priority uint8, from uint64) *entry {
		return ready.first(entry{queue: q, priority: priority, number: from})
	})
}
