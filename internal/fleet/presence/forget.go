package presence

import (
	"cmp"
	"slices"
	"time"
)

// An Absence is an unregistered name that is offline.
type Absence struct {
	Name  string
	Since time.Time
}

// Unregistered returns how many names the Table holds that nobody has registered.
func (table *Table) Unregistered() int {
	table.mu.Lock()
	defer table.mu.Unlock()
	return table.terminals.Len() - table.registered - table.instances + len(table.shared)
}

// Absent returns the unregistered names that have been offline since before a time, the longest absent first.
func (table *Table) Absent(before time.Time) (absent []Absence) {
	add := func(t *terminal) {
		since := time.UnixMilli(t.lastSeen)
		if t.left == leftNotReturned { // Its stored time is when it came online, which may be long before it left.
			since = table.started
		}
		if since.Before(before) {
			absent = append(absent, Absence{Name: t.name, Since: since})
		}
	}
	for t := range table.all("") {
		if table.isForgettable(t.name, t) && !hasOpenSOS(t.tracker) {
			add(t)
		}
	}
	table.mu.Lock()
	for base, shared := range table.shared {
		if table.graceEnd.IsZero() && table.find(base) == nil && table.isForgettable(base, nil) {
			add(&shared.terminal)
		}
	}
	table.mu.Unlock()
	slices.SortFunc(absent, compareAbsences)
	return absent
}

// AbsentWithSOS returns the names that Absent leaves out because they have an open SOS, the longest absent first.
func (table *Table) AbsentWithSOS() (absent []Absence) {
	table.mu.Lock()
	defer table.mu.Unlock()
	for t := range table.openSOS {
		if table.isForgettable(t.name, t) {
			absent = append(absent, Absence{Name: t.name, Since: time.UnixMilli(t.lastSeen)})
		}
	}
	slices.SortFunc(absent, compareAbsences)
	return absent
}

func compareAbsences(a, b Absence) int {
	return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Name, b.Name))
}

// isForgettable reports whether a name is unregistered and offline. t is its terminal, or nil if it has none.
func (table *Table) isForgettable(client string, t *terminal) bool {
	if shared := table.shared[client]; shared != nil && shared.instances > 0 {
		return false
	}
	return t == nil || t.registration == nil && !t.online && !t.announcedOnline
}

// Forget deletes all that the Table knows of a name, unless that is registered or online. It reports whether it has.
func (table *Table) Forget(client string) bool {
	table.mu.Lock()
	defer table.mu.Unlock()
	t := table.find(client)
	if t != nil && !t.online { // It need not be awaited after a restart any more.
		t.announcedOnline = t.announcedOnline && t.registration != nil
	}
	if !table.isForgettable(client, t) {
		return false
	}
	if t != nil {
		table.terminals.Delete(t)
		delete(table.earlier, t)
		delete(table.flapping, t)
		delete(table.bridged, t)
		delete(table.openSOS, t)
	}
	delete(table.shared, client)
	delete(table.unknown, client)
	table.Delete(client)
	return true
}
