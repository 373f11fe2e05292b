package partition

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// listBytes ends a page of the list of queues, as an Engine's ends.
const listBytes = 256 << 10

func order(kind partitionpb.Order_Kind, query queue.Query) *partitionpb.Call {
	return &partitionpb.Call{Verb: &partitionpb.Call_Order{Order: &partitionpb.Order{
		Kind: kind, Query: &wire.QueueQuery{Queue: query.Queue, Selector: query.Selector.String(), Cursor: query.Cursor},
	}}}
}

func (q *Queues) orderAll(kind partitionpb.Order_Kind, query queue.Query, done func([]*partitionpb.Result)) {
	askEach(q.routes, func(*route) (*partitionpb.Call, int) { return order(kind, query), 0 }, done)
}

// query runs work unless one of the routes that it needs is closed.
func (q *Queues) query(query queue.Query, needs []*route, work func()) {
	q.do(func() {
		for _, r := range needs {
			if refusal := r.closed(); refusal != nil {
				query.Done(nil, refusal)
				return
			}
		}
		work()
	})
}

// List merges a page from each partition, as far as all of them reach.
func (q *Queues) List(query queue.Query) {
	q.query(query, q.routes, func() {
		q.orderAll(partitionpb.Order_KIND_LIST, query, func(results []*partitionpb.Result) {
			page := new(wire.QueuePage)
			for _, result := range results {
				page.Queues = append(page.Queues, result.Page.GetQueues()...)
				if reach := result.Page.GetCursor(); len(reach) > 0 && (page.Cursor == nil || string(reach) < string(page.Cursor)) {
					page.Cursor = reach
				}
			}
			slices.SortFunc(page.Queues, func(a, b *wire.Queue) int { return strings.Compare(a.Name, b.Name) })
			size := 0
			for i, described := range page.Queues {
				size += proto.Size(described)
				if size > listBytes || described.Name == string(page.Cursor) {
					page.Queues, page.Cursor = page.Queues[:i+1], []byte(described.Name)
					break
				}
			}
			query.Done(page, nil)
		})
	})
}

// CountDurable counts a topic's durable subscriptions, once its partition has an owner.
func (q *Queues) CountDurable(query queue.Query) {
	q.do(func() {
		q.routeOf(query.Queue).ask(order(partitionpb.Order_KIND_FOLLOWERS, query), 0, func(result *partitionpb.Result) { query.Done(result.Page, result.Failure) })
	})
}

// Browse returns a queue's matching messages.
func (q *Queues) Browse(query queue.Query) {
	q.onQueue(partitionpb.Order_KIND_BROWSE, query.Queue, query)
}

// Purge drops a queue's messages.
func (q *Queues) Purge(query queue.Query) {
	q.onQueue(partitionpb.Order_KIND_PURGE, query.Queue, query)
}

// Delete drops a queue's messages and then the queue.
func (q *Queues) Delete(query queue.Query) {
	q.onQueue(partitionpb.Order_KIND_DELETE, query.Queue, query)
}

// Replay sends dead letters back. One that another partition cannot take returns to
// the dead letters, though it has been counted.
func (q *Queues) Replay(query queue.Query) {
	q.onQueue(partitionpb.Order_KIND_REPLAY, name.DeadLetters, query)
}

// onQueue has the partition of dest answer a query. It is not repeated for long, or a
// purge that its operator has given up would one day drop what has been sent since.
func (q *Queues) onQueue(kind partitionpb.Order_Kind, dest string, query queue.Query) {
	until := time.Now().Add(2 * q.node.Lease)
	run := func(r *route) {
		r.run(&errand{call: order(kind, query), cost: callCost, until: until, done: func(result *partitionpb.Result) {
			query.Done(cmp.Or(result.Page, new(wire.QueuePage)), result.Failure)
		}})
	}
	switch home := q.routeOf(dest); {
	case name.KindOf(dest) == name.Durable:
		q.query(query, q.routes, func() { q.locate(dest, run) })
	case dest == name.DeadLetters && len(query.Cursor) == 0: // some may be in outboxes yet
		q.query(query, q.routes, func() {
			q.orderAll(partitionpb.Order_KIND_FLUSH, queue.Query{}, func([]*partitionpb.Result) { run(home) })
		})
	default:
		q.query(query, []*route{home}, func() { run(home) })
	}
}

// locate finds a durable subscription, whose name does not tell its topic. For one that is nowhere, any route will do.
func (q *Queues) locate(durable string, done func(*route)) {
	q.orderAll(partitionpb.Order_KIND_LIST, queue.Query{Queue: durable}, func(results []*partitionpb.Result) {
		if i := slices.IndexFunc(results, func(result *partitionpb.Result) bool { return len(result.Page.GetQueues()) > 0 }); i >= 0 {
			done(q.routes[i])
		} else {
			done(q.routeOf(durable))
		}
	})
}

// gather sees to it that a durable subscription is in no partition but home. Unless it
// follows a topic there already, the others send what they have of it.
func (q *Queues) gather(durable string, home *route, done func(*route, *wire.Failure)) {
	query := queue.Query{Queue: durable}
	var yield func(routes []*route)
	yield = func(routes []*route) {
		askEach(routes, func(*route) (*partitionpb.Call, int) {
			c := order(partitionpb.Order_KIND_YIELD, query)
			c.GetOrder().Heir = uint32(home.partition)
			return c, 0
		}, func(results []*partitionpb.Result) {
			var more []*route
			var failure *wire.Failure
			for i, result := range results {
				failure = cmp.Or(failure, result.Failure)
				if len(result.Page.GetCursor()) > 0 {
					more = append(more, routes[i])
				}
			}
			if failure != nil || len(more) == 0 {
				done(home, failure)
			} else {
				yield(more)
			}
		})
	}
	home.ask(order(partitionpb.Order_KIND_LIST, query), 0, func(result *partitionpb.Result) {
		if found := result.Page.GetQueues(); len(found) > 0 && found[0].Topic != "" {
			done(home, nil)
		} else {
			yield(slices.Delete(slices.Clone(q.routes), home.partition, home.partition+1))
		}
	})
}
