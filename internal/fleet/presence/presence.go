// Package presence tracks which names are online. A name is online while it has a login session
// (UDP, with a login server), a connection (TCP, with a gateway), or both. It also holds the labels of
// the registered names, so that one search can select on both.
//
// The package does no I/O and reads no clock: callers pass the time in, and receive changes
// through callbacks.
package presence

import (
	"strings"
	"sync"
	"time"

	"github.com/google/btree"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// restartGrace is how long after a restart the terminals that were online have to return,
	// before they are announced as offline.
	restartGrace = 20 * time.Second
	// maxUnknown bounds the refusals recorded for names that have never connected, because anyone can invent such names.
	maxUnknown = 4096
	pageSize   = 500
)

// A Table holds what one gateway knows about every name. It is safe for concurrent use.
type Table struct {
	// These are called in order, with the Table's lock held. To replace them, do so before calling any method.

	// Save receives the changes that must be stored but are not presence events: a terminal that has saved a token from a
	// different cluster key, or has a new connection while it stays online, or the new record of a shared token's name (see shared.go).
	Save func(*wire.Terminal)
	// Delete receives the names whose stored records are to go.
	Delete func(name string)
	// Record receives the records for history.
	Record  func(*wire.HistoryRecord)
	changed func(*wire.Terminal) // receives presence events

	started time.Time
	index   labelIndex

	mu        sync.Mutex
	terminals *btree.BTreeG[*terminal] // ordered by name
	shared    map[string]*sharedName
	unknown   map[string]*terminal    // names that have been refused and have never connected
	servers   map[uint64]*loginServer // by the id of the server's process
	online    map[string]int          // the number of online terminals, by kind of NAT
	searchKey terminal                // reused by find, so that a look-up does not allocate
	graceEnd  time.Time               // the end of restartGrace, or zero once Tick has handled it

	registered, instances int // how many of the terminals are those

	// These are for tracker.go.
	bridged, openSOS map[*terminal]bool

	// These are for history.go.
	earlier    map[*terminal]*earlierRun // until the end of restartGrace
	flaps      map[*terminal]flapCount
	flapping   map[*terminal]time.Time // until when each counts as flapping
	flapsSwept time.Time
}

// New returns a Table that starts with the stored terminals. The Table calls changed with each
// presence event, in order and with its lock held. An event is a terminal that has come online or
// gone offline, or whose address or kind of NAT has changed.
func New(now time.Time, stored []*wire.Terminal, changed func(*wire.Terminal)) *Table {
	table := &Table{
		Save:      func(*wire.Terminal) {},
		Delete:    func(string) {},
		Record:    func(*wire.HistoryRecord) {},
		changed:   changed,
		bridged:   make(map[*terminal]bool),
		openSOS:   make(map[*terminal]bool),
		started:   now,
		index:     newLabelIndex(),
		earlier:   make(map[*terminal]*earlierRun),
		flaps:     make(map[*terminal]flapCount),
		flapping:  make(map[*terminal]time.Time),
		terminals: btree.NewG(32, func(a, b *terminal) bool { return a.name < b.name }),
		shared:    make(map[string]*sharedName),
		unknown:   make(map[string]*terminal),
		servers:   make(map[uint64]*loginServer),
		online:    make(map[string]int),
		graceEnd:  now.Add(restartGrace),
	}
	for _, known := range stored {
		if known.Shared {
			table.shared[known.Name] = &sharedName{terminal: *restore(known)}
			continue
		}
		t := restore(known)
		table.terminals.ReplaceOrInsert(t)
		if known.Online {
			table.earlier[t] = &earlierRun{recordedUntil: known.LastSeen, linked: known.Link != ""}
		}
	}
	return table
}

