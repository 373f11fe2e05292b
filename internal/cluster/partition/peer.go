package partition

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/cluster/trunk"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// The frames on a trunk.
const (
	kindStanding wire.Kind = iota + 1
	kindCall
	kindResult
)

// A peer is another gateway for the life of one trunk, or else this gateway itself.
type peer struct {
	queues   *Queues
	id       string
	trunk    *trunk.Trunk          // nil for this gateway
	standing *partitionpb.Standing // belongs to Run
}

// meet is the start of a trunk.
func (q *Queues) meet(t *trunk.Trunk) trunk.Handler {
	p := &peer{queues: q, id: t.Node, trunk: t}
	q.do(func() {
		q.peers[p.id] = p
		p.send(kindStanding, q.self.standing)
	})
	return p
}

func (p *peer) send(kind wire.Kind, payload proto.Message) {
	p.trunk.Out.Append(func(b []byte) []byte { return wire.AppendFrame(b, kind, payload) })
	p.trunk.Out.Flush()
}

// call is for Run's goroutine.
func (p *peer) call(c *partitionpb.Call) {
	if p.trunk != nil {
		p.send(kindCall, c)
	} else {
		p.onCall(c)
	}
}

// onCall drops a call for another epoch. Its route will hear of the new one, and repeat it there.
func (p *peer) onCall(c *partitionpb.Call) {
	if desks := p.queues.desks; int(c.Partition) < len(desks) {
		if d := desks[c.Partition].Load(); d != nil && d.epoch == c.Epoch {
			d.add(visit{p, c})
		}
	}
}

// reply is for any goroutine but Run's.
func (p *peer) reply(result *partitionpb.Result) {
	if p.trunk != nil {
		p.send(kindResult, result)
	} else {
		p.onResult(result)
	}
}

func (p *peer) onResult(result *partitionpb.Result) {
	p.queues.do(func() { p.queues.onResult(p, result) })
}

// Handle implements trunk.Handler.
func (p *peer) Handle(kind wire.Kind, payload []byte) error {
	switch kind {
	case kindStanding:
		return stream.Heed(payload, func(s *partitionpb.Standing) { p.queues.do(func() { p.queues.onStanding(p, s) }) })
	case kindCall:
		return stream.Heed(payload, p.onCall)
	case kindResult:
		return stream.Heed(payload, p.onResult)
	}
	return fmt.Errorf("%w: a frame of kind %d; run one release on all gateways", wire.ErrMalformed, kind)
}

// Flush implements trunk.Handler. Frames are passed on as they come.
func (p *peer) Flush() {}

// Close implements trunk.Handler.
func (p *peer) Close(cause error) {
	q := p.queues
	for i := range q.desks {
		if d := q.desks[i].Load(); d != nil {
			d.add(visit{from: p})
		}
	}
	q.do(func() {
		if q.peers[p.id] == p {
			delete(q.peers, p.id)
		}
		if errors.Is(cause, trunk.ErrSilent) {
			q.log.Warn("a gateway has fallen silent", "gateway", p.id)
		}
		q.place()
	})
}
