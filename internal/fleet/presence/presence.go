// Package presence merges login sessions and gateway links into one answer to
// "who is there?". A name is online while it has either. The package does no I/O
// and reads no clock.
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
	// settle is how long after a start those that were online have to show up again.
	settle = 20 * time.Second
	// maxStrangers bounds the refusals noted for names never seen, which anyone can make up.
	maxStrangers = 4096
	pageSize     = 500
)

// A Table is what one gateway knows of all names. It is safe for concurrent use.
type Table struct {
	// Rekeyed, if set before all else, is called as changed is, with a terminal whose key is new. That is no event.
	Rekeyed func(*wire.Terminal)
	// SharedChanged is like Rekeyed, for the record of a shared token's name; see shared.go.
	SharedChanged func(*wire.Terminal)
	changed       func(*wire.Terminal)

	mu        sync.Mutex
	terminals *btree.BTreeG[*terminal]
	shared    map[string]*sharedName
	strangers map[string]*terminal
	servers   map[uint64]*loginServer // by run
	online    map[string]int          // by kind of NAT
	history   history
	probe     terminal  // the key of a look-up
	settleAt  time.Time // zero once past
}

// New returns a Fleet that remembers the given terminals. It calls changed, in
// order and with a lock held, with each presence event: a terminal whose state,
// address or NAT is new.
func New(now time.Time, stored []*wire.Terminal, changed func(*wire.Terminal)) *Table {
	f := &Table{
		changed: changed, settleAt: now.Add(settle),
		terminals: btree.NewG(32, func(a, b *terminal) bool { return a.name < b.name }),
		shared:    make(map[string]*sharedName),
		strangers: make(map[string]*terminal), servers: make(map[uint64]*loginServer), online: make(map[string]int),
	}
	for _, known := range stored {
		if known.Shared {
			f.shared[known.Name] = &sharedName{terminal: *restore(known)}
		} else {
			f.terminals.ReplaceOrInsert(restore(known))
		}
	}
	return f
}

// Connected notes a name's new link, which supersedes any other, and its key as Holds does.
func (f *Table) Connected(now time.Time, who, address string, key uint32) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.findOrMake(who)
	if t == nil {
		return
	}
	if key != 0 && !t.toldOnline {
		t.key = key // the event below stores it, and spares a write of its own
	}
	if t.link != address || t.linkSince != now.UnixMilli() { // a cluster may tell it twice
		f.history.unlinked(now, t, "a newer link took its place")
		t.link, t.linkSince = address, now.UnixMilli()
		f.update(now, t, "")
	}
	f.rekey(now, t, key)
}

// Disconnected notes that a name's link has ended without a successor, and for how long it had been silent.
func (f *Table) Disconnected(now time.Time, who, why string, silence time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if t := f.find(who); t != nil {
		f.history.unlinked(now, t, why)
		if t.link != "" {
			t.heardUntil(now, silence)
		}
		t.link, t.linkSince = "", 0
		f.update(now, t, "its link closed: "+why)
	}
}

// UDPBlocked notes that a linked terminal has found its UDP blocked. That stands until it has a session.
func (f *Table) UDPBlocked(now time.Time, who string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if t := f.find(who); t != nil && t.session == nil {
		f.place(t, "", nat.UDPBlocked.String())
		f.update(now, t, "")
	}
}

// KeySaved notes the key of the token that a terminal has saved. Key 0 is no news.
func (f *Table) KeySaved(now time.Time, who string, key uint32) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if t := f.find(who); t != nil {
		f.rekey(now, t, key)
	}
}

func (f *Table) rekey(now time.Time, t *terminal, key uint32) {
	if key != 0 && t.key != key {
		t.key = key
		if f.Rekeyed != nil {
			f.Rekeyed(t.snapshot(now))
		}
	}
}

// Refused notes why someone who gave this name was turned away.
func (f *Table) Refused(now time.Time, who, why string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refused(now, who, why)
}

