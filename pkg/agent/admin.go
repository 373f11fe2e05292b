package agent

import (
	"context"
	"fmt"
	"iter"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// Browse yields a queue's or a mailbox's messages that match the selector, in
// the order of delivery, without consuming them. It includes those awaiting an
// acknowledgement, but not those whose delay has yet to pass.
func (a *Agent) Browse(ctx context.Context, queue, selector string) iter.Seq2[*Message, error] {
	return queuePages(ctx, a, "browse", &wire.QueueQuery{Queue: queue, Selector: selector}, func(page *wire.QueuePage) (messages []*Message) {
		for _, e := range page.Messages {
			if m, err := decode(e); err == nil { // the gateway keeps only what decodes
				messages = append(messages, m)
			}
		}
		return messages
	})
}

// Unsubscribe deletes a durable subscription of this token's name, with its
// messages. It fails with ErrBusy while the subscription has a consumer.
func (a *Agent) Unsubscribe(ctx context.Context, durable string) error {
	_, err := a.count(ctx, "unsubscribe", &wire.QueueQuery{Queue: durable})
	return err
}

// Queues yields, by name, the queues, the durable subscriptions and the
// mailboxes that hold messages. It needs an admin token, as do Purge,
// DeleteQueue, Replay and Backup.
func (a *Agent) Queues(ctx context.Context) iter.Seq2[*wire.Queue, error] {
	return queuePages(ctx, a, "queues", &wire.QueueQuery{}, (*wire.QueuePage).GetQueues)
}

// Purge drops all of a queue's messages and returns their number.
func (a *Agent) Purge(ctx context.Context, queue string) (int, error) {
	return a.count(ctx, "purge", &wire.QueueQuery{Queue: queue})
}

// DeleteQueue purges a queue and forgets it. It fails with ErrBusy while the queue
// has a consumer. Any Agent may delete its own temporary queues.
func (a *Agent) DeleteQueue(ctx context.Context, queue string) (int, error) {
	return a.count(ctx, "delete", &wire.QueueQuery{Queue: queue})
}

// Replay moves the dead letters that match the selector back where they came
// from, and returns their number. With an origin, it moves only that queue's.
func (a *Agent) Replay(ctx context.Context, origin, selector string) (int, error) {
	return a.count(ctx, "replay", &wire.QueueQuery{Queue: origin, Selector: selector})
}

// Backup has the gateway copy its store, and returns the copy's folder on the gateway's machine.
func (a *Agent) Backup(ctx context.Context) (string, error) {
	var backup wire.Backup
	err := a.ask(ctx, "backup", &emptypb.Empty{}, &backup)
	return backup.Path, err
}

// Fleet yields, by name, every terminal that the gateway knows. Like Who and
// Servers, it needs the grant to receive topic:presence.
func (a *Agent) Fleet(ctx context.Context) iter.Seq2[*wire.Terminal, error] {
	return func(yield func(*wire.Terminal, error) bool) {
		for query, more := new(wire.WhoQuery), true; more; {
			var page wire.WhoPage
			if err := a.ask(ctx, "who", query, &page); err != nil {
				yield(nil, err)
				return
			}
			for _, terminal := range page.Terminals {
				if !yield(terminal, nil) {
					return
				}
				query.After = terminal.Name
			}
			more = page.More
		}
	}
}

// Who returns what the gateway knows of one name, or ErrNobody. For a shared token's name
// that is one of its instances or, while none is online, the name's own record.
func (a *Agent) Who(ctx context.Context, terminal string) (*wire.Terminal, error) {
	if err := name.CheckDestination(terminal); err != nil {
		return nil, sorted{ErrInvalid, err}
	}
	var page wire.WhoPage
	if err := a.ask(ctx, "who", &wire.WhoQuery{Name: terminal}, &page); err != nil {
		return nil, err
	}
	if len(page.Terminals) == 0 {
		return nil, fmt.Errorf("%w: %s", ErrNobody, name.WhyUnknown(terminal))
	}
	return page.Terminals[0], nil
}

// Servers returns the gateway and the login servers that report to it.
func (a *Agent) Servers(ctx context.Context) ([]*wire.Server, error) {
	var list wire.ServerList
	err := a.ask(ctx, "status", &emptypb.Empty{}, &list)
	return list.Servers, err
}

func (a *Agent) count(ctx context.Context, verb string, query *wire.QueueQuery) (total int, err error) {
	for n, err := range queuePages(ctx, a, verb, query, func(page *wire.QueuePage) []uint64 { return []uint64{page.Count} }) {
		if err != nil {
			return total, err
		}
		total += int(n)
	}
	return total, nil
}

// queuePages asks for page after page, so that no queue is too deep for one frame or one time-out.
func queuePages[T any](ctx context.Context, a *Agent, verb string, first *wire.QueueQuery, items func(*wire.QueuePage) []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for query := proto.CloneOf(first); ; {
			var page wire.QueuePage
			if err := a.ask(ctx, verb, query, &page); err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range items(&page) {
				if !yield(item, nil) {
					return
				}
			}
			query.Cursor = page.Cursor
			if len(page.Cursor) == 0 {
				return
			}
		}
	}
}

func (a *Agent) ask(ctx context.Context, verb string, query, answer proto.Message) error {
	body, err := proto.Marshal(query)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	reply, err := a.Request(ctx, name.Gateway, &Message{Type: verb, Body: body})
	if err != nil {
		return err
	}
	return proto.Unmarshal(reply.Body, answer)
}
