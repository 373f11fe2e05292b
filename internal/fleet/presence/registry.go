package presence

import (
	"maps"
	"slices"

	"github.com/mooring/mooring/internal/fleet/label"
)

// A registration is what the registry says about a terminal. It is never changed, and its methods take nil for none.
//
// A search spends most of its time waiting for memory. So the labels are the index's own, which
// many terminals share, and the usual number of them fits in the same cache line as the list.
type registration struct {
	labels []*label.Label
	few    [5]*label.Label
}

// value returns that of the label with a key, or "".
func (r *registration) value(key string) string {
	for _, l := range r.all() {
		if l.Key == key {
			return l.Value
		}
	}
	return ""
}

func (r *registration) all() []*label.Label {
	if r == nil {
		return nil
	}
	return r.labels
}

// byKey returns the labels as a map, or nil if there are none.
func (r *registration) byKey() map[string]string {
	if len(r.all()) == 0 {
		return nil
	}
	labels := make(map[string]string, len(r.labels))
	for _, l := range r.labels {
		labels[l.Key] = l.Value
	}
	return labels
}

// Register marks names as registered, and replaces their labels. Calls of Register and Unregister must not overlap.
// The lock is taken for each name, so that a large import holds up no connection.
func (table *Table) Register(all map[string]map[string]string) {
	change := table.index.newChange()
	defer change.commit()
	for _, client := range slices.Sorted(maps.Keys(all)) { // Terminals that are made in order are searched faster.
		table.mu.Lock()
		if t := table.findOrCreate(client); t != nil {
			if t.registration == nil {
				table.registered++
			}
			t.registration = change.relabel(t, all[client])
		}
		table.mu.Unlock()
	}
}

// Unregister takes a name out of the registry. Its presence stays, if it has ever been online.
func (table *Table) Unregister(client string) {
	change := table.index.newChange()
	defer change.commit()
	table.mu.Lock()
	defer table.mu.Unlock()
	t := table.find(client)
	if t == nil || t.registration == nil {
		return
	}
	change.relabel(t, nil)
	t.registration = nil
	table.registered--
	if !t.wasEverOnline() && t.tracker == nil {
		table.terminals.Delete(t)
	}
}

// WasEverOnline reports whether the Table knows of a client that has used the name, alone or under a shared token.
func (table *Table) WasEverOnline(client string) bool {
	table.mu.Lock()
	defer table.mu.Unlock()
	return table.find(client).wasEverOnline() || table.shared[client] != nil
}