func (f *Table) refused(now time.Time, who, why string) {
	t := f.find(who)
	if shared := f.shared[who]; t == nil && shared != nil {
		t = &shared.terminal
	}
	if t == nil {
		if len(f.strangers) >= maxStrangers {
			clear(f.strangers)
		}
		t = &terminal{name: who}
		f.strangers[who] = t
	}
	t.refusal = &refusal{why, now.UnixMilli()}
}

func (f *Table) find(who string) *terminal {
	f.probe.name = who
	t, _ := f.terminals.Get(&f.probe)
	return t
}

// findOrMake returns nil for Mooring's own servers and tools, which are no part of the fleet.
func (f *Table) findOrMake(who string) *terminal {
	t := f.find(who)
	if t == nil && !strings.HasPrefix(who, name.ServerPrefix) {
		t = &terminal{name: who, kind: nat.Unknown.String()}
		f.terminals.ReplaceOrInsert(t)
	}
	return t
}

// update works out whether t is online, and tells of any change.
func (f *Table) update(now time.Time, t *terminal, why string) {
	online := t.session != nil || t.link != ""
	if online && !t.online {
		t.cameOnline()
	}
	if why != "" {
		t.left = why
	}
	if online != t.online && name.IsTemporary(t.name) {
		f.countInstance(now, t, online)
	}
	f.count(t, -1)
	t.online = online
	f.count(t, +1)
	if t.moved || online != t.toldOnline {
		t.moved, t.toldOnline = false, online
		t.sequence++
		f.changed(t.snapshot(now))
	}
	if !online && name.IsTemporary(t.name) {
		f.terminals.Delete(t)
	}
}

// place notes where t is, for the next update.
func (f *Table) place(t *terminal, public, kind string) {
	t.moved = t.moved || public != t.public || kind != t.kind
	f.count(t, -1)
	t.public, t.kind = public, kind
	f.count(t, +1)
}

func (f *Table) count(t *terminal, n int) {
	if t.online {
		f.online[t.kind] += n
	}
}

// Online returns how many names are, and how many of those have their UDP blocked.
func (f *Table) Online() (all, blocked int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, n := range f.online {
		all += n
	}
	return all, f.online[nat.UDPBlocked.String()]
}

// Who answers a query. For a shared token's name it gives the instances or, if
// none is online, the name's own record.
func (f *Table) Who(now time.Time, query *wire.WhoQuery) *wire.WhoPage {
	return f.Page(now, query, pageSize)
}

// Page is Who with pages of the given size, unless the query has a filter.
func (f *Table) Page(now time.Time, query *wire.WhoQuery, size int) *wire.WhoPage {
	if query.Name == "" && query.Filter != nil {
		return f.search(now, query.After, query.Filter)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	page := new(wire.WhoPage)
	add := func(t *terminal) { page.Terminals = append(page.Terminals, t.snapshot(now)) }
	if t := f.find(query.Name); t != nil {
		add(t)
		page.Events = f.history.of(t)
		return page
	}
	from, prefix := query.After+"\x00", ""
	if query.Name != "" {
		prefix = name.InstancePrefix(query.Name)
		from = max(from, prefix)
	}
	f.terminals.AscendGreaterOrEqual(&terminal{name: from}, func(t *terminal) bool {
		wanted := strings.HasPrefix(t.name, prefix)
		page.More = wanted && len(page.Terminals) == size
		if wanted && !page.More {
			add(t)
		}
		return wanted && !page.More
	})
	if len(page.Terminals) > 0 {
		return page
	}
	if shared := f.shared[query.Name]; shared != nil && shared.instances == 0 {
		page.Terminals = append(page.Terminals, shared.record(now))
		page.Events = f.history.of(&shared.terminal)
	} else if stranger := f.strangers[query.Name]; stranger != nil {
		add(stranger)
		page.Events = f.history.of(stranger)
	}
	return page
}
