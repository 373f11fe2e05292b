package mesh

import (
	"iter"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/meshpb"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/internal/fleet/presence"
)

// Keep has this gateway keep the presence of a partition that it has taken over, until
// lost is called. It reads the terminals from the partition's store, and gives each
// event to note, which may block for as long as that store is behind.
func (m *Mesh) Keep(partition int, store queue.Store, note func(*queue.Write, *queue.Message)) (lost func(), err error) {
	events := new(errands)
	fleet, err := fleet.LoadPresence(store, m.log, func(w *queue.Write, event *queue.Message) { events.add(func() { note(w, event) }) })
	if err != nil {
		return nil, err
	}
	part := &m.parts[partition]
	keep := func(fleet *presence.Table) {
		part.mu.Lock()
		defer part.mu.Unlock()
		part.fleet = fleet
		for who, l := range part.own {
			if fleet != nil && part.newest[who].peer == nil {
				fleet.Connected(time.UnixMicro(l.since), who, l.address, l.key)
			}
		}
		m.tellAll(meshpb.KindKeeping, &meshpb.Keeping{Partition: part.number, Keeps: fleet != nil})
	}
	keep(fleet)
	return func() {
		keep(nil)
		events.close()
	}, nil
}

// onKeeping tells a new keeper of this gateway's links again, since it has not kept their addresses.
func (p *peer) onKeeping(news *meshpb.Keeping) {
	if int(news.Partition) >= len(p.mesh.parts) {
		return
	}
	part := &p.mesh.parts[news.Partition]
	part.mu.Lock()
	defer part.mu.Unlock()
	part.dropKeeper(p)
	if news.Keeps {
		part.keepers = append(part.keepers, p)
		part.list(p)
	}
}

func (part *part) dropKeeper(p *peer) {
	part.keepers = slices.DeleteFunc(part.keepers, func(keeper *peer) bool { return keeper == p })
}

// keptBy returns the part's Fleet if that is here, and otherwise its keeper, if any.
func (part *part) keptBy() (*presence.Table, *peer) {
	part.mu.RLock()
	defer part.mu.RUnlock()
	if part.fleet != nil || len(part.keepers) == 0 {
		return part.fleet, nil
	}
	return nil, part.keepers[len(part.keepers)-1]
}

// fleets yields those that are here, by partition.
func (m *Mesh) fleets() iter.Seq2[uint32, *presence.Table] {
	return func(yield func(uint32, *presence.Table) bool) {
		for i := range m.parts {
			if fleet, _ := m.parts[i].keptBy(); fleet != nil && !yield(uint32(i), fleet) {
				return
			}
		}
	}
}

// UDPBlocked implements broker.Mesh.
func (m *Mesh) UDPBlocked(_ time.Time, who string) { m.remark(&meshpb.Remark{Name: who}) }

// Refused implements broker.Mesh.
func (m *Mesh) Refused(_ time.Time, who, why string) {
	m.remark(&meshpb.Remark{Name: who, Refusal: why})
}

// KeySaved implements broker.Mesh. The link remembers the key, for a keeper that comes later.
func (m *Mesh) KeySaved(_ time.Time, who string, key uint32) {
	if key == 0 {
		return
	}
	part := m.partOf(who)
	part.mu.Lock()
	if l := part.own[who]; l != nil {
		l.key = key
	}
	part.mu.Unlock()
	m.remark(&meshpb.Remark{Name: who, KeyId: key})
}

func (m *Mesh) remark(r *meshpb.Remark) {
	if _, keeper := m.partOf(r.Name).keptBy(); keeper != nil {
		keeper.send(meshpb.KindRemark, r)
	} else {
		m.onRemark(r)
	}
}

func (m *Mesh) onRemark(r *meshpb.Remark) {
	switch fleet, _ := m.partOf(r.Name).keptBy(); {
	case fleet == nil:
	case r.KeyId != 0:
		fleet.KeySaved(time.Now(), r.Name, r.KeyId)
	case r.Refusal == "":
		fleet.UDPBlocked(time.Now(), r.Name)
	default:
		fleet.Refused(time.Now(), r.Name, r.Refusal)
	}
}

// Online counts the names whose presence is kept here, so the gateways' counts add up.
func (m *Mesh) Online() (all, blocked int) {
	for _, fleet := range m.fleets() {
		a, b := fleet.Online()
		all, blocked = all+a, blocked+b
	}
	return all, blocked
}

// Tick implements broker.Mesh.
func (m *Mesh) Tick(now time.Time) {
	for _, fleet := range m.fleets() {
		fleet.Tick(now)
	}
}
