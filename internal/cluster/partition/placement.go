package partition

import (
	"github.com/mooring/mooring/internal/cluster/placement"
	"github.com/mooring/mooring/internal/codec/partitionpb"
)

// beat does the periodic work of Run's goroutine.
func (q *Queues) beat() {
	q.beats++
	q.input.Connected = q.node.Connected()
	q.sampleDisk()
	q.rejoinEvicted()
	q.shareTotals()
	q.place()
	q.announce()
}

// place gives the placement.Machine all that is known now, and carries out its plan.
// It is called at each beat, and after each change in a gateway's status or an ownership.
func (q *Queues) place() {
	in := q.input
	in.Ready = q.node.Ready() == nil
	in.Held = make([]*partitionpb.Holding, len(q.owned))
	for partition, o := range q.owned {
		if o != nil {
			in.Held[partition] = o.holding()
		}
	}
	byID := map[string]*gateway{q.self.id: q.self}
	for _, g := range q.remotes {
		byID[g.id] = g
		in.Remotes = append(in.Remotes, placement.Gateway{ID: g.id, Late: g.trunk.Late(), Status: g.status})
	}

	plan := q.placement.Step(q.beats, in)
	q.mayShareBodies.Store(plan.MayShareBodies)
	q.upgrading.Store(plan.Upgrading)
	for partition, action := range plan.Actions {
		switch action {
		case placement.Load:
			q.owned[partition] = q.startOwnership(partition)
		case placement.Retry:
			q.owned[partition].retry.Notify()
		case placement.Release:
			q.owned[partition].release()
		case placement.Abort:
			q.owned[partition].abort()
		}
	}
	if plan.Status.Cramped && !q.self.status.GetCramped() {
		q.loggedShortage = false
		q.log.Warn("leaving the partitions to gateways that have free space", "cause", q.diskErr)
	}
	q.self.status = plan.Status
	if plan.Announce {
		q.announce()
	}
	for partition, owner := range plan.Owners {
		q.routes[partition].setOwner(byID[owner.ID], owner.Epoch)
		q.routes[partition].setAvailability(in.Ready, owner.Orphaned)
	}
	if plan.Measure {
		q.workers.Go(func() { q.measureShare(plan.Share) })
	}
	q.started.Store(plan.Started)
	q.metrics.observe(q)
}

// announce sends this gateway's status to all others, which renews its leases.
func (q *Queues) announce() {
	for _, g := range q.remotes {
		g.trunk.Send(kindStatus, q.self.status)
	}
}
