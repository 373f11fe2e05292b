package partition

import (
	"slices"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/partitionpb"
)

// Some limits apply to all partitions together. Each owner announces what its partitions
// hold with every beat, and tells each of its Engines what all the others hold.

// holding returns what this gateway announces about a partition.
func (o *ownership) holding() *partitionpb.Holding {
	h := &partitionpb.Holding{
		Partition: uint32(o.partition), Epoch: o.epoch, Waiting: o.waiting,
		Messages: o.totals.Messages, Bytes: o.totals.Bytes, Queues: o.totals.Queues,
		Retained: o.totals.Retained, RetainedBytes: o.totals.RetainedBytes, Sessions: o.totals.Sessions,
	}
	for name, u := range o.totals.Names {
		h.Names = append(h.Names, &partitionpb.Usage{
			Name: name, Queues: u.Queues, Subscriptions: u.Subscriptions, Unacknowledged: u.Unacknowledged, Messages: u.Messages, Bytes: u.Bytes,
			Retained: u.Retained, RetainedBytes: u.RetainedBytes,
		})
	}
	return h
}

// shareTotals tells each local Engine what all other partitions hold, and asks for its own totals.
func (q *Queues) shareTotals() {
	var served []*partitionpb.Holding
	for _, g := range append(slices.Clip(q.remotes), q.self) {
		for _, h := range g.status.GetHoldings() {
			if h.Epoch > 0 && q.routes[h.Partition].owner == g {
				served = append(served, h)
			}
		}
	}
	for partition, o := range q.owned {
		if s := q.servers[partition].Load(); s != nil && q.routes[partition].owner == q.self {
			elsewhere := sumExcept(served, partition)
			s.inbox.Put(func() { s.engine.ExchangeTotals(elsewhere, func(own queue.Totals) { q.do(func() { o.totals = own }) }) })
		}
	}
}

func sumExcept(holdings []*partitionpb.Holding, partition int) queue.Totals {
	sum := queue.Totals{Names: make(map[string]queue.Usage)}
	for _, h := range holdings {
		if int(h.Partition) == partition {
			continue
		}
		sum.Messages += h.Messages
		sum.Bytes += h.Bytes
		sum.Queues += h.Queues
		sum.Retained += h.Retained
		sum.RetainedBytes += h.RetainedBytes
		sum.Sessions += h.Sessions
		for _, u := range h.Names {
			sum.Names[u.Name] = sum.Names[u.Name].Plus(queue.Usage{
				Queues: u.Queues, Subscriptions: u.Subscriptions, Unacknowledged: u.Unacknowledged, Messages: u.Messages, Bytes: u.Bytes,
				Retained: u.Retained, RetainedBytes: u.RetainedBytes,
			})
		}
	}
	return sum
}
