package queue

import (
	"cmp"
	"slices"

	"github.com/mooring/mooring/internal/broker/selector"
)

// maxMatches bounds the matching messages that one search remembers.
const maxMatches = 128

// A search is one selector's progress through the ready messages of a queue. All
// consumers of the queue that have this selector share it.
//
// Its memory is constant, however long the queue. Each ready message is in one of three
// states: known not to match, among the few remembered matches, or within the unexamined ranges.
type search struct {
	consumerSet
	selector  *selector.Selector
	consumers int // that have this selector

	index *index // where it finds its candidates; nil to walk the whole queue
	key   uint64 // in that index

	matches    []*entry // in the order of delivery; some may have left the queue since
	unexamined numberRanges
}

// offer tells the search of a message that has become ready, and reports whether it may match.
func (s *search) offer(m *entry, message *Message) bool {
	if s.unexamined.contains(m) {
		return true
	}
	if !message.Matches(s.selector) {
		return false
	}
	i, found := slices.BinarySearchFunc(s.matches, m, compareWithinQueue)
	if found {
		return true
	}
	s.matches = slices.Insert(s.matches, i, m)
	if len(s.matches) > maxMatches { // The last match is forgotten, and will be found again.
		s.unexamined.include(s.matches[maxMatches])
		s.matches = slices.Delete(s.matches, maxMatches, maxMatches+1)
	}
	return true
}

// candidate returns the first ready message of q that may match, or nil.
func (s *search) candidate(ready *entryTree, q *queue) *entry {
	for len(s.matches) > 0 && (s.matches[0].removed() || !s.matches[0].isReady()) {
		s.dropFirstMatch()
	}
	find := ready.first
	if s.index != nil {
		find = s.firstInIndex
	}
	next := s.unexamined.first(q, find)
	if len(s.matches) == 0 {
		return next
	}
	return earlier(next, s.matches[0])
}

// skipPast moves the search beyond the message that candidate returned.
func (s *search) skipPast(m *entry) {
	if len(s.matches) > 0 && s.matches[0] == m {
		s.dropFirstMatch()
	}
	s.unexamined.skipPast(m)
}

func (s *search) dropFirstMatch() {
	popFront(&s.matches)
	if len(s.matches) == 0 {
		s.matches = nil
	}
}

// cost estimates the work of one evaluation of the selector, as the selector's length plus a fixed part.
func (s *search) cost() int { return 16 + len(s.selector.String()) }

// selectorBytesPerUnit is how much selector text can be evaluated for one unit of a turn's budget.
const selectorBytesPerUnit = 1024

// compareWithinQueue orders entries of one queue for delivery. It also works for entries that have been removed.
func compareWithinQueue(a, b *entry) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.number, b.number))
}

// numberRanges is a set of a queue's messages, as one range of entry numbers for each priority.
type numberRanges [priorities]numberRange

// A numberRange is half-open: it includes from and excludes end.
type numberRange struct{ from, end uint64 }

// rangesUpTo returns all messages with a number up to last.
func rangesUpTo(last uint64) (all numberRanges) {
	for i := range all {
		all[i].end = last + 1
	}
	return all
}

func (s *numberRanges) contains(m *entry) bool {
	r := s[m.priority]
	return r.from <= m.number && m.number < r.end
}

// include widens a range until it contains m.
func (s *numberRanges) include(m *entry) {
	r := &s[m.priority]
	if r.from >= r.end {
		*r = numberRange{from: m.number, end: m.number + 1}
		return
	}
	*r = numberRange{from: min(r.from, m.number), end: max(r.end, m.number+1)}
}

// skipPast takes m, and all before it, out of the range that contains it.
func (s *numberRanges) skipPast(m *entry) {
	if s.contains(m) {
		s[m.priority].from = m.number + 1
	}
}

// first returns q's first message within the ranges, in the order of delivery, or nil. It empties the ranges
// that have no message. The function find returns the first message at or after a position in that order.
func (s *numberRanges) first(q *queue, find func(position entry) *entry) *entry {
	for priority := priorities - 1; priority >= 0; priority-- {
		r := &s[priority]
		if r.from >= r.end {
			continue
		}
		m := find(entry{queue: q, priority: uint8(priority), number: r.from})
		if m != nil && int(m.priority) == priority && m.number < r.end {
			return m
		}
		*r = numberRange{}
	}
	return nil
}
