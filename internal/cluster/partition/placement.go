package partition

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/codec/partitionpb"
)

// Times, in beats. They are counted rather than read from a clock, so that a gateway
// that was paused does not wake to find everyone else's lease over.
const (
	// holdBeats is how long a gateway that is back in touch listens before it takes anything.
	holdBeats = 3
	// heirBeats is how long a gateway that is leaving serves on while its heirs read the logs.
	heirBeats = 2 * cluster.LeaseBeats
	// releaseBeats is how much longer it tries to release them.
	releaseBeats = cluster.LeaseBeats / 2
)

// placement decides which partitions this gateway takes and gives up.
//
// Each gateway works out the same fair shares from the list of those that are willing.
// One that is due a partition reads its log, and claims it once the owner has released
// it or has let its lease run out. Gateways whose lists differ may disagree for a
// while; that costs time at worst, since it is the log that fences.
type placement struct {
	life    context.Context // ends after the last tenure
	workers sync.WaitGroup
	self    *peer
	peers   map[string]*peer
	tenures []*tenure     // by partition, or nil
	leases  map[lease]int // the beat of each one's last renewal
	willing []string      // those for whom heirs was worked out
	heirs   []string      // by partition: who is due it

	beats, heldUntil int
	leaving          bool
	leftAt           int
	diskState
}

// A lease is one gateway's hold on a partition. Each Standing that names it renews it.
type lease struct {
	node      string
	partition uint32
}

// share gives each partition to the gateway that ranks highest for it among those with
// less than their share. So a gateway that comes or goes moves little more than its own.
func share(nodes []string, partitions int) []string {
	heirs, load := make([]string, partitions), make(map[string]int)
	if len(nodes) == 0 {
		return heirs
	}
	least, extra := partitions/len(nodes), partitions%len(nodes)
	for partition := range heirs {
		var best [sha256.Size]byte
		for _, node := range nodes {
			rank := sha256.Sum256(fmt.Append(nil, node, partition))
			if (load[node] < least || load[node] == least && extra > 0) && bytes.Compare(rank[:], best[:]) >= 0 {
				heirs[partition], best = node, rank
			}
		}
		load[heirs[partition]]++
		if load[heirs[partition]] > least {
			extra--
		}
	}
	return heirs
}

func (q *Queues) beat() {
	q.beats++
	if !q.node.InTouch() {
		q.heldUntil = q.beats + holdBeats
	}
	maps.DeleteFunc(q.leases, func(_ lease, renewed int) bool { return q.beats-renewed > cluster.LeaseBeats })
	q.reviewDisk()
	q.recallExiles()
	q.weigh()
	q.place()
	q.announce()
}

func (q *Queues) onStanding(p *peer, standing *partitionpb.Standing) {
	standing.Holdings = slices.DeleteFunc(standing.Holdings, func(h *partitionpb.Holding) bool { return int(h.Partition) >= len(q.routes) })
	for _, h := range standing.Holdings {
		q.leases[lease{p.id, h.Partition}] = q.beats
	}
	changed := !sameStanding(p.standing, standing)
	p.standing = standing
	if changed {
		q.place()
	}
}

// sameStanding leaves the totals aside.
func sameStanding(a, b *partitionpb.Standing) bool {
	return a != nil && a.Willing == b.Willing && a.Cramped == b.Cramped && slices.EqualFunc(a.Holdings, b.Holdings, func(x, y *partitionpb.Holding) bool {
		return x.Partition == y.Partition && x.Epoch == y.Epoch && x.Waiting == y.Waiting
	})
}

// mayClaim reports whether a log whose last word is owner's is there for the taking.
func (q *Queues) mayClaim(partition int, owner string) bool {
	_, leased := q.leases[lease{owner, uint32(partition)}]
	return owner == "" || owner == q.node.ID || !leased && q.beats > max(cluster.LeaseBeats, q.heldUntil)
}

