package topic

import (
	"sync"

	"github.com/mooring/mooring/internal/common/name"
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
	routes   route.Table[S] // by a topic, or by the routeKey of a pattern
	patterns route.Index    // those that are in no scope

	mu       sync.RWMutex      // guards scopes, and the changes of prefixes
	scopes   map[string]*scope // by prefix
	prefixes route.Index       // a pattern for each scope, of its prefix and a wildcard
}

// A scope holds the patterns of subscribers whose grants start with one prefix, where that says more than the patterns do.
// Only the topics with that prefix are matched against them. So if each of a million terminals
// takes "topic:*" under a grant for its own topics, a message costs no more than with one terminal.
type scope struct {
	within   *route.Pattern
	patterns route.Index
	count    int
}

// routeKey returns the key of a pattern's subscriptions in the scope with a prefix, which may be empty for none.
func routeKey(prefix string, p *route.Pattern) string {
	if prefix == "" {
		return p.String()
	}
	return prefix + "\x00" + p.String() // No name holds that byte.
}

// Add adds a subscription that the Table does not have.
func (t *Table[S]) Add(s S) { t.change(s, +1) }

// Remove removes a subscription that the Table has.
func (t *Table[S]) Remove(s S) { t.change(s, -1) }

// change is Add if n is +1, and Remove if n is -1.
func (t *Table[S]) change(s S, n int) {
	changeRoute, changeIndex := t.routes.Add, (*route.Index).Add
	if n < 0 {
		changeRoute, changeIndex = t.routes.Remove, (*route.Index).Remove
	}
	f := s.Filter()
	for _, text := range f.topics {
		if !name.IsPattern(text) {
			changeRoute(text, s)
		}
	}
	for _, p := range f.patterns {
		for _, prefix := range f.scopesOf(p) {
			changeRoute(routeKey(prefix, p), s)
			changeIndex(t.countInScope(prefix, n), p)
		}
	}
}

// countInScope changes the number of patterns in a scope, which exists while that is above 0. It returns the scope's index.
func (t *Table[S]) countInScope(prefix string, n int) *route.Index {
	if prefix == "" {
		return &t.patterns
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	sc := t.scopes[prefix]
	if sc == nil {
		sc = new(scope)
		sc.within, _ = route.Compile(prefix + "*") // It has one wildcard, so it is valid.
		if t.scopes == nil {
			t.scopes = make(map[string]*scope)
		}
		t.scopes[prefix] = sc
		t.prefixes.Add(sc.within)
	}
	sc.count += n
	if sc.count == 0 {
		delete(t.scopes, prefix)
		t.prefixes.Remove(sc.within)
	}
	return &sc.patterns
}

// Match returns each subscription that takes a topic's messages, once. The caller must not change the result.
func (t *Table[S]) Match(topic string) []S {
	m := matches[S]{list: t.routes.Peek(topic)}
	t.matchPatterns(&m, topic, "", &t.patterns)
	for _, within := range t.prefixes.AppendMatches(make([]*route.Pattern, 0, 4), topic) {
		t.mu.RLock()
		sc := t.scopes[within.Prefix()]
		t.mu.RUnlock()
		if sc != nil {
			t.matchPatterns(&m, topic, within.Prefix(), &sc.patterns)
		}
	}
	return m.list
}

// matchPatterns adds the subscriptions whose patterns in one scope take a topic's messages.
func (t *Table[S]) matchPatterns(m *matches[S], topic, prefix string, index *route.Index) {
	for _, p := range index.AppendMatches(make([]*route.Pattern, 0, 8), topic) {
		if !reaches(p, topic) {
			continue
		}
		for _, s := range t.routes.Peek(routeKey(prefix, p)) {
			if s.Filter().Granted(topic) {
				m.add(s)
			}
		}
	}
}

// matches collects subscriptions, each once.
type matches[S Subscription] struct {
	list []S
	seen map[S]bool // of those with several topics, since only they can match twice; nil until add meets one
}

func (m *matches[S]) add(s S) {
	if len(s.Filter().topics) > 1 {
		if m.seen == nil {
			m.seen = make(map[S]bool)
			for _, earlier := range m.list {
				m.seen[earlier] = true
			}
		}
		if m.seen[s] {
			return
		}
		m.seen[s] = true
	}
	m.list = append(m.list, s) // Peek leaves no spare capacity, so this does not write to the route table.
}
