package partition

import (
	"sync/atomic"

	"github.com/mooring/mooring/internal/cluster"
)

const (
	// meetBeats is how long a gateway that has started takes to hear of the others.
	meetBeats = 2
	// upgradeBeats is how long a gateway of an earlier release is expected back after it was last heard.
	upgradeBeats = 100 * cluster.LeaseBeats
)

// An upgrade keeps the logs readable for gateways of an earlier release, for as long as the
// cluster has any. They refuse a log with shared bodies, and so could not take its partition over.
type upgrade struct {
	mayShareBodies atomic.Bool
	earlierUntil   int // the beat; it belongs to Run
}

// reviewUpgrade follows each change of what is known of the other gateways.
func (q *Queues) reviewUpgrade() {
	allKnown := q.beats >= meetBeats
	for _, p := range q.peers {
		switch {
		case p.standing == nil:
			allKnown = false
		case !p.standing.ReadsBodies:
			q.upgrade.earlierUntil = q.beats + upgradeBeats
		}
	}
	q.upgrade.mayShareBodies.Store(allKnown && q.beats >= q.upgrade.earlierUntil)
}
