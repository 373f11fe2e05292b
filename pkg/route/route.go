// Package route implements the route table, which maps a name to the connections that serve it, and
// the patterns that stand for many names. The API calls a table's values links. A link can be of any comparable type.
package route

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A Table maps each name to one or more links. It is safe for concurrent use,
// and its zero value is empty.
//
// Remove takes the link as well as the name. A connection that has been replaced and closes
// late therefore cannot erase the route of its successor.
type Table[L comparable] struct {
	mu     sync.RWMutex
	routes map[string]*route[L]
}

// A route holds the links of one name.
type route[L comparable] struct {
	links   []L        // elements are never changed in place, so readers may retain the slice
	removed map[L]bool // the elements of links whose removal is deferred, or nil if there are none
	turn    atomic.Uint32
}

// deferRemovalsFrom is the number of links from which removals are deferred and applied together.
// Each immediate removal copies the slice, so a whole fleet leaving one topic would take quadratic time.
const deferRemovalsFrom = 64

// compact applies the deferred removals. The caller holds the write lock.
func (r *route[L]) compact() {
	if r.removed != nil {
		r.links = slices.DeleteFunc(slices.Clone(r.links), func(link L) bool { return r.removed[link] })
		r.removed = nil
	}
}

// Add adds link to the links of name. The name must not already have that link.
func (t *Table[L]) Add(name string, link L) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.route(name)
	if r.removed[link] {
		r.compact()
	}
	r.links = append(r.links, link) // safe for readers, because it writes only past the end of their slices
}

// Replace makes link the only link of name, and returns the links that it displaced.
func (t *Table[L]) Replace(name string, link L) (displaced []L) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.route(name)
	r.compact()
	displaced = r.links
	r.links = []L{link}
	return displaced
}

// route returns the route of name, and creates it if necessary. The caller holds the write lock.
func (t *Table[L]) route(name string) *route[L] {
	if t.routes == nil {
		t.routes = make(map[string]*route[L])
	}
	if t.routes[name] == nil {
		t.routes[name] = new(route[L])
	}
	return t.routes[name]
}

// Remove removes link from the links of name, if it is among them.
func (t *Table[L]) Remove(name string, link L) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.routes[name]
	if r == nil {
		return
	}
	if len(r.links) >= deferRemovalsFrom {
		if r.removed == nil {
			r.removed = make(map[L]bool)
		}
		r.removed[link] = true
		if 2*len(r.removed) >= len(r.links) {
			r.compact()
		}
	} else if i := slices.Index(r.links, link); i >= 0 {
		r.links = slices.Concat(r.links[:i], r.links[i+1:])
	}
	if len(r.links) == 0 {
		delete(t.routes, name)
	}
}

// Links returns the links of name, which the caller must not change. It also returns a number
// that rises with each call for that name, by which the caller can choose a link round-robin.
func (t *Table[L]) Links(name string) (links []L, turn uint32) {
	r, links := t.find(name)
	if r == nil {
		return nil, 0
	}
	return links, r.turn.Add(1)
}

// find returns the route of name and its links. It takes the write lock only to apply deferred removals.
func (t *Table[L]) find(name string) (r *route[L], links []L) {
	t.mu.RLock()
	r = t.routes[name]
	hasRemovals := r != nil && r.removed != nil
	if r != nil {
		links = r.links
	}
	t.mu.RUnlock()
	if hasRemovals {
		t.mu.Lock()
		defer t.mu.Unlock()
		r.compact()
		links = r.links
	}
	return r, slices.Clip(links)
}

// Peek is like Links, but does not advance the round-robin number.
func (t *Table[L]) Peek(name string) []L {
	_, links := t.find(name)
	return links
}

// All returns every link, once for each name that has it.
func (t *Table[L]) All() []L { return t.AppendAll(nil) }

// AppendAll appends the result of All to a slice, which lets the caller reuse its memory.
func (t *Table[L]) AppendAll(all []L) []L {
	t.mu.RLock()
	defer t.mu.RUnlock()
	all = slices.Grow(all, len(t.routes))
	for _, r := range t.routes {
		for _, link := range r.links {
			if !r.removed[link] {
				all = append(all, link)
			}
		}
	}
	return all
}
