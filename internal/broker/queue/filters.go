package queue

import (
	"slices"

	"github.com/google/btree"

	"github.com/mooring/mooring/internal/broker/selector"
)

// filters are the selectors of one queue's consumers.
//
// A message that becomes ready is first only noted as fresh. Dispatch later decodes it once,
// and offers it to the searches that may want it. Those with an index are found by their
// key, so a message costs nothing for the consumers that wait for other values.
type filters struct {
	searches  map[string]*search // by the selector's text
	unindexed []*search
	indexes   []*index
	fresh     *btree.BTreeG[*entry]
}

// joinSearch returns q's search for a selector, and counts one more consumer of it.
func (e *Engine) joinSearch(q *queue, filter *selector.Selector) *search {
	if q.filters == nil {
		q.filters = &filters{searches: make(map[string]*search), fresh: btree.NewG(32, deliveredBefore)}
	}
	s := q.filters.searches[filter.String()]
	if s == nil {
		s = &search{selector: filter, unseen: spansUpTo(e.counter)}
		s.init(s)
		q.filters.add(s, e.counter)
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
	s.turn.leave()
	q.filters.remove(s)
	if len(q.filters.searches) == 0 {
		q.filters = nil
	}
}

// add files a new search. The queue's messages so far have numbers up to last.
func (f *filters) add(s *search, last uint64) {
	f.searches[s.selector.String()] = s
	// The count of deliveries is the one value that changes while a message is kept.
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

func (f *filters) remove(s *search) {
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

// forget is told of a message that is no longer ready. The searches find that out by themselves.
func (f *filters) forget(m *entry) {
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
func (e *Engine) offerFresh(kept *entry) {
	f, m := kept.queue.filters, e.examine(kept)
	f.fresh.Delete(kept)
	for _, x := range f.indexes {
		e.addToIndex(x, kept, m)
	}
	e.offerTo(f.unindexed, kept, m)
}

func (e *Engine) addToIndex(x *index, kept *entry, m *Message) {
	key, ok := selector.KeyOf(x.identifiers, m.field)
	if ok {
		x.add(kept, key)
		e.offerTo(x.searches[key], kept, m)
	}
}

func (e *Engine) offerTo(searches []*search, kept *entry, m *Message) {
	weight := 0
	for _, s := range searches {
		weight += s.weight()
		if s.offer(kept, m) {
			kept.queue.activate(&s.group)
		}
	}
	e.turn.spent += weight / weightPerUnit
}

// examine decodes a message for a selector, and charges the turn for that.
func (e *Engine) examine(kept *entry) *Message {
	e.turn.spent += kept.work()
	return e.decode(kept)
}

// advance takes one step of a search. It returns a message that matches, if that step found
// one, and reports whether the search has anything left to do.
func (e *Engine) advance(s *search, q *queue) (match *entry, more bool) {
	m := s.candidate(e.ready, q)
	// A message that the search has not heard of yet may be due before its candidate.
	if fresh := q.filters.firstFresh(); m != nil && fresh != nil && !deliveredBefore(m, fresh) {
		e.offerFresh(fresh)
		return nil, true
	}
	if x := s.index; x != nil {
		if unread := x.unread(e.ready, q); unread != nil && (m == nil || !deliveredBefore(m, unread)) {
			x.unseen.pass(unread)
			e.addToIndex(x, unread, e.examine(unread))
			return nil, true
		}
	}
	if m == nil {
		return nil, false
	}
	s.pass(m)
	e.turn.spent += s.weight() / weightPerUnit
	if !e.examine(m).Matches(s.selector) {
		return nil, true
	}
	return m, true
}
