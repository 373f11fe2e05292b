package agent

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// Browse yields the messages in a queue or a mailbox that match the selector, in the order of
// delivery, without consuming them. An empty selector matches all. Browse includes the messages
// that await an acknowledgement, but not those whose delay has yet to pass.
//
// For a topic or a pattern of topics, it yields the retained values that the token may receive.
func (a *Agent) Browse(ctx context.Context, queue, selector string) iter.Seq2[*Message, error] {
	return a.browse(ctx, &wire.QueueQuery{Queue: queue, Selector: selector})
}

// BrowseDelayed is like Browse, but yields only the messages whose delay has yet to pass. It does that for a topic too.
func (a *Agent) BrowseDelayed(ctx context.Context, dest, selector string) iter.Seq2[*Message, error] {
	return a.browse(ctx, &wire.QueueQuery{Queue: dest, Selector: selector, Delayed: true})
}

// Remove deletes the message with this id from a queue or a mailbox. For a topic, it calls off a message
// whose delay has yet to pass, in all subscriptions. An admin can remove any message, and others what
// their own token name has sent. It fails with [ErrBusy] while a consumer holds the message, and with
// [ErrNobody] if the message is not there.
func (a *Agent) Remove(ctx context.Context, dest, id string) error {
	if id == "" {
		return fmt.Errorf("%w: the id is empty; give that of the message's receipt", ErrInvalid)
	}
	n, err := a.count(ctx, "remove", &wire.QueueQuery{Queue: dest, MessageId: id})
	if err == nil && n == 0 {
		return fmt.Errorf("%w: %q holds no message %q that this token may remove; it may have been delivered already", ErrNobody, dest, id)
	}
	return err
}

