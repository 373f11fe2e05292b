// Package route is the route table: from a name to the live links behind it.
package route

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A Table maps each name to one or more links. It is safe for concurrent use,
// and its zero value is empty.
//
// Routes are removed by link, never by name, so a displaced link that closes
// late cannot erase its successor.
type Table[L comparable] struct {
	mu     sync.RWMutex
	routes map[string]*route[L]
}

type route[L comparable] struct {
	links []L        // never changed in place, so readers may keep it
	gone  map[L]bool // those of links that have been removed; nil once settled
	turn  atomic.Uint32
}

// crowd is the size from which removals wait to be settled together. Copying
// the rest for each would make a fleet's leaving a topic cost the square of its size.
const crowd = 64

func (r *route[L]) settle() {
	if r.gone != nil {
		r.links, r.gone = slices.DeleteFunc(slices.Clone(r.links), func(link L) bool { return r.gone[link] }), nil
	}
}

// Add puts link, which must not be there yet, behind name, beside any others.
func (t *Table[L]) Add(name string, link L) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.route(name)
	if r.gone[link] {
		r.settle()
	}
	r.links = append(r.links, link) // writes only past the end of what readers hold
}

// Replace makes link the only one behind name, and returns those that it displaced.
func (t *Table[L]) Replace(name string, link L) (displaced []L) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.route(name)
	r.settle()
	displaced, r.links = r.links, []L{link}
	return displaced
}

func (t *Table[L]) route(name string) *route[L] {
	if t.routes == nil {
		t.routes = make(map[string]*route[L])
	}
	if t.routes[name] == nil {
		t.routes[name] = new(route[L])
	}
	return t.routes[name]
}

// Remove takes link from behind name, if it is there.
func (t *Table[L]) Remove(name string, link L) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.routes[name]
	if r == nil {
		return
	}
	if len(r.links) >= crowd {
		if r.gone == nil {
			r.gone = make(map[L]bool)
		}
		r.gone[link] = true
		if 2*len(r.gone) >= len(r.links) {
			r.settle()
		}
	} else if i := slices.Index(r.links, link); i >= 0 {
		r.links = slices.Concat(r.links[:i], r.links[i+1:])
	}
	if len(r.links) == 0 {
		delete(t.routes, name)
	}
}

// Links returns the links behind name, which the caller must not change, and a
// number that rises with each call, for taking them in turn.
func (t *Table[L]) Links(name string) (links []L, turn uint32) {
	r, links := t.find(name)
	if r == nil {
		return nil, 0
	}
	return links, r.turn.Add(1)
}

func (t *Table[L]) find(name string) (r *route[L], links []L) {
	t.mu.RLock()
	r = t.routes[name]
	unsettled := r != nil && r.gone != nil
	if r != nil {
		links = r.links
	}
	t.mu.RUnlock()
	if unsettled {
		t.mu.Lock()
		defer t.mu.Unlock()
		r.settle()
		links = r.links
	}
	return r, slices.Clip(links)
}

// Peek is Links without taking a turn.
func (t *Table[L]) Peek(name string) []L {
	_, links := t.find(name)
	return links
}

// All returns every link, once for each name that it is behind.
func (t *Table[L]) All() []L { return t.AppendAll(nil) }

// AppendAll is All for a caller that has a slice to reuse.
func (t *Table[L]) AppendAll(all []L) []L {
	t.mu.RLock()
	defer t.mu.RUnlock()
	all = slices.Grow(all, len(t.routes))
	for _, r := range t.routes {
		for _, link := range r.links {
			if !r.gone[link] {
				all = append(all, link)
			}
		}
	}
	return all
}
