package broker

import (
	"cmp"
	"encoding/binary"
	"unicode/utf8"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A PageFunc takes the result of a query. It runs on any goroutine, and must not block.
type PageFunc func(*wire.QueuePage, *wire.Failure)

// Query runs one of the queues' queries, such as Queues.Delete, within the client's share of the queues. It checks no grant.
func (c *Client) Query(run func(queue.Query), asked *wire.QueueQuery, done PageFunc) {
	filter, failure := compileSelector(asked.Selector)
	if failure == nil && (asked.Delayed || asked.DeadLetters != "") {
		failure = c.broker.queues.CheckUpgraded()
	}
	if failure != nil {
		done(nil, failure)
		return
	}
	size := len(asked.Queue) + len(asked.Selector) + len(asked.Cursor) + len(asked.MessageId) + len(asked.DeadLetters)
	cost := unwindowedCost((1 + size/512) * c.broker.queues.Partitions()) // A cluster may ask every partition.
	if c.beginCall(cost) != nil {
		done(nil, c.out.CloseReason())
		return
	}
	run(queue.Query{
		Queue: asked.Queue, Selector: filter, Cursor: asked.Cursor,
		Delayed: asked.Delayed, MessageID: asked.MessageId, DeadLetters: asked.DeadLetters,
		Done: func(page *wire.QueuePage, failure *wire.Failure) {
			done(page, failure)
			c.endCall(cost)
		},
	})
}

// Browse gets one page of a queue's messages without consuming them, or of the retained values of a topic or a pattern.
func (c *Client) Browse(asked *wire.QueueQuery, done PageFunc) {
	if name.KindOf(asked.Queue) == name.Topic && !asked.Delayed {
		c.queryRetained(asked, false, done)
		return
	}
	failure := c.CheckReceive(asked.Queue)
	if failure.GetCode() == wire.Code_CODE_FORBIDDEN && token.HasRole(c.claims) { // A role may look at what it may not consume.
		failure = token.CheckSees(c.claims, asked.Queue)
	}
	if failure != nil {
		done(nil, failure)
		return
	}
	c.Query(c.broker.queues.Browse, asked, done)
}

// Purge drops a queue's messages, or clears the retained values of a pattern. For a topic, it clears the retained value, and
// on the following pages drops the queue of the topic's delayed messages. It checks no grant to do that.
func (c *Client) Purge(asked *wire.QueueQuery, done PageFunc) {
	queues := c.broker.queues
	switch {
	case name.IsPattern(asked.Queue):
		c.queryRetained(asked, true, done)
	case name.KindOf(asked.Queue) != name.Topic || queues.CheckUpgraded() != nil:
		c.Query(queues.Purge, asked, done)
	case len(asked.Cursor) == 0:
		c.queryRetained(asked, true, func(page *wire.QueuePage, failure *wire.Failure) {
			if failure == nil {
				page.Cursor = []byte{0}
			}
			done(page, failure)
		})
	default:
		c.Query(queues.Purge, asked, func(page *wire.QueuePage, failure *wire.Failure) {
			if failure.GetCode() == wire.Code_CODE_NOBODY { // It has no delayed messages.
				done(new(wire.QueuePage), nil)
			} else {
				done(page, failure)
			}
		})
	}
}

// queryRetained reads or clears one page of retained values. It goes through the partitions one
// after another, so its cursor is a position among those, followed by that partition's own cursor.
func (c *Client) queryRetained(asked *wire.QueueQuery, clears bool, done PageFunc) {
	b := c.broker
	filter, failure := c.newFilter([]string{asked.Queue})
	failure = cmp.Or(failure, b.queues.CheckUpgraded())
	if failure != nil {
		done(nil, failure)
		return
	}
	partitions := b.partitionsOf(filter)
	position, size := binary.Uvarint(asked.Cursor)
	if size < 0 || position >= uint64(len(partitions)) || !utf8.Valid(asked.Cursor[size:]) {
		done(nil, invalid("the cursor is not one of this query's; give that of the previous page, or none"))
		return
	}
	c.Query(func(query queue.Query) {
		read := queue.RetainedQuery{
			Client: c.instanceKey, Partition: partitions[position], Topics: filter, Selector: query.Selector,
			After: string(query.Cursor[size:]), Clear: clears, MayFail: true,
		}
		c.readGranted(read, func(page *wire.QueuePage, failure *wire.Failure) {
			switch {
			case failure != nil:
			case len(page.Cursor) > 0:
				page.Cursor = append(binary.AppendUvarint(nil, position), page.Cursor...)
			case int(position)+1 < len(partitions):
				page.Cursor = binary.AppendUvarint(nil, position+1)
			}
			query.Done(page, failure)
		})
	}, asked, done)
}

// Remove looks for the message with asked.MessageId, and drops it. A client that is no admin can remove only what its token name has sent.
func (c *Client) Remove(asked *wire.QueueQuery, done PageFunc) {
	sender := ""
	failure := c.CheckReceive(asked.Queue)
	if !c.claims.Admin {
		sender = token.Actor(c.claims)
		failure = c.CheckSend(asked.Queue)
	}
	failure = cmp.Or(failure, c.broker.queues.CheckUpgraded())
	if failure != nil {
		done(nil, failure)
		return
	}
	c.Query(func(query queue.Query) {
		query.Sender = sender
		c.broker.queues.Remove(query)
	}, asked, done)
}

// DeleteDurable deletes the durable subscription of the client's token name that asked.Queue names.
func (c *Client) DeleteDurable(asked *wire.QueueQuery, done PageFunc) {
	asked.Queue = name.Subscription(c.claims.Name, asked.Queue)
	c.Query(c.broker.queues.Delete, asked, done)
}
