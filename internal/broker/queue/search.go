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
// states: known not to match, among the few remembered matches, or within unseen.
type search struct {
	group
	selector  *selector.Selector
	consumers int // that have this selector

	index *index // where it finds its candidates; nil to walk the whole queue
	key   uint64 // in that index

	matches []*entry // in the order of delivery; some may have left the queue since
	unseen  spans
}

// offer tells the search of a message that has become ready, and reports whether it may match.
func (s *search) offer(kept *entry, m *Message) bool {
	if s.unseen.contain(kept) {
		return true
	}
	if !m.Matches(s.selector) {
		return false
	}
	i, found := slices.BinarySearchFunc(s.matches, kept, compareWithinQueue)
	if found {
		return true
	}
	s.matches = slices.Insert(s.matches, i, kept)
	if len(s.matches) > maxMatches {
		s.unseen.include(s.matches[maxMatches])
		s.matches = slices.Delete(s.matches, maxMatches, maxMatches+1)
	}
	return true
}

// candidate returns the first ready message of q that may match, or nil.
func (s *search) candidate(ready *line, q *queue) *entry {
	for len(s.matches) > 0 && (s.matches[0].queue == nil || !s.matches[0].isReady()) {
		s.dropFirstMatch()
	}
	next := s.unseen.first(func(priority uint8, from uint64) *entry {
		if s.index != nil {
			return s.index.first(s.key, priority, from)
		}
		return ready.first(entry{queue: q, priority: priority, number: from})
	})
	if len(s.matches) == 0 {
		return next
	}
	return earlier(next, s.matches[0])
}

// pass moves the search beyond the message that candidate returned.
func (s *search) pass(m *entry) {
	if len(s.matches) > 0 && s.matches[0] == m {
		s.dropFirstMatch()
	}
	s.unseen.pass(m)
}

func (s *search) dropFirstMatch() {
	s.matches[0] = nil
	s.matches = s.matches[1:]
	if len(s.matches) == 0 {
		s.matches = nil
	}
}

// weight returns how long one evaluation of the selector takes, in parts of which a unit of work has weightPerUnit.
func (s *search) weight() int { return 16 + len(s.selector.String()) }

const weightPerUnit = 1024

// compareWithinQueue orders entries of one queue for delivery. It works for those that have left it too.
func compareWithinQueue(a, b *entry) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.number, b.number))
}

// spans are the messages that have yet to be looked at: one range of numbers for each priority.
type spans [priorities]span

// A span is the numbers from from up to, but not including, end.
type span struct{ from, end uint64 }

// spansUpTo returns all messages with a number up to last.
func spansUpTo(last uint64) (all spans) {
	for i := range all {
		all[i].end = last + 1
	}
	return all
}

func (s *spans) contain(m *entry) bool {
	r := s[m.priority]
	return r.from <= m.number && m.number < r.end
}

// include widens a span until it contains m.
func (s *spans) include(m *entry) {
	r := &s[m.priority]
	if r.from >= r.end {
		*r = span{m.number, m.number + 1}
		return
	}
	*r = span{min(r.from, m.number), max(r.end, m.number+1)}
}

// pass takes m, and all before it, out of the span that contains it.
func (s *spans) pass(m *entry) {
	if s.contain(m) {
		s[m.priority].from = m.number + 1
	}
}

// first returns the first message within the spans, in the order of delivery, or nil. The
// function find returns the first message at or after a place in that order.
func (s *spans) first(find func(priority uint8, from uint64) *entry) *entry {
	for priority := priorities - 1; priority >= 0; priority-- {
		r := &s[priority]
		if r.from >= r.end {
			continue
		}
		m := find(uint8(priority), r.from)
		if m != nil && int(m.priority) == priority && m.number < r.end {
			return m
		}
		*r = span{}
	}
	return nil
}
