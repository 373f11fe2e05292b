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

// listBytes is the size at which a page of the list of queues ends. An Engine uses the same size.
const listBytes = 256 << 10

func queryRequest(kind partitionpb.Order_Kind, query queue.Query) repeatedCall {
	order := &partitionpb.Order{Kind: kind, Sender: query.Sender, Query: &wire.QueueQuery{
		Queue: query.Queue, Selector: query.Selector.String(), Cursor: query.Cursor,
		Delayed: query.Delayed, MessageId: query.MessageID, DeadLetters: query.DeadLetters,
	}}
	return repeatedCall{call: &partitionpb.Call{Verb: &partitionpb.Call_Order{Order: order}}}
}

func (q *Queues) queryAll(kind partitionpb.Order_Kind, query queue.Query, done func([]*partitionpb.Result)) {
	askEach(q.routes, func(*route) repeatedCall { return queryRequest(kind, query) }, done)
}

// startQuery runs work on Run's goroutine, or fails the query if a route that it needs takes no new work.
func (q *Queues) startQuery(query queue.Query, needs []*route, work func()) {
	q.do(func() {
		for _, r := range needs {
			if refusal := r.refusal(); refusal != nil {
				query.Done(nil, refusal)
				return
			}
		}
		work()
	})
}

// List merges a page of queues from each partition. The merged page ends where the first of those does.
func (q *Queues) List(query queue.Query) {
	q.startQuery(query, q.routes, func() {
		q.queryAll(partitionpb.Order_KIND_LIST, query, func(results []*partitionpb.Result) {
			page := new(wire.QueuePage)
			for _, result := range results {
				page.Queues = append(page.Queues, result.Page.GetQueues()...)
				end := result.Page.GetCursor()
				if len(end) > 0 && (page.Cursor == nil || string(end) < string(page.Cursor)) {
					page.Cursor = end
				}
			}
			slices.SortFunc(page.Queues, func(a, b *wire.Queue) int { return strings.Compare(a.Name, b.Name) })
			size := 0
			for i, described := range page.Queues {
				size += proto.Size(described)
				if size > listBytes || described.Name == string(page.Cursor) {
					page.Queues = page.Queues[:i+1]
					page.Cursor = []byte(described.Name)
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
		req := queryRequest(partitionpb.Order_KIND_FOLLOWERS, query)
		q.routeOf(query.Queue).ask(req, func(result *partitionpb.Result) { query.Done(result.Page, result.Failure) })
	})
}

// Browse returns a queue's matching messages.
func (q *Queues) Browse(query queue.Query) {
	q.queryQueue(partitionpb.Order_KIND_BROWSE, query.Queue, query)
}

// Purge drops a queue's messages.
func (q *Queues) Purge(query queue.Query) {
	q.queryQueue(partitionpb.Order_KIND_PURGE, query.Queue, query)
}

// Delete drops a queue's messages and then the queue.
func (q *Queues) Delete(query queue.Query) {
	q.queryQueue(partitionpb.Order_KIND_DELETE, query.Queue, query)
}

// Remove drops one message.
func (q *Queues) Remove(query queue.Query) {
	q.queryQueue(partitionpb.Order_KIND_REMOVE, query.Queue, query)
}

// Replay sends dead letters back to their queues. If another partition cannot take one,
// it returns to the dead letters, but is still counted as replayed.
func (q *Queues) Replay(query queue.Query) {
	q.queryQueue(partitionpb.Order_KIND_REPLAY, q.config.Settings.DeadLettersOf(query), query)
}

// queryQueue sends a query to the partition of dest. The query is repeated for only two leases. Otherwise
// a purge that its operator has given up on could, much later, drop the messages that were sent since.
func (q *Queues) queryQueue(kind partitionpb.Order_Kind, dest string, query queue.Query) {
	req := queryRequest(kind, query)
	req.deadline = time.Now().Add(2 * q.node.Lease)
	run := func(r *route) {
		r.ask(req, func(result *partitionpb.Result) { query.Done(cmp.Or(result.Page, new(wire.QueuePage)), result.Failure) })
	}
	home := q.routeOf(dest)
	switch {
	case name.KindOf(dest) == name.Durable:
		q.startQuery(query, q.routes, func() { q.findDurable(dest, run) })
	case q.config.Settings.HoldsDeadLetters(dest) && len(query.Cursor) == 0: // Some dead letters may still be in outboxes.
		q.startQuery(query, q.routes, func() {
			q.queryAll(partitionpb.Order_KIND_FLUSH, queue.Query{}, func([]*partitionpb.Result) { run(home) })
		})
	default:
		q.startQuery(query, []*route{home}, func() { run(home) })
	}
}

// findDurable finds the partition of a durable subscription, which cannot be derived from its name.
// If no partition has the subscription, any route will do.
func (q *Queues) findDurable(durable string, done func(*route)) {
	if name.IsSessionQueue(durable) { // It is in the partition of its token name.
		done(q.routeOf(durable))
		return
	}
	q.queryAll(partitionpb.Order_KIND_LIST, queue.Query{Queue: durable}, func(results []*partitionpb.Result) {
		if i := slices.IndexFunc(results, func(result *partitionpb.Result) bool { return len(result.Page.GetQueues()) > 0 }); i >= 0 {
			done(q.routes[i])
		} else {
			done(q.routeOf(durable))
		}
	})
}
