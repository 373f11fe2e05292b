package partition

import (
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/pkg/wire"
)

// A connection's window limits the bytes of deliveries that wait to be written to its socket. In a
// cluster, each partition enforces a part of it, and is told when its own deliveries have been written.

// A deliveryRun is the size of consecutive deliveries from one partition.
type deliveryRun struct {
	route *route
	bytes int
}

// window returns one partition's part of the connection's window. A connection seldom gets
// deliveries from all partitions at once, so the parts may add up to four times the whole.
func (s *clientSession) window(r *route) int {
	if s.Window == 0 {
		return 0
	}
	return max(s.Window*4/max(len(r.queues.routes), 4), queue.MinWindow)
}

func (s *clientSession) noteDelivery(r *route, bytes int) {
	if s.Window == 0 {
		return
	}
	if last := len(s.unwritten) - 1; last >= 0 && s.unwritten[last].route == r {
		s.unwritten[last].bytes += bytes
		return
	}
	s.unwritten = append(s.unwritten, deliveryRun{route: r, bytes: bytes})
}

// DeliveriesWritten tells the partitions whose deliveries have been written to a client's socket that they may send more.
func (q *Queues) DeliveriesWritten(client string, bytes int) {
	q.do(func() {
		s := q.clients[client]
		if s == nil {
			return
		}
		byRoute := make(map[*route]int)
		for bytes > 0 && len(s.unwritten) > 0 {
			first := &s.unwritten[0]
			n := min(bytes, first.bytes)
			byRoute[first.route] += n
			bytes -= n
			first.bytes -= n
			if first.bytes == 0 {
				s.unwritten = s.unwritten[1:]
			}
		}
		for r, n := range byRoute {
			s.reportWritten(r, n)
		}
	})
}

// reportWritten reopens a partition's window. The report travels as a call for no credit, which an owner
// of an earlier release without windows ignores.
func (s *clientSession) reportWritten(r *route, bytes int) {
	noCredit := &partitionpb.Call_Credit{Credit: new(wire.Credit)}
	r.tell(&partitionpb.Call{Client: s.Client, Seat: s.id, Drained: uint64(bytes), Verb: noCredit})
}
