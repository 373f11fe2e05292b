package broker

import (
	"slices"
	"sync"

	"github.com/mooring/mooring/internal/codec/meshpb"
)

// A reservation says that a session holds a value in a group, such as its instance name in the group of its client
// id. Every gateway knows the reservations of all. They last as long as their sessions, and are never stored.
type reservation struct{ group, value string }

// A reservationWatcher is told when a value is first reserved in its group, and when its last reservation ends. It must not block.
type reservationWatcher struct {
	changed func(value string, reserved bool)
}

// A reservationTable has the reservations of this gateway's sessions, and those that the other gateways have announced.
type reservationTable struct {
	mu       sync.Mutex
	counts   map[string]map[string]int // by group and value; each gateway counts once
	local    map[reservation]int       // how many of this gateway's sessions hold each
	watchers map[string]map[*reservationWatcher]bool
	remotes  []*Remote
}

func newReservationTable() *reservationTable {
	return &reservationTable{
		counts:   make(map[string]map[string]int),
		local:    make(map[reservation]int),
		watchers: make(map[string]map[*reservationWatcher]bool),
	}
}

// add records a reservation of one of this gateway's sessions.
func (t *reservationTable) add(res reservation) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.local[res]++
	if t.local[res] == 1 {
		t.count(res, +1)
		announceReservation(res, false, t.remotes...)
	}
}

// remove undoes add.
func (t *reservationTable) remove(res reservation) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.local[res]--
	if t.local[res] == 0 {
		delete(t.local, res)
		t.count(res, -1)
		announceReservation(res, true, t.remotes...)
	}
}

func announceReservation(res reservation, released bool, remotes ...*Remote) {
	for _, r := range remotes {
		r.trunk.writeFrame(meshpb.KindReservation, &meshpb.Reservation{Group: res.group, Value: res.value, Released: released})
		r.trunk.Flush()
	}
}

// count adds or takes away one gateway that has a reservation. The caller holds t.mu.
func (t *reservationTable) count(res reservation, delta int) {
	values := t.counts[res.group]
	if values == nil {
		values = make(map[string]int)
		t.counts[res.group] = values
	}
	before := values[res.value]
	after := before + delta
	values[res.value] = after
	if after == 0 {
		delete(values, res.value)
	}
	if len(values) == 0 {
		delete(t.counts, res.group)
	}
	if before == 0 || after == 0 {
		for w := range t.watchers[res.group] {
			w.changed(res.value, after > 0)
		}
	}
}

// contested reports whether another value is reserved in the group of a reservation that has been added.
func (t *reservationTable) contested(res reservation) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.counts[res.group]) > 1
}

// watch calls changed for each value that is reserved in a group now, and then for each change until stop is called.
func (t *reservationTable) watch(group string, changed func(value string, reserved bool)) (stop func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := &reservationWatcher{changed: changed}
	if t.watchers[group] == nil {
		t.watchers[group] = make(map[*reservationWatcher]bool)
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

func (t *reservationTable) addRemote(r *Remote) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remotes = append(t.remotes, r)
	for res := range t.local {
		announceReservation(res, false, r)
	}
}

func (t *reservationTable) removeRemote(r *Remote) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remotes = slices.DeleteFunc(t.remotes, func(other *Remote) bool { return other == r })
	for res := range r.reservations {
		t.count(res, -1)
	}
	clear(r.reservations)
}

// onReservation applies the remote gateway's announcement.
func (r *Remote) onReservation(announced *meshpb.Reservation) {
	t := r.broker.reservations
	t.mu.Lock()
	defer t.mu.Unlock()
	res := reservation{group: announced.Group, value: announced.Value}
	switch {
	case announced.Released && r.reservations[res]:
		delete(r.reservations, res)
		t.count(res, -1)
	case !announced.Released && !r.reservations[res]:
		r.reservations[res] = true
		t.count(res, +1)
	}
}
