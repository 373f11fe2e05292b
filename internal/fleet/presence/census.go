package presence

import (
	"strings"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet/label"
	"github.com/mooring/mooring/pkg/wire"
)

// Counts returns the totals of a status, without its servers. With a scope, it counts only the names that match one of its patterns.
// The names with one of the devicePrefixes are those of devices.
func (table *Table) Counts(scope, devicePrefixes []string) *wire.ServerList {
	counts := &wire.ServerList{Online: make(map[string]uint64)}
	for _, prefix := range devicePrefixes {
		for t := range table.all(prefix) {
			if !strings.HasPrefix(t.name, prefix) {
				break
			}
			if !t.isInstance() && !table.bridged[t] && name.Granted(scope, t.name) {
				counts.Devices++
			}
		}
	}
	table.mu.Lock()
	for t := range table.bridged {
		if name.Granted(scope, t.name) {
			counts.Devices++
		}
	}
	table.mu.Unlock()
	if len(scope) > 0 {
		table.countWithin(scope, counts)
		return counts
	}
	table.mu.Lock()
	defer table.mu.Unlock()
	for kind, n := range table.online {
		if n > 0 {
			counts.Online[kind] = uint64(n)
		}
	}
	counts.Known = uint64(table.terminals.Len())
	counts.Registered = uint64(table.registered)
	return counts
}

func (table *Table) countWithin(scope []string, counts *wire.ServerList) {
	for t := range table.all("") {
		if !name.Granted(scope, name.Base(t.name)) {
			continue
		}
		counts.Known++
		if t.online {
			counts.Online[t.kind]++
		}
		if t.registration != nil {
			counts.Registered++
		}
	}
}

// A Group counts the terminals that have one label. It leaves out those that have never been online.
type Group struct{ Terminals, Online int }

// CountGroups adds to groups the terminals that have a label with one of the keys.
func (table *Table) CountGroups(keys []string, groups map[label.Label]Group) {
	if len(keys) == 0 {
		return
	}
	for t := range table.all("") {
		for _, key := range keys {
			l := label.Label{Key: key, Value: t.registration.value(key)}
			if l.Value == "" || !t.wasEverOnline() {
				continue
			}
			group := groups[l]
			group.Terminals++
			if t.online {
				group.Online++
			}
			groups[l] = group
		}
	}
}

// Flapping returns how many terminals keep losing their connections.
func (table *Table) Flapping() int {
	table.mu.Lock()
	defer table.mu.Unlock()
	return len(table.flapping)
}
