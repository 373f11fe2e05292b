package partition

import (
	"errors"
	"fmt"
	"slices"

	"github.com/mooring/mooring/internal/cluster/placement"
	"github.com/mooring/mooring/internal/cluster/trunk"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// These are the kinds of frame on this package's trunks.
const (
	kindStatus wire.Kind = iota + 1
	kindCall
	kindResult
)

// A gateway is one end of a call: either a remote gateway for the life of one trunk, or this gateway itself.
type gateway struct {
	queues *Queues
	id     string
	trunk  *trunk.Trunk          // nil for this gateway
	status *partitionpb.Standing // its last announcement; belongs to Run's goroutine
}

func (g *gateway) sendCall(c *partitionpb.Call) {
	if g.trunk != nil {
		g.trunk.Send(kindCall, c)
	} else {
		g.onCall(c)
	}
}

// onCall passes a call from g to the partition's server. It drops a call for another
// epoch, because the caller's route will learn of the new owner and repeat the call there.
func (g *gateway) onCall(c *partitionpb.Call) {
	if servers := g.queues.servers; int(c.Partition) < len(servers) {
		if s := servers[c.Partition].Load(); s != nil && s.epoch == c.Epoch {
			s.inbox.Put(func() { s.serve(g, c) })
		}
	}
}

func (g *gateway) sendResult(result *partitionpb.Result) {
	if g.trunk != nil {
		g.trunk.Send(kindResult, result)
	} else {
		g.onResult(result)
	}
}

func (g *gateway) onResult(result *partitionpb.Result) {
	if q := g.queues; int(result.Partition) < len(q.routes) {
		q.do(func() { q.routes[result.Partition].onResult(g, result) })
	}
}

func (g *gateway) onStatus(status *partitionpb.Standing) {
	q := g.queues
	q.do(func() {
		q.placement.Heard(q.beats, g.id, status)
		changed := placement.Changed(g.status, status)
		g.status = status
		if changed {
			q.place()
		}
	})
}

// Start implements trunk.Handler. Run's goroutine learns of a trunk's start and end through
// its inbox, so that they stay in order with the results that came through the trunk.
func (g *gateway) Start() {
	q := g.queues
	q.do(func() {
		q.remotes = append(q.remotes, g)
		g.trunk.Send(kindStatus, q.self.status)
	})
}

// Handle implements trunk.Handler.
func (g *gateway) Handle(kind wire.Kind, payload []byte) error {
	switch kind {
	case kindStatus:
		return stream.Apply(payload, g.onStatus)
	case kindCall:
		return stream.Apply(payload, g.onCall)
	case kindResult:
		return stream.Apply(payload, g.onResult)
	}
	return fmt.Errorf("%w: a frame of kind %d; run one release on all gateways", wire.ErrMalformed, kind)
}

// Flush implements trunk.Handler. It has nothing to do, because Handle passes each frame on at once.
func (g *gateway) Flush() {}

// Close implements trunk.Handler.
func (g *gateway) Close(cause error) {
	q := g.queues
	if errors.Is(cause, trunk.ErrSilent) {
		q.log.Warn("a gateway has fallen silent", "gateway", g.id)
	}
	for i := range q.servers {
		if s := q.servers[i].Load(); s != nil {
			s.inbox.Put(func() { s.detachGateway(g) })
		}
	}
	q.do(func() {
		q.remotes = slices.DeleteFunc(q.remotes, func(other *gateway) bool { return other == g })
		q.place()
	})
}
