package partition

import (
	"cmp"
	"slices"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A durable subscription's partition follows from its topics. So when those change, it may have to move.

// moveDurable makes sure that a durable subscription exists in no partition but home. Unless it
// already has topics there, it may have had others, so the other partitions are asked for it.
func (q *Queues) moveDurable(client string, request *wire.Subscribe, home *route, done func(*route, *wire.Failure)) {
	durable := name.Subscription(name.Base(client), request.Durable)
	others := slices.Delete(slices.Clone(q.routes), home.partition, home.partition+1)
	list := func(*route) repeatedCall {
		return queryRequest(partitionpb.Order_KIND_LIST, queue.Query{Queue: durable})
	}
	home.ask(list(home), func(result *partitionpb.Result) {
		found := result.Page.GetQueues()
		switch {
		case len(found) > 0 && found[0].Topic != "":
			done(home, nil)
		case q.upgrading.Load(): // An earlier release does not know how to check the move first.
			handOver(durable, others, home, done)
		default:
			askEach(others, list, func(results []*partitionpb.Result) {
				weight, failure := weightIn(results)
				if weight == 0 || failure != nil {
					done(home, failure)
				} else {
					moveIfRoom(client, request, weight, others, home, done)
				}
			})
		}
	})
}

// weightIn returns the weight of the topics of the subscription that some partitions have listed, or 0 if none has it.
func weightIn(results []*partitionpb.Result) (weight int64, failure *wire.Failure) {
	for _, result := range results {
		failure = cmp.Or(failure, result.Failure)
		for _, found := range result.Page.GetQueues() {
			weight = max(weight, 1)
			if filter, err := topic.NewFilter(append(found.Topics, found.Topic), nil); err == nil {
				weight = max(weight, int64(filter.Weight()))
			}
		}
	}
	return weight, failure
}

// moveIfRoom moves a subscription to home, and gives it its new topics. The limits are checked
// before the move and not after it, because a refusal then would leave it without any topic.
func moveIfRoom(client string, request *wire.Subscribe, weight int64, from []*route, home *route, done func(*route, *wire.Failure)) {
	unlessFailed := func(next func()) func(*route, *wire.Failure) {
		return func(_ *route, failure *wire.Failure) {
			if failure != nil {
				done(home, failure)
			} else {
				next()
			}
		}
	}
	bind := func() { home.bind(client, &partitionpb.Bind{Request: request, Checked: true}, done) }
	move := func() {
		handOver(name.Subscription(name.Base(client), request.Durable), from, home, unlessFailed(bind))
	}
	home.bind(client, &partitionpb.Bind{Request: request, CheckWeight: weight}, unlessFailed(move))
}

// handOver asks partitions to send a durable subscription's messages to home, page by page, until none has more.
func handOver(durable string, from []*route, home *route, done func(*route, *wire.Failure)) {
	askEach(from, func(*route) repeatedCall {
		req := queryRequest(partitionpb.Order_KIND_YIELD, queue.Query{Queue: durable})
		req.call.GetOrder().Heir = uint32(home.partition)
		return req
	}, func(results []*partitionpb.Result) {
		var unfinished []*route
		var failure *wire.Failure
		for i, result := range results {
			failure = cmp.Or(failure, result.Failure)
			if len(result.Page.GetCursor()) > 0 {
				unfinished = append(unfinished, from[i])
			}
		}
		if failure != nil || len(unfinished) == 0 {
			done(home, failure)
		} else {
			handOver(durable, unfinished, home, done)
		}
	})
}
