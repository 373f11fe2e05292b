package broker

import (
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A retained value must take the same way as its topic's later messages, or one of those could overtake it. So the values
// that a ResumableSession is to get with QoS 0 come from a retainedFeed, and the others are copied into the session's queue.

// startRetained starts the retained values of some subscriptions on their way, and then calls done.
func (r *ResumableSession) startRetained(subs []*subscription, done func()) {
	all := newJoin(func(failure *wire.Failure) {
		if failure != nil {
			r.handler.Failed(failure)
		} else {
			done()
		}
	})
	for _, s := range subs {
		r.startFeed(s.route, r.postDone(all.add()))
		if s.QoS == 0 {
			continue
		}
		c := r.client
		query := queue.RetainedQuery{Client: c.instanceKey, Topics: s.route.Filter(), CopyTo: name.SessionQueue(c.instanceKey)}
		for _, query.Partition = range c.broker.partitionsOf(query.Topics) {
			r.copyRetained(query, all.add())
		}
	}
	all.seal()
}

// startFeed gives a route a new retainedFeed, which reads nothing before startRoutes. It calls noted, on any
// goroutine, once each value that is sent from then on will come as a live message.
func (r *ResumableSession) startFeed(route *liveRoute, noted func(*wire.Failure)) {
	c := r.client
	f := c.newFeed(route.subscriber, wire.Retained_RETAINED_VALUES)
	f.once = true
	c.mu.Lock()
	if earlier := route.feed(); earlier != nil {
		earlier.reading = false
	}
	route.topics.feed = f
	route.withholdCredit()
	c.mu.Unlock()
	if !f.start(func() { noted(nil) }) {
		noted(nil)
	}
}

// copyRetained has one partition copy its values into the session's queue, page by page.
func (r *ResumableSession) copyRetained(query queue.RetainedQuery, done Done) {
	c := r.client
	cost := callCost{total: 1}
	if err := c.beginCall(cost); err != nil {
		r.conn.Fail(err)
		return
	}
	next := query
	query.Done = func(page *wire.QueuePage, _ uint64, failure *wire.Failure) {
		c.endCall(cost)
		r.post(func() {
			next.After = string(page.GetCursor())
			if failure != nil || next.After == "" {
				done(failure)
			} else {
				r.copyRetained(next, done)
			}
		})
	}
	c.broker.queues.ReadRetained(query)
}
