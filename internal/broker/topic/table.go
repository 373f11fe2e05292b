package topic

import (
	"github.com/mooring/mooring/pkg/route"
)

// A Subscription is whatever a Table holds. Its Filter must not change while it is there.
type Subscription interface {
	comparable
	Filter() *Filter
}

// A Table finds the subscriptions to a topic. It is safe for concurrent use, and its zero value is empty.
// It holds nothing for a topic as such, so any number of topics may be in use.
type Table[S Subscription] struct {
	routes   route.Table[S] // by the text of a topic or a pattern
	patterns route.Index
}

// Add adds a subscription that the Table does not have.
func (t *Table[S]) Add(s S) {
	f := s.Filter()
	for _, text := range f.topics {
		t.routes.Add(text, s)
	}
	for _, p := range f.patterns {
		t.patterns.Add(p)
	}
}

// Remove removes a subscription that the Table has.
func (t *Table[S]) Remove(s S) {
	f := s.Filter()
	for _, p := range f.patterns {
		t.patterns.Remove(p)
	}
	for _, text := range f.topics {
		t.routes.Remove(text, s)
	}
}

// Match returns each subscription that takes a topic's messages, once. The caller must not change the result.
func (t *Table[S]) Match(topic string) []S {
	matches := t.routes.Peek(topic)
	patterns := t.patterns.AppendMatches(make([]*route.Pattern, 0, 8), topic)
	if len(patterns) == 0 {
		return matches
	}

	var seen map[S]bool // of those with several topics, since only they can match twice
	isNew := func(s S) bool {
		if len(s.Filter().topics) == 1 {
			return true
		}
		if seen == nil {
			seen = make(map[S]bool)
		}
		had := seen[s]
		seen[s] = true
		return !had
	}
	for _, s := range matches {
		isNew(s)
	}
	for _, p := range patterns {
		if !reaches(p, topic) {
			continue
		}
		for _, s := range t.routes.Peek(p.String()) {
			if s.Filter().Granted(topic) && isNew(s) {
				matches = append(matches, s) // Peek leaves no spare capacity, so this does not write to the route table.
			}
		}
	}
	return matches
}
