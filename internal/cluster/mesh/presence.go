package mesh

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/codec/meshpb"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/internal/fleet/presence"
)

// TrackPresence makes this gateway keep the fleet of a partition that it has taken over, until stop is called.
// It loads the terminals from the partition's store. If that store fails, it calls failed.
func (m *Mesh) TrackPresence(partition int, store queue.Store, queues fleet.Queues, failed func(error)) (stop func(), err error) {
	changes := await.NewInbox()
	own, err := m.broker.Fleet().Open(store, queuedRecords{Queues: queues, changes: changes}, len(m.shards))
	if err != nil {
		return nil, err
	}
	stopRecording := await.Start(func(ctx context.Context) { cluster.ServeInbox(ctx, changes) })
	stopFleet := await.Start(func(ctx context.Context) {
		if err := own.Run(ctx); err != nil {
			failed(err)
		}
	})
	s := m.shards[partition]
	s.fleet.Store(own)
	m.setPresence(s, own.Table)
	return func() {
		m.setPresence(s, nil)
		s.fleet.CompareAndSwap(own, nil)
		stopFleet()
		stopRecording() // A session report may still be using the table. Its later changes are dropped.
	}, nil
}

// queuedRecords passes presence records to the queues through an inbox. WriteRecord blocks while the store is behind,
// and must not hold up a trunk. The inbox cannot grow for long, because a gateway whose store stays slow loses the partition.
type queuedRecords struct {
	fleet.Queues
	changes *await.Inbox
}

func (q queuedRecords) WriteRecord(record *queue.Write, event *queue.Message) {
	q.changes.Put(func() { q.Queues.WriteRecord(record, event) })
}

func (q queuedRecords) AfterRecords(done func()) {
	q.changes.Put(func() { q.Queues.AfterRecords(done) })
}

// setPresence installs a shard's presence table, or removes it if table is nil, and tells the other gateways.
func (m *Mesh) setPresence(s *shard, table *presence.Table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.presence = table
	for name, c := range s.local {
		if table != nil && s.newest[name].remote == nil {
			table.Connected(time.UnixMicro(c.since), name, c.address, c.keyID)
		}
	}
	m.broadcast(meshpb.KindKeeping, &meshpb.Keeping{Partition: s.partition, Keeps: table != nil})
}

// onOwnership notes that the remote gateway has gained or lost a partition. A new owner is told of
// the local connections again, because it needs their addresses and a location does not store those.
func (r *remote) onOwnership(keeping *meshpb.Keeping) {
	if int(keeping.Partition) >= len(r.mesh.shards) {
		return
	}
	s := r.mesh.shards[keeping.Partition]
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removeOwner(r)
	if keeping.Keeps {
		s.owners = append(s.owners, r)
		s.sendLocal(r)
	}
}

func (s *shard) removeOwner(r *remote) {
	s.owners = slices.DeleteFunc(s.owners, func(owner *remote) bool { return owner == r })
}

// owner returns the shard's presence table if this gateway has it, and otherwise the gateway that does, if any.
func (s *shard) owner() (*presence.Table, *remote) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.presence != nil || len(s.owners) == 0 {
		return s.presence, nil
	}
	return nil, s.owners[len(s.owners)-1]
}

// tables yields the presence tables that this gateway has, each with its partition.
func (m *Mesh) tables() iter.Seq2[uint32, *presence.Table] {
	return func(yield func(uint32, *presence.Table) bool) {
		for _, s := range m.shards {
			if table, _ := s.owner(); table != nil && !yield(s.partition, table) {
				return
			}
		}
	}
}

// UDPBlocked implements broker.Mesh.
func (m *Mesh) UDPBlocked(_ time.Time, name string) { m.sendUpdate(&meshpb.Remark{Name: name}) }

// Refused implements broker.Mesh.
func (m *Mesh) Refused(_ time.Time, name, reason string) {
	m.sendUpdate(&meshpb.Remark{Name: name, Refusal: reason})
}

// KeySaved implements broker.Mesh. The localConn remembers the key's ID for later owners of the partition.
func (m *Mesh) KeySaved(_ time.Time, name string, keyID uint32) {
	if keyID == 0 {
		return
	}
	s := m.shardOf(name)
	s.mu.Lock()
	if c := s.local[name]; c != nil {
		c.keyID = keyID
	}
	s.mu.Unlock()
	m.sendUpdate(&meshpb.Remark{Name: name, KeyId: keyID})
}

// sendUpdate passes a fact about a name to the gateway that tracks the name's presence.
func (m *Mesh) sendUpdate(update *meshpb.Remark) {
	if _, owner := m.shardOf(update.Name).owner(); owner != nil {
		owner.trunk.Send(meshpb.KindRemark, update)
	} else {
		m.applyUpdate(update)
	}
}

func (m *Mesh) applyUpdate(update *meshpb.Remark) {
	table, _ := m.shardOf(update.Name).owner()
	switch {
	case table == nil:
	case update.KeyId != 0:
		table.KeySaved(time.Now(), update.Name, update.KeyId)
	case update.Refusal == "":
		table.UDPBlocked(time.Now(), update.Name)
	default:
		table.Refused(time.Now(), update.Name, update.Refusal)
	}
}

// Online counts only the names whose presence this gateway tracks, so that the gateways' counts add up.
func (m *Mesh) Online() (all, blocked int) {
	for _, table := range m.tables() {
		tableAll, tableBlocked := table.Online()
		all += tableAll
		blocked += tableBlocked
	}
	return all, blocked
}

// Tick implements broker.Mesh.
func (m *Mesh) Tick(now time.Time) {
	for _, table := range m.tables() {
		table.Tick(now)
	}
}