// Connected records a client's new connection, which replaces any earlier one. It records key as KeySaved does.
// A client without an address is no part of the fleet, and is left out.
func (table *Table) Connected(now time.Time, client, address string, key uint32) {
	if address == "" {
		return
	}
	table.mu.Lock()
	defer table.mu.Unlock()
	t := table.findOrCreate(client)
	if t == nil {
		return
	}
	if t.connAddress != address || t.connSince != now.UnixMilli() { // a cluster may report one connection twice
		table.connectionEnded(now, t, "a newer link took its place")
		t.connAddress = address
		t.connSince = now.UnixMilli()
		table.connectionStarted(t)
		if key != 0 && (t.unsaved || !t.announcedOnline) {
			t.key = key // The update stores it, which saves a separate write.
		}
		table.update(now, t, "")
	}
	table.rekey(now, t, key)
}

// Disconnected records that a client's connection has ended and that no other has replaced it.
// silence is how long nothing had been received on the connection.
func (table *Table) Disconnected(now time.Time, client, reason string, silence time.Duration) {
	table.mu.Lock()
	defer table.mu.Unlock()
	if t := table.find(client); t.wasEverOnline() {
		table.connectionEnded(now, t, reason)
		if t.connAddress != "" {
			t.updateLastSeen(now, silence)
		}
		t.connAddress = ""
		t.connSince = 0
		table.update(now, t, "its link closed: "+reason)
	}
}

// UDPBlocked records that a connected terminal cannot use UDP. That holds until the terminal has a login session.
func (table *Table) UDPBlocked(now time.Time, client string) {
	table.mu.Lock()
	defer table.mu.Unlock()
	if t := table.find(client); t.wasEverOnline() && t.session == nil {
		table.setLocation(t, "", nat.UDPBlocked.String())
		table.update(now, t, "")
	}
}

// KeySaved records which cluster key issued the token that a terminal has saved. It ignores key 0, which means unknown.
func (table *Table) KeySaved(now time.Time, client string, key uint32) {
	table.mu.Lock()
	defer table.mu.Unlock()
	if t := table.find(client); t.wasEverOnline() {
		table.rekey(now, t, key)
	}
}

func (table *Table) rekey(now time.Time, t *terminal, key uint32) {
	if key != 0 && t.key != key {
		t.key = key
		table.Save(t.snapshot(now))
	}
}

// Refused records why a client that presented this name was refused.
func (table *Table) Refused(now time.Time, client, reason string) {
	table.mu.Lock()
	defer table.mu.Unlock()
	table.recordRefusal(now, client, reason)
}

func (table *Table) recordRefusal(now time.Time, client, reason string) {
	t := table.find(client)
	if shared := table.shared[client]; !t.wasEverOnline() && shared != nil {
		t = &shared.terminal
	}
	latest := &refusal{reason: reason, at: now.UnixMilli(), recordedAt: now.UnixMilli()}
	switch {
	case t == nil: // Anyone can invent a name, so an unknown one gets no history.
		if len(table.unknown) >= maxUnknown {
			clear(table.unknown)
		}
		t = &terminal{name: client}
		table.unknown[client] = t
	case t.refusal != nil && t.refusal.standsFor(latest):
		latest.recordedAt = t.refusal.recordedAt
	default:
		table.record(t, latest.at, "refused", reason)
	}
	t.refusal = latest
}

func (table *Table) find(client string) *terminal {
	table.searchKey.name = client
	t, _ := table.terminals.Get(&table.searchKey)
	return t
}

// findOrCreate returns nil for Mooring's own servers and tools, which are not part of the fleet.
func (table *Table) findOrCreate(client string) *terminal {
	t := table.find(client)
	if t == nil && !strings.HasPrefix(client, name.ServerPrefix) {
		t = &terminal{name: client, kind: nat.Unknown.String()}
		table.terminals.ReplaceOrInsert(t)
	}
	return t
}

