package broker

import (
	"slices"
	"strings"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// Package token decides which destinations are within a scope. This file is for what tells of many destinations
// at once: the topics that carry all terminals' events, the list of queues, and the cursors of retained values.

// narrowToScope gives a scoped client's subscription to one of name.FleetTopics a selector for the terminals in its scope, and
// reports whether it has. Only then may the client have that topic. The selector then works like any other, on every
// gateway and in a durable subscription.
func (c *Client) narrowToScope(request *wire.Subscribe) (narrowed bool, _ *wire.Failure) {
	if len(c.claims.Scope) == 0 || len(request.Topics) > 0 || !slices.Contains(name.FleetTopics, request.To) {
		return false, nil
	}
	own, failure := compileSelector(request.Selector)
	if failure != nil {
		return false, failure
	}
	// An instance goes with its token's name. Its own id is for the client to choose, and must not count.
	isInstance := selector.Like("terminal", name.InstancePrefix("*")+"*")
	var conditions []string
	for _, pattern := range token.TerminalScope(c.claims) {
		conditions = append(conditions,
			selector.Like("terminal", pattern)+" AND NOT "+isInstance, selector.Like("terminal", name.InstancePrefix(pattern)+"*"))
	}
	request.Selector = selector.And(own, strings.Join(conditions, " OR "))
	return true, nil
}

// checkRole refuses the subscriptions that an enrolment token or a viewer may not have, whatever their destination.
func (c *Client) checkRole(request *wire.Subscribe) *wire.Failure {
	switch {
	case c.claims.Enrolment != nil:
		return token.ErrOnlyEnrols
	case c.claims.Role == wire.Role_ROLE_VIEWER && request.Durable != "":
		return wire.Fail(wire.Code_CODE_FORBIDDEN,
			"a viewer cannot have a durable subscription, which holds up publishers when it is full; leave durable out, or use an operator's token")
	}
	return nil
}

// ListQueues gets one page of the queues in the client's scope. It checks no grant.
func (c *Client) ListQueues(asked *wire.QueueQuery, done PageFunc) {
	c.Query(c.listInScope, asked, done)
}

// listInScope is Queues.List for the client's scope. A cursor is a queue's name, so it too must be within the scope.
func (c *Client) listInScope(query queue.Query) {
	next := query
	next.Done = func(page *wire.QueuePage, failure *wire.Failure) {
		if failure != nil || len(c.claims.Scope) == 0 {
			query.Done(page, failure)
			return
		}
		page.Queues = slices.DeleteFunc(page.Queues, func(q *wire.Queue) bool { return !token.Sees(c.claims, q.Name) })
		switch {
		case len(page.Cursor) == 0:
		case len(page.Queues) == 0:
			query.Cursor = page.Cursor
			c.listInScope(query)
			return
		default:
			page.Cursor = []byte(page.Queues[len(page.Queues)-1].Name)
		}
		query.Done(page, nil)
	}
	c.broker.queues.List(next)
}

// readGranted is Queues.ReadRetained for a page whose cursor the client will see. A cursor
// is the last topic that the queues have looked at, so it must be one that the client may read.
func (c *Client) readGranted(query queue.RetainedQuery, done PageFunc) {
	next := query
	next.Done = func(page *wire.QueuePage, _ uint64, failure *wire.Failure) {
		switch {
		case failure != nil || len(page.Cursor) == 0 || query.Topics.Granted(string(page.Cursor)):
		case len(page.Messages) == 0:
			query.After = string(page.Cursor)
			c.readGranted(query, done)
			return
		default:
			page.Cursor = []byte(page.Messages[len(page.Messages)-1].To)
		}
		done(page, failure)
	}
	c.broker.queues.ReadRetained(next)
}
