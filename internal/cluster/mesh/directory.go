package mesh

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/codec/meshpb"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/internal/fleet/presence"
)

// A shard is the part of the directory that says where the names of one partition are connected.
type shard struct {
	partition uint32
	selfID    string // this gateway's ID

	fleet atomic.Pointer[fleet.Partition] // nil unless this gateway owns the partition

	mu       sync.RWMutex
	newest   map[string]location   // by name
	older    map[string][]location // connections that their gateways have yet to close in favour of the newest
	local    map[string]*localConn
	presence *presence.Table // nil unless this gateway owns the partition
	// owners are the remote gateways that say they own the partition, with the most recent last.
	// There can be several, because a gateway that was paused may not know that it has been replaced.
	owners []*remote
}

// A location says that a gateway has a connection for a name. Every gateway stores one
// for every connection in the cluster, so it must stay small.
type location struct {
	remote *remote // nil for this gateway
	since  int64   // Unix microseconds
}

// A localConn is a client's connection to this gateway.
type localConn struct {
	since    int64
	instance uint64
	address  string
	displace func(instance uint64, address string)
	keyID    uint32 // see KeySaved
}

func (c *localConn) announcement(name string) *meshpb.Hold {
	return &meshpb.Hold{Name: name, Since: c.since, Instance: c.instance, Address: c.address, KeyId: c.keyID}
}

func (m *Mesh) shardOf(name string) *shard { return m.shards[m.node.PartitionOf(name)] }

// Locate implements broker.Mesh.
func (m *Mesh) Locate(name string) (_ *broker.Remote, connected bool) {
	s := m.shardOf(name)
	s.mu.RLock()
	at, connected := s.newest[name]
	s.mu.RUnlock()
	if at.remote == nil {
		return nil, connected
	}
	return at.remote.data, true
}

// Register implements broker.Mesh.
func (m *Mesh) Register(name, address string, instance uint64, savedKey uint32, displace func(uint64, string)) {
	m.announce(name, address, instance, displace)
	m.KeySaved(time.Now(), name, savedKey)
}

// announce records a local connection, and tells all other gateways of it.
func (m *Mesh) announce(name, address string, instance uint64, displace func(uint64, string)) {
	s := m.shardOf(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	// The new connection always beats the ones that are known here. So clocks matter only
	// between two connections whose gateways had not heard of each other's.
	since := max(time.Now().UnixMicro(), s.newest[name].since+1)
	s.local[name] = &localConn{since: since, instance: instance, address: address, displace: displace}
	hold := s.local[name].announcement(name)
	s.add(nil, hold)
	m.broadcast(meshpb.KindHold, hold)
}

func (r *remote) onConnected(hold *meshpb.Hold) {
	s := r.mesh.shardOf(hold.Name)
	s.mu.Lock()
	defer s.mu.Unlock()
	isNewest := s.add(r, hold)
	if c := s.local[hold.Name]; c != nil && isNewest {
		c.displace(hold.Instance, hold.Address)
	}
}

// add records a gateway's connection for a name, in place of any earlier one on the same gateway.
func (s *shard) add(from *remote, hold *meshpb.Hold) (isNewest bool) {
	name := hold.Name
	added := location{remote: from, since: hold.Since}
	s.remove(name, from)
	rival, contested := s.newest[name]
	if contested && s.compare(added, rival) < 0 {
		s.older[name] = append(s.older[name], added)
		return false
	}
	s.newest[name] = added
	if contested {
		s.older[name] = append(s.older[name], rival)
	}
	if s.presence != nil {
		s.presence.Connected(time.UnixMicro(hold.Since), name, hold.Address, hold.KeyId)
	}
	return true
}

// compare orders locations from oldest to newest. Gateway IDs break ties, so all gateways agree.
func (s *shard) compare(a, b location) int {
	gatewayID := func(at location) string {
		if at.remote == nil {
			return s.selfID
		}
		return at.remote.trunk.ID
	}
	return cmp.Or(cmp.Compare(a.since, b.since), cmp.Compare(gatewayID(a), gatewayID(b)))
}

// remove drops a gateway's connection for a name, and reports whether that was the name's last connection.
func (s *shard) remove(name string, from *remote) (wasLast bool) {
	newest, connected := s.newest[name]
	older := slices.DeleteFunc(s.older[name], func(at location) bool { return at.remote == from })
	switch {
	case !connected:
		return false
	case newest.remote != from:
	case len(older) == 0:
		delete(s.newest, name)
		return true
	default:
		next := slices.MaxFunc(older, s.compare)
		s.newest[name] = next
		older = slices.DeleteFunc(older, func(at location) bool { return at == next })
	}
	if len(older) == 0 {
		delete(s.older, name)
	} else {
		s.older[name] = older
	}
	return false
}

// disconnect drops a gateway's connection for a name, and updates the name's presence if no other is left.
func (s *shard) disconnect(now time.Time, name string, from *remote, reason string, silence time.Duration) {
	wasLast := s.remove(name, from)
	if wasLast && s.presence != nil {
		s.presence.Disconnected(now, name, reason, silence)
	}
}

// Disconnected implements broker.Mesh.
func (m *Mesh) Disconnected(now time.Time, name, reason string, silence time.Duration) {
	s := m.shardOf(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.local, name)
	s.disconnect(now, name, nil, reason, silence)
	m.broadcast(meshpb.KindRelease, &meshpb.Release{Name: name, Why: reason, SilentMillis: uint64(silence.Milliseconds())})
}

func (r *remote) onDisconnected(release *meshpb.Release) {
	s := r.mesh.shardOf(release.Name)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disconnect(time.Now(), release.Name, r, release.Why, time.Duration(release.SilentMillis)*time.Millisecond)
}

// introduce tells a new remote gateway of the local connections, and whether this gateway owns the partition.
func (s *shard) introduce(r *remote) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.sendLocal(r)
	if s.presence != nil {
		r.trunk.Send(meshpb.KindKeeping, &meshpb.Keeping{Partition: s.partition, Keeps: true})
	}
}

func (s *shard) sendLocal(r *remote) {
	for name, c := range s.local {
		r.trunk.Send(meshpb.KindHold, c.announcement(name))
	}
}

// forget drops all connections of a remote gateway whose trunk has ended.
func (s *shard) forget(r *remote, reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	silence := now.Sub(r.lastAlive)
	for name := range s.older {
		s.disconnect(now, name, r, reason, silence)
	}
	for name, at := range s.newest {
		if at.remote == r {
			s.disconnect(now, name, r, reason, silence)
		}
	}
	s.removeOwner(r)
}
