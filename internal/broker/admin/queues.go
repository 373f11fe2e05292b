package admin

import (
	"cmp"
	"fmt"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// queryQueues answers the requests whose body is a wire.QueueQuery.
func (s Service) queryQueues(c call) *wire.Failure {
	asked := new(wire.QueueQuery)
	if failure := c.decode(asked); failure != nil {
		return failure
	}
	done := func(page *wire.QueuePage, failure *wire.Failure) { c.Answer(encode(page, failure)) }
	queues := s.Broker.Queues()
	notAdmin := c.needAdmin()
	switch operation := c.Content.Type; {
	case operation == "browse":
		c.Client.Browse(asked, done)
	case operation == "unsubscribe":
		c.Client.DeleteDurable(asked, done)
	case operation == "remove" && c.Client.AuditsCommands():
		c.Client.Remove(asked, c.audited("deleted", asked, done))
	case operation == "remove":
		c.Client.Remove(asked, done)
	case operation == "queues" && token.MayView(c.Client.Claims()):
		c.Client.ListQueues(asked, done)
	case operation == "queues":
		return wire.Fail(wire.Code_CODE_FORBIDDEN, "queues needs an admin token, or one with a role; issue one with --admin or --role viewer")
	case operation == "delete" && name.Owner(asked.Queue) == c.Client.InstanceName(): // It is the client's own temporary queue.
		c.Client.Query(queues.Delete, asked, done)
	case operation != "purge" && operation != "delete" && operation != "replay":
		return wire.Fail(wire.Code_CODE_HANDLER, "%s has no handler for type %q", name.Gateway, operation)
	case notAdmin != nil:
		return notAdmin
	case operation == "purge":
		c.Client.Purge(asked, c.audited("purged", asked, done))
	case operation == "delete":
		c.Client.Query(queues.Delete, asked, c.audited("deleted", asked, done))
	default:
		c.Client.Query(queues.Replay, asked, c.audited("replayed", asked, done))
	}
	return nil
}

// audited returns a function that records in the audit trail what one page of a query has done, and then calls done.
func (c call) audited(action string, asked *wire.QueueQuery, done broker.PageFunc) broker.PageFunc {
	return func(page *wire.QueuePage, failure *wire.Failure) {
		subject := cmp.Or(asked.Queue, asked.DeadLetters, name.DeadLetters) // A replay of all dead letters names no queue.
		switch {
		case failure != nil || name.CheckSource(subject) != nil:
		case asked.MessageId != "" && page.Count > 0:
			c.Audit(action, subject, "the message "+asked.MessageId)
		case asked.MessageId == "" && (page.Count > 0 || len(asked.Cursor) == 0):
			c.Audit(action, subject, fmt.Sprintf("%d messages", page.Count))
		}
		done(page, failure)
	}
}
