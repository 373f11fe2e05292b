package broker

import (
	"slices"
	"sync"

	"github.com/mooring/mooring/internal/codec/meshpb"
)

// A claim says that a session holds a value in a group, such as its instance name in the group of its client
// id. Every gateway knows the claims of all. They last as long as their sessions, and are never stored.
type claim struct{ group, value string }

// A claimWatcher is told when a value is first claimed in its group, and when its last claim ends. It must not block.
type claimWatcher struct {
	changed func(value string, claimed bool)
}

// A claimTable has the claims of this gateway's sessions, and those that the other gateways have announced.
type claimTable struct {
	mu       sync.Mutex
	counts   map[string]map[string]int // by group and value; each gateway counts once
	local    map[claim]int             // how many of this gateway's sessions hold each
	watchers map[string]map[*claimWatcher]bool
	remotes  []*Remote
}

func newClaimTable() *claimTable {
	return &claimTable{
		counts:   make(map[string]map[string]int),
		local:    make(map[claim]int),
		watchers: make(map[string]map[*claimWatcher]bool),
	}
}

// add records a claim of one of this gateway's sessions.
func (t *claimTable) add(c claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.local[c]++
	if t.local[c] == 1 {
		t.count(c, +1)
		announceClaim(c, false, t.remotes...)
	}
}

// remove undoes add.
func (t *claimTable) remove(c claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.local[c]--
	if t.local[c] == 0 {
		delete(t.local, c)
		t.count(c, -1)
		announceClaim(c, true, t.remotes...)
	}
}

func announceClaim(c claim, released bool, remotes ...*Remote) {
	for _, r := range remotes {
		r.trunk.writeFrame(meshpb.KindClaim, &meshpb.Claim{Group: c.group, Value: c.value, Released: released})
		r.trunk.Flush()
	}
}

// count adds or takes away one gateway that has a claim. The caller holds t.mu.
func (t *claimTable) count(c claim, delta int) {
	values := t.counts[c.group]
	if values == nil {
		values = make(map[string]int)
		t.counts[c.group] = values
	}
	before := values[c.value]
	after := before + delta
	values[c.value] = after
	if after == 0 {
		delete(values, c.value)
	}
	if len(values) == 0 {
		delete(t.counts, c.group)
	}
	if before == 0 || after == 0 {
		for w := range t.watchers[c.group] {
			w.changed(c.value, after > 0)
		}
	}
}

// contested reports whether another value is claimed in the group of a claim that has been added.
func (t *claimTable) contested(c claim) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.counts[c.group]) > 1
}

// watch calls changed for each value that is claimed in a group now, and then for each change until stop is called.
func (t *claimTable) watch(group string, changed func(value string, claimed bool)) (stop func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := &claimWatcher{changed: changed}
	if t.watchers[group] == nil {
		t.watchers[group] = make(map[*claimWatcher]bool)
	}
	t.watchers[group][w] = true
	for value := range t.counts[group] {
		changed(value, true)
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.watchers[group], w)
		if len(t.watchers[group]) == 0 {
			delete(t.watchers, group)
		}
	}
}

func (t *claimTable) addRemote(r *Remote) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remotes = append(t.remotes, r)
	for c := range t.local {
		announceClaim(c, false, r)
	}
}

func (t *claimTable) removeRemote(r *Remote) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remotes = slices.DeleteFunc(t.remotes, func(other *Remote) bool { return other == r })
	for c := range r.claims {
		t.count(c, -1)
	}
	clear(r.claims)
}

// onClaim applies the remote gateway's announcement.
func (r *Remote) onClaim(announced *meshpb.Claim) {
	t := r.broker.claims
	t.mu.Lock()
	defer t.mu.Unlock()
	c := claim{group: announced.Group, value: announced.Value}
	switch {
	case announced.Released && r.claims[c]:
		delete(r.claims, c)
		t.count(c, -1)
	case !announced.Released && !r.claims[c]:
		r.claims[c] = true
		t.count(c, +1)
	}
}
