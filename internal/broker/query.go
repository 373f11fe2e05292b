package broker

import (
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A PageFunc takes the result of a query. It runs on any goroutine, and must not block.
type PageFunc func(*wire.QueuePage, *wire.Failure)

// Query runs one of the queues' queries, such as Queues.Purge, within the client's share of the queues. It checks no grant.
func (c *Client) Query(run func(queue.Query), asked *wire.QueueQuery, done PageFunc) {
	filter, failure := compileSelector(asked.Selector)
	if failure != nil {
		done(nil, failure)
		return
	}
	size := len(asked.Queue) + len(asked.Selector) + len(asked.Cursor)
	cost := unwindowedCost((1 + size/512) * c.broker.queues.Partitions()) // A cluster may ask every partition.
	if c.beginCall(cost) != nil {
		done(nil, c.out.CloseReason())
		return
	}
	run(queue.Query{Queue: asked.Queue, Selector: filter, Cursor: asked.Cursor, Done: func(page *wire.QueuePage, failure *wire.Failure) {
		done(page, failure)
		c.endCall(cost)
	}})
}

// Browse gets one page of a queue's messages, without consuming them.
func (c *Client) Browse(asked *wire.QueueQuery, done PageFunc) {
	failure := c.CheckReceive(asked.Queue)
	if name.KindOf(asked.Queue) == name.Topic {
		failure = wire.Fail(wire.Code_CODE_INVALID,
			"a topic holds nothing to browse; browse one of its durable subscriptions, as `mooring queues` names them")
	}
	if failure != nil {
		done(nil, failure)
		return
	}
	c.Query(c.broker.queues.Browse, asked, done)
}

// DeleteDurable deletes the durable subscription of the client's token name that asked.Queue names.
func (c *Client) DeleteDurable(asked *wire.QueueQuery, done PageFunc) {
	asked.Queue = name.Subscription(c.claims.Name, asked.Queue)
	c.Query(c.broker.queues.Delete, asked, done)
}
