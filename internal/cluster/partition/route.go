package partition

import (
	"maps"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// callCost is what a call counts for, beyond its messages.
	callCost = 256
	// orphanBeats is how long calls are taken for a partition that has no owner.
	orphanBeats = 4 * cluster.LeaseBeats
)

// A route leads to whoever owns one partition.
type route struct {
	queues    *Queues
	partition int
	owner     *peer  // or nil
	epoch     uint64 // the highest heard of
	lostAt    int    // the beat since which it has had no owner
	shut      bool   // it has had none for long, or NATS is lost
	open      map[uint64]*errand
	seats     map[*seat]bool // those that the owner is to know of
}

// An errand is a call that is repeated to each new owner until one answers it.
type errand struct {
	call  *partitionpb.Call
	cost  int
	until time.Time // after which it is not repeated, unless zero
	done  func(*partitionpb.Result)
}

var errTooLate = wire.Fail(wire.Code_CODE_TIMEOUT, "the partition was without an owner for too long, and it may be done or not; look, and ask again")

// ask makes a call that has a result. To repeat it must be harmless.
func (r *route) ask(c *partitionpb.Call, size int, done func(*partitionpb.Result)) {
	r.run(&errand{call: c, cost: callCost + size, done: done})
}

func (r *route) run(e *errand) {
	e.call.Number = r.queues.nextNumber()
	r.open[e.call.Number] = e
	r.queues.pending += e.cost
	r.queues.unanswered.Add(1)
	r.try(e)
}

func (r *route) try(e *errand) {
	if e.until.IsZero() || time.Now().Before(e.until) {
		r.tell(e.call)
	} else {
		r.finish(e, &partitionpb.Result{Failure: errTooLate})
	}
}

func (r *route) finish(e *errand, result *partitionpb.Result) {
	delete(r.open, e.call.Number)
	r.queues.pending -= e.cost
	r.queues.unanswered.Add(-1)
	e.done(result)
}

// tell makes a call once, if there is an owner.
func (r *route) tell(c *partitionpb.Call) {
	if r.owner != nil {
		c.Partition, c.Epoch = uint32(r.partition), r.epoch
		r.owner.call(c)
	}
}

// follow turns to a new owner, or to none. As from an Agent, the open calls come before
// the subscriptions, so that acknowledgements arrive before anything is delivered.
func (r *route) follow(owner *peer, epoch uint64) {
	if owner == r.owner && (owner == nil || epoch == r.epoch) {
		return
	}
	r.owner, r.lostAt = owner, r.queues.beats
	if owner == nil {
		return
	}
	r.epoch = epoch
	for s := range r.seats {
		r.tell(s.arrival(r))
	}
	for _, number := range slices.Sorted(maps.Keys(r.open)) {
		r.try(r.open[number])
	}
	for s := range r.seats {
		s.resume(r)
	}
}

// onResult heeds only the present owner. What an earlier one still says is asked again or delivered again.
func (q *Queues) onResult(from *peer, result *partitionpb.Result) {
	if int(result.Partition) >= len(q.routes) {
		return
	}
	r := q.routes[result.Partition]
	if r.owner != from || r.epoch != result.Epoch {
		return
	}
	if e := r.open[result.Number]; e != nil {
		r.finish(e, result)
	} else if s := q.seats[result.Seat]; s != nil {
		q.onNews(s, r, result)
	}
}

func (r *route) orphaned() bool { return r.owner == nil && r.queues.beats-r.lostAt > orphanBeats }

// review notes whether the route is shut, and then keeps no subscriber waiting.
func (r *route) review(fit bool) {
	was := r.shut
	r.shut = !fit || r.orphaned()
	if was || !r.shut {
		return
	}
	r.expire()
	for s := range r.seats {
		for _, c := range s.consumers {
			if c.route == r {
				s.vouch(c)
			}
		}
	}
}

// expire answers the calls that were to be repeated only for a while, since no owner is in sight.
func (r *route) expire() {
	for _, number := range slices.Sorted(maps.Keys(r.open)) {
		if e := r.open[number]; e != nil && !e.until.IsZero() {
			r.finish(e, &partitionpb.Result{Failure: errTooLate})
		}
	}
}

// closed says why the route takes no new work, if so.
func (r *route) closed() *wire.Failure {
	q := r.queues
	switch err := q.node.Ready(); {
	case err != nil:
		return wire.Fail(wire.Code_CODE_BUSY, "nothing can be kept now: %v; try again later, or through another gateway", err)
	case r.orphaned():
		return wire.Fail(wire.Code_CODE_BUSY, "no gateway has taken partition %d; try again later, and see the gateways' logs for why", r.partition)
	}
	return nil
}

// askEach makes a call on each of the routes, and passes on their results once all are in.
func askEach(routes []*route, each func(*route) (c *partitionpb.Call, size int), done func([]*partitionpb.Result)) {
	results, left := make([]*partitionpb.Result, len(routes)), len(routes)
	for i, r := range routes {
		c, size := each(r)
		r.ask(c, size, func(result *partitionpb.Result) {
			results[i], left = result, left-1
			if left == 0 {
				done(results)
			}
		})
	}
	if len(routes) == 0 {
		done(nil)
	}
}
