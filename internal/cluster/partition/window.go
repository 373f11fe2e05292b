package partition

import (
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/pkg/wire"
)

// A link's window limits the deliveries that wait for its socket. In a cluster each
// partition enforces a part of it, and hears when its own deliveries have been written.

// delivered is the bytes of some deliveries in a row from one partition.
type delivered struct {
	route *route
	bytes int
}

// window returns one partition's part of the link's window. A link seldom gets deliveries
// from all partitions at once, so the parts may add up to four times the whole.
func (s *seat) window(r *route) int {
	if s.Window == 0 {
		return 0
	}
	return max(s.Window*4/max(len(r.queues.routes), 4), queue.MinWindow)
}

func (s *seat) noteDelivery(r *route, bytes int) {
	if s.Window == 0 {
		return
	}
	if last := len(s.undrained) - 1; last >= 0 && s.undrained[last].route == r {
		s.undrained[last].bytes += bytes
		return
	}
	s.undrained = append(s.undrained, delivered{r, bytes})
}

// DeliveriesWritten passes the room that a link has again to the partitions whose deliveries it has written.
func (q *Queues) DeliveriesWritten(client string, bytes int) {
	q.do(func() {
		s := q.clients[client]
		if s == nil {
			return
		}
		byRoute := make(map[*route]int)
		for bytes > 0 && len(s.undrained) > 0 {
			first := &s.undrained[0]
			n := min(bytes, first.bytes)
			byRoute[first.route] += n
			bytes -= n
			first.bytes -= n
			if first.bytes == 0 {
				s.undrained = s.undrained[1:]
			}
		}
		for r, n := range byRoute {
			s.tellDrained(r, n)
		}
	})
}

// tellDrained sends a call for credit, which an owner that knows no windows takes as one for none.
func (s *seat) tellDrained(r *route, bytes int) {
	r.tell(&partitionpb.Call{Client: s.Client, Seat: s.id, Drained: uint64(bytes), Verb: &partitionpb.Call_Credit{Credit: new(wire.Credit)}})
}