// place acts on all that is known of the gateways. It follows each change, and each beat.
func (q *Queues) place() {
	q.reviewUpgrade()
	fit := q.node.Ready() == nil
	able := fit && !q.stalled
	q.findHeirs(able && !q.leaving)
	for partition, t := range q.tenures {
		mine := q.heirs[partition] == q.node.ID && !q.leavesToOwner(partition)
		switch {
		case t == nil && mine:
			q.tenures[partition] = q.begin(partition)
		case t == nil:
		case !able, q.routes[partition].epoch > t.epoch && t.epoch > 0, q.leaving && q.beats > q.leftAt+heirBeats+releaseBeats:
			t.abort()
		case mine:
			t.nudged.Notify()
		case t.epoch == 0, q.heirs[partition] == "", q.heirWaits(partition), q.leaving && q.beats > q.leftAt+heirBeats:
			t.retire()
		}
	}
	before := q.self.standing
	q.self.standing = q.standing(able)
	if !sameStanding(before, q.self.standing) {
		q.announce()
	}
	q.steer(fit)
}

// willingPeers returns the other gateways that want a share, and either are cramped or are not.
// One that is late is left out, so that its heirs are ready when its lease ends.
func (q *Queues) willingPeers(cramped bool) (ids []string) {
	for _, p := range q.peers {
		if p.standing.GetWilling() && p.standing.Cramped == cramped && !p.trunk.Late() {
			ids = append(ids, p.id)
		}
	}
	return ids
}

func (q *Queues) findHeirs(self bool) {
	byCramp := map[bool][]string{false: q.willingPeers(false), true: q.willingPeers(true)}
	if self {
		byCramp[q.cramped] = append(byCramp[q.cramped], q.node.ID)
	}
	willing := byCramp[false]
	if len(willing) == 0 { // consumers must be able to make room
		willing = byCramp[true]
	}
	slices.Sort(willing)
	if q.heirs == nil || !slices.Equal(willing, q.willing) {
		q.willing, q.heirs = willing, share(willing, len(q.routes))
	}
}

func (q *Queues) heirWaits(partition int) bool {
	heir := q.peers[q.heirs[partition]]
	return heir != nil && slices.ContainsFunc(heir.standing.Holdings, func(h *partitionpb.Holding) bool {
		return int(h.Partition) == partition && h.Waiting
	})
}

func (q *Queues) standing(able bool) *partitionpb.Standing {
	standing := &partitionpb.Standing{Willing: able && !q.leaving, Cramped: q.cramped, ReadsBodies: true}
	if q.stalled {
		// Its tenures are stuck in the disk and cannot release their logs, so it lets their leases run out.
		return standing
	}
	for _, t := range q.tenures {
		if t != nil {
			standing.Holdings = append(standing.Holdings, t.holding())
		}
	}
	return standing
}

func (q *Queues) announce() {
	for _, p := range q.peers {
		p.send(kindStanding, q.self.standing)
	}
}

// holdings yields those of every gateway that is heard, this one included.
func (q *Queues) holdings(yield func(*peer, *partitionpb.Holding) bool) {
	for _, p := range append(slices.Collect(maps.Values(q.peers)), q.self) {
		for _, h := range p.standing.GetHoldings() {
			if h.Epoch > 0 && !yield(p, h) {
				return
			}
		}
	}
}

// steer turns each route to the latest claimant, and never back to an earlier one.
func (q *Queues) steer(fit bool) {
	owners, epochs := make([]*peer, len(q.routes)), make([]uint64, len(q.routes))
	for p, h := range q.holdings {
		if h.Epoch >= max(epochs[h.Partition], q.routes[h.Partition].epoch) {
			owners[h.Partition], epochs[h.Partition] = p, h.Epoch
		}
	}
	for i, r := range q.routes {
		r.follow(owners[i], epochs[i])
		r.review(fit)
	}
	if !slices.Contains(owners, nil) || q.beats > orphanBeats {
		q.started.Store(true)
	}
	q.metrics.observe(q)
}
