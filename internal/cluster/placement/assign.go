package placement

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/mooring/mooring/internal/codec/partitionpb"
)

// A Gateway is a member of the cluster.
type Gateway struct {
	ID     string
	Late   bool                  // it has missed several beats
	Status *partitionpb.Standing // its last announcement, or nil before the first
}

// willing reports whether the gateway should be assigned partitions. One that is late
// is left out, so that the next owners have loaded its logs by the time its leases expire.
func (g Gateway) willing() bool { return g.Status.GetWilling() && !g.Late }

// waitsFor reports whether the gateway has loaded a partition's log, and waits for the owner to release it.
func (g Gateway) waitsFor(partition int) bool {
	return slices.ContainsFunc(g.Status.GetHoldings(), func(h *partitionpb.Holding) bool {
		return int(h.Partition) == partition && h.Waiting
	})
}

// find returns the gateway with an ID, or the zero Gateway.
func find(gateways []Gateway, id string) Gateway {
	for _, g := range gateways {
		if g.ID == id {
			return g
		}
	}
	return Gateway{}
}

// willingIDs returns the sorted IDs of the willing gateways whose disks are full, or of those whose disks are not.
func willingIDs(gateways []Gateway, diskFull bool) (ids []string) {
	for _, g := range gateways {
		if g.willing() && g.Status.Cramped == diskFull {
			ids = append(ids, g.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

// assign returns a gateway for each partition, by rendezvous hashing with bounded loads. Each partition goes
// to the gateway that ranks highest for it among those with less than their share. So a gateway that comes or
// goes moves little more than its own share. All releases must compute the same result.
func assign(ids []string, partitions int) []string {
	assigned := make([]string, partitions)
	if len(ids) == 0 {
		return assigned
	}
	load := make(map[string]int)
	share, extra := partitions/len(ids), partitions%len(ids)
	for partition := range assigned {
		var best [sha256.Size]byte
		for _, id := range ids {
			rank := sha256.Sum256(fmt.Append(nil, id, partition))
			hasCapacity := load[id] < share || load[id] == share && extra > 0
			if hasCapacity && bytes.Compare(rank[:], best[:]) >= 0 {
				assigned[partition] = id
				best = rank
			}
		}
		load[assigned[partition]]++
		if load[assigned[partition]] > share {
			extra--
		}
	}
	return assigned
}
