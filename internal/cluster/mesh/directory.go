package mesh

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/codec/meshpb"
	"github.com/mooring/mooring/internal/fleet/presence"
)

// A part is what this gateway knows of one partition's names.
type part struct {
	number uint32
	self   string // this gateway's id

	mu      sync.RWMutex
	newest  map[string]hold
	older   map[string][]hold // until their gateways have heard, and let go
	own     map[string]*link
	fleet   *presence.Table // while this gateway keeps their presence
	keepers []*peer         // the others that say they do, the latest last; one that has just woken may be wrong
}

// A hold is one gateway's word that it has a name's link. There is one for every
// link of the cluster, so it is kept small.
type hold struct {
	peer  *peer // nil for this gateway
	since int64
}

// A link is one of this gateway's.
type link struct {
	since    int64
	instance uint64
	address  string
	displace func(instance uint64, address string)
	key      uint32 // see Holds
}

func (l *link) hold(who string) *meshpb.Hold {
	return &meshpb.Hold{Name: who, Since: l.since, Instance: l.instance, Address: l.address, KeyId: l.key}
}

func (m *Mesh) partOf(who string) *part { return &m.parts[m.node.PartitionOf(who)] }

// Locate implements broker.Mesh.
func (m *Mesh) Locate(who string) (_ *broker.Remote, linked bool) {
	part := m.partOf(who)
	part.mu.RLock()
	h, linked := part.newest[who]
	part.mu.RUnlock()
	if h.peer == nil {
		return nil, linked
	}
	return h.peer.data, true
}

// Register implements broker.Mesh.
func (m *Mesh) Register(who, address string, instance uint64, displace func(uint64, string)) {
	part := m.partOf(who)
	part.mu.Lock()
	defer part.mu.Unlock()
	// Clocks decide only between links whose gateways had not heard of each other's.
	l := &link{since: max(time.Now().UnixMicro(), part.newest[who].since+1), instance: instance, address: address, displace: displace}
	part.own[who] = l
	news := l.hold(who)
	part.note(nil, news)
	m.tellAll(meshpb.KindHold, news)
}

func (p *peer) onHold(news *meshpb.Hold) {
	part := p.mesh.partOf(news.Name)
	part.mu.Lock()
	defer part.mu.Unlock()
	if part.note(p, news) && part.own[news.Name] != nil {
		part.own[news.Name].displace(news.Instance, news.Address)
	}
}

// note takes in a gateway's hold, in place of its last, and reports whether it is the newest.
func (part *part) note(from *peer, news *meshpb.Hold) bool {
	who, h := news.Name, hold{from, news.Since}
	part.drop(who, from)
	rival, contested := part.newest[who]
	if contested && part.compare(h, rival) < 0 {
		part.older[who] = append(part.older[who], h)
		return false
	}
	part.newest[who] = h
	if contested {
		part.older[who] = append(part.older[who], rival)
	}
	if part.fleet != nil {
		part.fleet.Connected(time.UnixMicro(h.since), who, news.Address, news.KeyId)
	}
	return true
}

// compare orders holds by age, alike on every gateway.
func (part *part) compare(a, b hold) int {
	node := func(h hold) string {
		if h.peer == nil {
			return part.self
		}
		return h.peer.trunk.Node
	}
	return cmp.Or(cmp.Compare(a.since, b.since), cmp.Compare(node(a), node(b)))
}

// drop removes a gateway's hold on a name, and reports whether that was the last.
func (part *part) drop(who string, from *peer) (last bool) {
	newest, held := part.newest[who]
	older := slices.DeleteFunc(part.older[who], func(h hold) bool { return h.peer == from })
	switch {
	case !held:
		return false
	case newest.peer != from:
	case len(older) == 0:
		delete(part.newest, who)
		return true
	default:
		next := slices.MaxFunc(older, part.compare)
		part.newest[who], older = next, slices.DeleteFunc(older, func(h hold) bool { return h == next })
	}
	if len(older) == 0 {
		delete(part.older, who)
	} else {
		part.older[who] = older
	}
	return false
}

func (part *part) release(now time.Time, who string, from *peer, why string, silence time.Duration) {
	if part.drop(who, from) && part.fleet != nil {
		part.fleet.Disconnected(now, who, why, silence)
	}
}

// Disconnected implements broker.Mesh.
func (m *Mesh) Disconnected(now time.Time, who, why string, silence time.Duration) {
	part := m.partOf(who)
	part.mu.Lock()
	defer part.mu.Unlock()
	delete(part.own, who)
	part.release(now, who, nil, why, silence)
	m.tellAll(meshpb.KindRelease, &meshpb.Release{Name: who, Why: why, SilentMillis: uint64(silence.Milliseconds())})
}

func (p *peer) onRelease(news *meshpb.Release) {
	part := p.mesh.partOf(news.Name)
	part.mu.Lock()
	defer part.mu.Unlock()
	part.release(time.Now(), news.Name, p, news.Why, time.Duration(news.SilentMillis)*time.Millisecond)
}

// introduce tells a new peer of this gateway's links, and whether it keeps the presence.
func (part *part) introduce(p *peer) {
	part.mu.RLock()
	defer part.mu.RUnlock()
	part.list(p)
	if part.fleet != nil {
		p.send(meshpb.KindKeeping, &meshpb.Keeping{Partition: part.number, Keeps: true})
	}
}

func (part *part) list(p *peer) {
	for who, l := range part.own {
		p.send(meshpb.KindHold, l.hold(who))
	}
}

// forget releases all that a lost peer held.
func (part *part) forget(p *peer, why string) {
	part.mu.Lock()
	defer part.mu.Unlock()
	now := time.Now()
	silence := now.Sub(p.inTouch)
	for who := range part.older {
		part.release(now, who, p, why, silence)
	}
	for who, h := range part.newest {
		if h.peer == p {
			part.release(now, who, p, why, silence)
		}
	}
	part.dropKeeper(p)
}