// update recomputes whether t is online, and announces a presence event if anything has changed.
// A reason that is not empty becomes t's reason for leaving.
func (table *Table) update(now time.Time, t *terminal, reason string) {
	online := t.session != nil || t.connAddress != ""
	if online && !t.online {
		t.cameOnline()
		delete(table.bridged, t)
	}
	if reason != "" {
		t.left = reason
	}
	if online != t.online && name.IsTemporary(t.name) {
		table.countInstance(now, t, online)
	}
	table.countOnline(t, -1)
	t.online = online
	table.countOnline(t, +1)
	if t.moved || online != t.announcedOnline {
		t.moved = false
		t.announcedOnline = online
		t.sequence++
		table.changed(t.snapshot(now))
	} else if t.unsaved {
		table.Save(t.snapshot(now))
	}
	t.unsaved = false
	if !online && name.IsTemporary(t.name) {
		table.terminals.Delete(t)
	}
}

// setLocation records t's public address and kind of NAT. The next update announces any change.
func (table *Table) setLocation(t *terminal, public, kind string) {
	t.moved = t.moved || public != t.public || kind != t.kind
	table.countOnline(t, -1)
	t.public = public
	t.kind = kind
	table.countOnline(t, +1)
}

// countOnline adds n to the count for t's kind of NAT, if t is online.
func (table *Table) countOnline(t *terminal, n int) {
	if t.online {
		table.online[t.kind] += n
	}
}

// Online returns how many names are online, and how many of those cannot use UDP.
func (table *Table) Online() (all, blocked int) {
	table.mu.Lock()
	defer table.mu.Unlock()
	for _, n := range table.online {
		all += n
	}
	return all, table.online[nat.UDPBlocked.String()]
}

// Who answers a query. For a shared token's name it gives the instances or, if
// none is online, the name's own record.
func (table *Table) Who(now time.Time, query *wire.WhoQuery) *wire.WhoPage {
	return Merge(query, []*wire.WhoPage{table.Page(now, query, pageSize)})
}

// Page returns what Merge makes an answer of. It has up to size terminals, unless the query has a filter.
func (table *Table) Page(now time.Time, query *wire.WhoQuery, size int) *wire.WhoPage {
	if query.Name == "" && query.Filter != nil {
		return table.search(now, query.After, query.Filter)
	}
	table.mu.Lock()
	defer table.mu.Unlock()
	page := new(wire.WhoPage)
	add := func(t *terminal) { page.Terminals = append(page.Terminals, t.view(now)) }
	named := table.find(query.Name)
	if named.wasEverOnline() || named != nil && table.shared[query.Name] == nil {
		add(named)
		return page
	}
	from := query.After + "\x00" // the first possible name after query.After
	prefix := ""
	if query.Name != "" {
		prefix = name.InstancePrefix(query.Name)
		from = max(from, prefix)
	}
	table.terminals.AscendGreaterOrEqual(&terminal{name: from}, func(t *terminal) bool {
		wanted := strings.HasPrefix(t.name, prefix)
		page.More = wanted && len(page.Terminals) == size
		if wanted && !page.More {
			add(t)
		}
		return wanted && !page.More
	})
	shared := table.shared[query.Name]
	if len(page.Terminals) > 0 {
		// A refused instance has left the table. So the first instance in the page shows the shared name's last refusal.
		if first := page.Terminals[0]; shared != nil && shared.refusal != nil && shared.refusal.at > first.RefusedAt && query.After == "" {
			first.Refusal = shared.refusal.reason
			first.RefusedAt = shared.refusal.at
		}
		return page
	}
	if shared != nil && shared.instances == 0 {
		record := shared.record(now)
		if named != nil {
			record.Registered = true
			record.Labels = named.registration.byKey()
		}
		page.Terminals = append(page.Terminals, record)
	} else if unknown := table.unknown[query.Name]; unknown != nil {
		add(unknown)
		page.Events = []*wire.Event{{Time: unknown.refusal.at, Type: "refused", Detail: unknown.refusal.reason}}
	}
	return page
}
