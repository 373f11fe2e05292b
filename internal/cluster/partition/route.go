package partition

import (
	"time"

	"github.com/mooring/mooring/internal/cluster/trunk"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/pkg/wire"
)

// callCost is about how many bytes a pending call takes, apart from its messages.
const callCost = 256

// A route leads to whichever gateway owns one partition. It belongs to Run's goroutine.
type route struct {
	queues      *Queues
	partition   int
	owner       *gateway // nil if no owner is reachable
	epoch       uint64   // the highest that was announced
	orphaned    bool     // it has had no owner for a long time
	unavailable bool     // it is orphaned, or this gateway has lost NATS
	pending     trunk.Calls[repeatedCall, *partitionpb.Result]
	sessions    map[*clientSession]bool // those that the owner must know of
}

// A repeatedCall is sent to each new owner until one answers it. So repeating it must be harmless.
type repeatedCall struct {
	call     *partitionpb.Call
	size     int       // of the call's messages
	deadline time.Time // if set, the call is not repeated after this time
}

var errTooLate = wire.Fail(wire.Code_CODE_TIMEOUT,
	"the partition had no owner for too long, so the operation may or may not have happened; check, and ask again")

// ask makes a call, and runs done with its result.
func (r *route) ask(req repeatedCall, done func(*partitionpb.Result)) {
	q := r.queues
	cost := callCost + req.size
	q.pendingBytes += cost
	q.pendingCalls.Add(1)
	req.call.Number = r.pending.Add(req, func(result *partitionpb.Result) {
		q.pendingBytes -= cost
		q.pendingCalls.Add(-1)
		done(result)
	})
	r.attempt(req.call.Number, req)
}

// askEach makes a call on each of the routes, and runs done with all their results, in the same order.
func askEach(routes []*route, callFor func(*route) repeatedCall, done func([]*partitionpb.Result)) {
	trunk.Gather(routes, func(r *route, done func(*partitionpb.Result)) { r.ask(callFor(r), done) }, done)
}

func (r *route) attempt(number uint64, req repeatedCall) {
	if req.deadline.IsZero() || time.Now().Before(req.deadline) {
		r.tell(req.call)
	} else {
		r.pending.Finish(number, &partitionpb.Result{Failure: errTooLate})
	}
}

// tell sends a call once, if there is an owner.
func (r *route) tell(c *partitionpb.Call) {
	if r.owner != nil {
		c.Partition = uint32(r.partition)
		c.Epoch = r.epoch
		r.owner.sendCall(c)
	}
}

// onResult accepts results only from the present owner. Whatever an earlier owner still
// sends can be dropped, because the new owner answers the call or delivers the message again.
func (r *route) onResult(from *gateway, result *partitionpb.Result) {
	if r.owner != from || r.epoch != result.Epoch {
		return
	}
	if result.Number != 0 {
		r.pending.Finish(result.Number, result)
	} else if s := r.queues.sessions[result.Seat]; s != nil {
		s.onEvent(r, result)
	}
}

// setOwner points the route at an owner, or at none. A new owner gets the pending calls before
// the subscriptions, so that acknowledgements take effect before it delivers anything.
func (r *route) setOwner(owner *gateway, epoch uint64) {
	changed := owner != r.owner || epoch != r.epoch
	r.owner = owner
	r.epoch = epoch
	if !changed || owner == nil {
		return
	}
	r.queues.interrupted() // The last owner may have stored a topic's message without publishing it.
	for s := range r.sessions {
		r.tell(s.joinCall(r))
	}
	r.pending.Each(r.attempt)
	for s := range r.sessions {
		s.resubscribe(r)
	}
}

// setAvailability records whether an answer can be expected soon. When that stops
// being so, it ends the waits of calls with a deadline, and those of subscribers.
func (r *route) setAvailability(nodeReady, orphaned bool) {
	was := r.unavailable
	r.orphaned = orphaned
	r.unavailable = !nodeReady || orphaned
	if was || !r.unavailable {
		return
	}
	r.pending.Each(func(number uint64, req repeatedCall) {
		if !req.deadline.IsZero() {
			r.pending.Finish(number, &partitionpb.Result{Failure: errTooLate})
		}
	})
	for s := range r.sessions {
		for _, c := range s.consumers {
			if c.route == r {
				s.answerForOwner(c)
			}
		}
	}
}

// refusal returns why the route takes no new work, or nil if it does.
func (r *route) refusal() *wire.Failure {
	if err := r.queues.node.Ready(); err != nil {
		return wire.Fail(wire.Code_CODE_BUSY, "nothing can be stored now: %v; try again later, or through another gateway", err)
	}
	if r.orphaned {
		return wire.Fail(wire.Code_CODE_BUSY,
			"no gateway has taken partition %d; try again later, and see the gateways' logs for why", r.partition)
	}
	return nil
}
