package partition

import (
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/partitionpb"
)

// Some limits apply to all partitions together. Each owner announces what its partitions
// hold with every beat, and tells each of its Engines what all the others hold.

// holding returns what this gateway announces of a partition.
func (t *tenure) holding() *partitionpb.Holding {
	h := &partitionpb.Holding{
		Partition: uint32(t.partition), Epoch: t.epoch, Waiting: t.waiting,
		Messages: t.totals.Messages, Bytes: t.totals.Bytes, Queues: t.totals.Queues,
	}
	for name, u := range t.totals.Names {
		h.Names = append(h.Names, &partitionpb.Usage{
			Name: name, Queues: u.Queues, Subscriptions: u.Subscriptions, Unacknowledged: u.Unacknowledged, Messages: u.Messages, Bytes: u.Bytes,
		})
	}
	return h
}

// weigh tells each Engine here what all the others hold.
func (q *Queues) weigh() {
	var served []*partitionpb.Holding
	for p, h := range q.holdings {
		if q.routes[h.Partition].owner == p {
			served = append(served, h)
		}
	}
	for partition := range q.desks {
		if d := q.desks[partition].Load(); d != nil && q.routes[partition].owner == q.self {
			d.weigh(sumExcept(served, partition))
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
		for _, u := range h.Names {
			sum.Names[u.Name] = sum.Names[u.Name].Plus(queue.Usage{
				Queues: u.Queues, Subscriptions: u.Subscriptions, Unacknowledged: u.Unacknowledged, Messages: u.Messages, Bytes: u.Bytes,
			})
		}
	}
	return sum
}