func (a *Agent) browse(ctx context.Context, query *wire.QueueQuery) iter.Seq2[*Message, error] {
	return queuePages(ctx, a, "browse", query, func(page *wire.QueuePage) (messages []*Message) {
		for _, e := range page.Messages {
			if m, err := decode(e); err == nil { // the gateway stores only messages that decode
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

// Queues yields the queues, the durable subscriptions and the mailboxes that hold messages, in
// order of name. It needs an admin token, or one with a role, which sees those in its scope.
func (a *Agent) Queues(ctx context.Context) iter.Seq2[*wire.Queue, error] {
	return queuePages(ctx, a, "queues", &wire.QueueQuery{}, (*wire.QueuePage).GetQueues)
}

// Purge drops all of a queue's messages, and returns their number. For a topic or a pattern of topics,
// it clears the retained values. It needs an admin token.
func (a *Agent) Purge(ctx context.Context, queue string) (int, error) {
	return a.count(ctx, "purge", &wire.QueueQuery{Queue: queue})
}

// DeleteQueue deletes a queue with its messages, and returns their number. It fails with [ErrBusy]
// while the queue has a consumer. It needs an admin token, except for the Agent's own temporary queues.
func (a *Agent) DeleteQueue(ctx context.Context, queue string) (int, error) {
	return a.count(ctx, "delete", &wire.QueueQuery{Queue: queue})
}

// Replay moves the dead letters that match the selector back to their queues, and returns their
// number. If origin is not empty, it moves only those from that queue. It needs an admin token.
func (a *Agent) Replay(ctx context.Context, origin, selector string) (int, error) {
	return a.count(ctx, "replay", &wire.QueueQuery{Queue: origin, Selector: selector})
}

// ReplayFrom is like Replay, for the dead letters in a queue that was declared for them. Replay
// finds that queue by itself only if origin is declared with it by name.
func (a *Agent) ReplayFrom(ctx context.Context, deadLetters, origin, selector string) (int, error) {
	return a.count(ctx, "replay", &wire.QueueQuery{Queue: origin, Selector: selector, DeadLetters: deadLetters})
}

// Backup has the gateway copy its store, and returns the copy's folder on the gateway's machine.
// It needs an admin token.
func (a *Agent) Backup(ctx context.Context) (string, error) {
	var backup wire.Backup
	err := a.askGateway(ctx, "backup", &emptypb.Empty{}, &backup)
	return backup.Path, err
}

// Fleet yields every terminal that the gateway knows, in order of name. Like Who and Servers, it
// needs the grant to receive topic:presence.
func (a *Agent) Fleet(ctx context.Context) iter.Seq2[*wire.Terminal, error] { return a.Select(ctx, "") }

// Select is Fleet for the terminals that match a selector on their labels and state, such as "site = 'north' AND online".
// The state includes name, online, reachable and last_seen; docs/fleet.md lists it. An empty selector matches all.
func (a *Agent) Select(ctx context.Context, where string) iter.Seq2[*wire.Terminal, error] {
	return func(yield func(*wire.Terminal, error) bool) {
		query := new(wire.WhoQuery)
		ask := a.askGateway
		if where != "" {
			query.Filter = &wire.WhoFilter{Where: where, Uncounted: true}
			ask = a.askRegistry
		}
		for more := true; more; {
			var page wire.WhoPage
			if err := ask(ctx, "who", query, &page); err != nil {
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

// Who returns what the gateway knows about one terminal, or [ErrNobody]. For the name of a shared
// token it returns one of the instances or, while none is online, the record of the name itself.
func (a *Agent) Who(ctx context.Context, terminal string) (*wire.Terminal, error) {
	if err := name.CheckDestination(terminal); err != nil {
		return nil, sentinelError{ErrInvalid, err}
	}
	var page wire.WhoPage
	if err := a.askGateway(ctx, "who", &wire.WhoQuery{Name: terminal, NoEvents: true}, &page); err != nil {
		return nil, err
	}
	if len(page.Terminals) == 0 {
		return nil, fmt.Errorf("%w: %s", ErrNobody, name.ExplainUnknown(terminal))
	}
	return page.Terminals[0], nil
}

// Servers returns the gateway and the login servers that report to it.
func (a *Agent) Servers(ctx context.Context) ([]*wire.Server, error) {
	var list wire.ServerList
	err := a.askGateway(ctx, "status", &emptypb.Empty{}, &list)
	return list.Servers, err
}

// Revoke makes every server refuse all tokens issued for the name until now, by this machine's
// clock, and their renewals. It returns once the revocation is on disk. The connections, login
// sessions and peer connections of those tokens end within seconds. It needs an admin token.
func (a *Agent) Revoke(ctx context.Context, name string) error {
	revocation := &wire.Revocation{Name: name, Time: time.Now().UnixMilli()}
	time.Sleep(time.Millisecond) // so that a token issued after this call has a later time
	return a.askGateway(ctx, "revoke", revocation, new(wire.Revocation))
}

// Revocations returns the latest revocation of each name that has one, in order of name.
// It needs an admin token.
func (a *Agent) Revocations(ctx context.Context) ([]*wire.Revocation, error) {
	latest := make(map[string]*wire.Revocation)
	for after, more := new(wire.RevocationCursor), true; more; {
		var page wire.Revocations
		if err := a.askGateway(ctx, "revocations", after, &page); err != nil {
			return nil, err
		}
		for _, r := range page.Revocations {
			if r.Time > latest[r.Name].GetTime() {
				latest[r.Name] = r
			}
		}
		after, more = page.Next, page.More
	}
	var all []*wire.Revocation
	for _, name := range slices.Sorted(maps.Keys(latest)) {
		all = append(all, latest[name])
	}
	return all, nil
}

// count runs an operation on a queue to its end, and returns how many messages it affected.
func (a *Agent) count(ctx context.Context, operation string, query *wire.QueueQuery) (total int, err error) {
	pageCount := func(page *wire.QueuePage) []uint64 { return []uint64{page.Count} }
	for n, err := range queuePages(ctx, a, operation, query, pageCount) {
		if err != nil {
			return total, err
		}
		total += int(n)
	}
	return total, nil
}

// queuePages runs an operation on a queue one page at a time, and yields the items of each page.
// No queue is thus too deep for the limit on a frame or for a request's timeout.
func queuePages[T any](
	ctx context.Context, a *Agent, operation string, first *wire.QueueQuery, items func(*wire.QueuePage) []T,
) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for query := proto.CloneOf(first); ; {
			var page wire.QueuePage
			err := a.checkModel(query)
			if err == nil {
				err = a.askGateway(ctx, operation, query, &page)
			}
			if err != nil {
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

// checkModel refuses a query that the latest gateway would misread.
func (a *Agent) checkModel(query *wire.QueueQuery) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return needs{model2: query.Delayed || query.MessageId != "" || query.DeadLetters != ""}.check(a.maxBody, a.model)
}

// askGateway sends a request to the gateway's own service, with protobuf bodies both ways.
func (a *Agent) askGateway(ctx context.Context, operation string, query, answer proto.Message) error {
	body, err := proto.Marshal(query)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	reply, err := a.Request(ctx, name.Gateway, &Message{Type: operation, Body: body})
	if err != nil {
		return err
	}
	return proto.Unmarshal(reply.Body, answer)
}
