package queue

import (
	"slices"

	"github.com/google/btree"

	"github.com/mooring/mooring/internal/broker/selector"
)

// filters holds the searches of one queue: one for each distinct selector among its consumers.
//
// A message that becomes ready is at first only added to fresh. Dispatch later decodes it once, and
// offers it to the searches that may want it. A search that has an index is found by its key,
// so a message costs nothing for the consumers that wait for other values.
type filters struct {
	searches  map[string]*search // by the selector's text
	unindexed []*search
	indexes   []*index
	fresh     *btree.BTreeG[*entry] // the ready messages that have not been offered to the searches
}

// joinSearch returns q's search for a selector, and counts one more consumer of it.
func (e *Engine) joinSearch(q *queue, filter *selector.Selector) *search {
	if q.filters == nil {
		q.filters = &filters{searches: make(map[string]*search), fresh: btree.NewG(treeDegree, deliveredBefore)}
	}
	s := q.filters.searches[filter.String()]
	if s == nil {
		s = &search{selector: filter, unexamined: rangesUpTo(e.counter)}
		s.init(s)
		q.filters.addSearch(s, e.counter)
	}
	s.consumers++
	return s
}

// leaveSearch undoes joinSearch.
func (q *queue) leaveSearch(s *search) {
	s.consumers--
	if s.consumers > 0 {
		return
	}
	s.node.unlink()
	q.filters.removeSearch(s)
	if len(q.filters.searches) == 0 {
		q.filters = nil
	}
}

// addSearch registers a new search, with an index if its selector allows one. The queue's messages
// so far have numbers up to last.
func (f *filters) addSearch(s *search, last uint64) {
	f.searches[s.selector.String()] = s
	// The count of deliveries is the only value that changes while a message is stored, so it cannot be indexed.
	identifiers, key := s.selector.Key(func(identifier string) bool { return identifier == deliveryCount })
	i := slices.IndexFunc(f.indexes, func(x *index) bool { return slices.Equal(x.identifiers, identifiers) })
	switch {
	case i >= 0:
		s.index = f.indexes[i]
	case len(identifiers) > 0 && len(f.indexes) < maxIndexes:
		s.index = newIndex(identifiers, last)
		f.indexes = append(f.indexes, s.index)
	default:
		f.unindexed = append(f.unindexed, s)
		return
	}
	s.key = key
	s.index.searches[key] = append(s.index.searches[key], s)
}

// removeSearch undoes addSearch, and drops an index that no other search uses.
func (f *filters) removeSearch(s *search) {
	delete(f.searches, s.selector.String())
	x := s.index
	if x == nil {
		f.unindexed = without(f.unindexed, s)
		return
	}
	x.searches[s.key] = without(x.searches[s.key], s)
	if len(x.searches[s.key]) == 0 {
		delete(x.searches, s.key)
	}
	if len(x.searches) == 0 {
		f.indexes = without(f.indexes, x)
	}
}

// removeEntry is called when a message is no longer ready. The searches need not be told, because they check before use.
func (f *filters) removeEntry(m *entry) {
	f.fresh.Delete(m)
	for _, x := range f.indexes {
		x.remove(m)
	}
}

// firstFresh returns the first message that has not been offered to the searches, or nil. f may be nil.
func (f *filters) firstFresh() *entry {
	if f == nil {
		return nil
	}
	m, _ := f.fresh.Min()
	return m
}

// offerFresh offers a fresh message to the searches of its queue.
func (e *Engine) offerFresh(m *entry) {
	f := m.queue.filters
	message := e.examine(m)
	f.fresh.Delete(m)
	for _, x := range f.indexes {
		e.addToIndex(x, m, message)
	}
	e.offerTo(f.unindexed, m, message)
}

// addToIndex files a message under its key, if it has one, and offers it to the searches for that key.
func (e *Engine) addToIndex(x *index, m *entry, message *Message) {
	key, ok := selector.KeyOf(x.identifiers, message.field)
	if ok {
		x.add(m, key)
		e.offerTo(x.searches[key], m, message)
	}
}

// offerTo offers a message to some searches, and activates those that it may match.
func (e *Engine) offerTo(searches []*search, m *entry, message *Message) {
	cost := 0
	for _, s := range searches {
		cost += s.cost()
		if s.offer(m, message) {
			m.queue.activate(&s.consumerSet)
		}
	}
	e.turn.work += cost / selectorBytesPerUnit
}

// stepSearch takes one step of a search, which decodes at most one message. It returns the message
// if that matches, and reports whether the search has anything left to do.
func (e *Engine) stepSearch(s *search, q *queue) (match *entry, more bool) {
	m := s.candidate(e.ready, q)
	// A fresh message, or one that the index lacks, may have to be delivered before the candidate.
	fresh := q.filters.firstFresh()
	if m != nil && fresh != nil && !deliveredBefore(m, fresh) {
		e.offerFresh(fresh)
		return nil, true
	}
	if x := s.index; x != nil {
		missing := x.unexamined.first(q, e.ready.first)
		if missing != nil && (m == nil || !deliveredBefore(m, missing)) {
			x.unexamined.skipPast(missing)
			e.addToIndex(x, missing, e.examine(missing))
			return nil, true
		}
	}
	if m == nil {
		return nil, false
	}
	s.skipPast(m)
	e.turn.work += s.cost() / selectorBytesPerUnit
	if !e.examine(m).Matches(s.selector) {
		return nil, true
	}
	return m, true
}
