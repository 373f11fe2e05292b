package route

import (
	"slices"
	"sync"
	"sync/atomic"
)

// An Index is a set of patterns that finds those which match a name. It is safe for concurrent
// use, and its zero value is empty. Use a pattern's text as a name in a [Table], to find its links.
//
// The patterns form a radix tree, so a search looks only at those whose beginning matches the name.
// Its time does not depend on how many others there are.
type Index struct {
	mu    sync.RWMutex
	root  node
	count atomic.Int64 // of the calls of Add that have not been undone
}

// A node stands for the steps on the way to it from the root.
type node struct {
	step      step
	literals  []*node // sorted by their first bytes, which differ
	initials  []byte  // those bytes, so that a search need not visit the children that it passes over
	wildcards [wildcards]*node
	patterns  []indexed // those that end here
}

// An indexed is a pattern in the tree, with the number of times that it has been added.
type indexed struct {
	pattern *Pattern
	count   int
}

// Add adds a pattern. One with the same text may be added several times, and stays until it has been removed as often.
func (x *Index) Add(p *Pattern) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.count.Add(1)
	for _, steps := range p.alternatives {
		n := &x.root
		for _, s := range steps {
			n = n.ensureChild(s)
		}
		if i := n.find(p); i >= 0 {
			n.patterns[i].count++
		} else {
			n.patterns = append(n.patterns, indexed{pattern: p, count: 1})
		}
	}
}

func (n *node) find(p *Pattern) int {
	return slices.IndexFunc(n.patterns, func(other indexed) bool { return other.pattern.text == p.text })
}

// literalIndex returns the position in n.literals of the child that starts with b.
func (n *node) literalIndex(b byte) (i int, found bool) {
	return slices.BinarySearch(n.initials, b)
}

// ensureChild returns the node that one step leads to from n, and creates it if necessary.
func (n *node) ensureChild(s step) *node {
	if s.literal == "" {
		if n.wildcards[s.wildcard] == nil {
			n.wildcards[s.wildcard] = &node{step: s}
		}
		return n.wildcards[s.wildcard]
	}
	i, found := n.literalIndex(s.literal[0])
	if !found {
		n.literals = slices.Insert(n.literals, i, &node{step: s})
		n.initials = slices.Insert(n.initials, i, s.literal[0])
		return n.literals[i]
	}
	child := n.literals[i]
	label := child.step.literal
	common := 1
	for common < min(len(label), len(s.literal)) && label[common] == s.literal[common] {
		common++
	}
	if common < len(label) { // The step ends, or branches off, within the child's text.
		child.step.literal = label[common:]
		child = &node{step: step{literal: label[:common]}, literals: []*node{child}, initials: []byte{label[common]}}
		n.literals[i] = child
	}
	if common == len(s.literal) {
		return child
	}
	return child.ensureChild(step{literal: s.literal[common:]})
}

// Remove undoes one call of Add for a pattern with this text. There must have been one.
func (x *Index) Remove(p *Pattern) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.count.Add(-1)
	for _, steps := range p.alternatives {
		x.root.remove(slices.Clone(steps), p)
	}
}

// remove takes p off the node that the steps lead to, and tidies the nodes on the way. It changes steps.
func (n *node) remove(steps []step, p *Pattern) {
	if len(steps) == 0 {
		i := n.find(p)
		n.patterns[i].count--
		if n.patterns[i].count == 0 {
			n.patterns = slices.Delete(n.patterns, i, i+1)
		}
		return
	}
	s := steps[0]
	if s.literal == "" {
		child := n.wildcards[s.wildcard]
		child.remove(steps[1:], p)
		if child.onlyLeadsOn() && len(child.literals) == 0 {
			n.wildcards[s.wildcard] = nil
		}
		return
	}

	i, _ := n.literalIndex(s.literal[0])
	child := n.literals[i]
	steps[0].literal = s.literal[len(child.step.literal):]
	if steps[0].literal == "" {
		steps = steps[1:]
	}
	child.remove(steps, p)
	switch {
	case !child.onlyLeadsOn():
	case len(child.literals) == 0:
		n.literals = slices.Delete(n.literals, i, i+1)
		n.initials = slices.Delete(n.initials, i, i+1)
	case len(child.literals) == 1:
		only := child.literals[0]
		only.step.literal = child.step.literal + only.step.literal
		n.literals[i] = only
	}
}

// onlyLeadsOn reports whether n has nothing but literal children, if any.
func (n *node) onlyLeadsOn() bool { return len(n.patterns) == 0 && n.wildcards == [wildcards]*node{} }

// AppendMatches appends each pattern that matches name to a slice, once, and returns the slice.
func (x *Index) AppendMatches(matches []*Pattern, name string) []*Pattern {
	if x.count.Load() == 0 {
		return matches
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	var buffer [offsetBuffer]int32
	return x.root.appendMatches(matches, name, buffer[:1])
}

// appendMatches searches n's subtree. It is given the offsets in name at which n's own step may end.
func (n *node) appendMatches(matches []*Pattern, name string, at []int32) []*Pattern {
	if reachesEnd(name, at) {
		for _, ending := range n.patterns {
			matches = append(matches, ending.pattern)
		}
	}
	for _, child := range n.wildcards {
		if child != nil {
			matches = child.appendMatches(matches, name, child.step.advance(name, at))
		}
	}
	var tried [256]bool // by first byte, so that each child is searched only once
	for i, offset := range at {
		if len(n.literals) == 0 || int(offset) == len(name) || tried[name[offset]] {
			continue
		}
		tried[name[offset]] = true
		if j, found := n.literalIndex(name[offset]); found {
			child := n.literals[j]
			if ends := child.step.advance(name, at[i:]); len(ends) > 0 {
				matches = child.appendMatches(matches, name, ends)
			}
		}
	}
	return matches
}
