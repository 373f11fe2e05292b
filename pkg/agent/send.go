package agent

import (
	"context"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// Send hands m to the gateway to keep, in an Agent's mailbox, in a queue, or in
// each durable subscription of a topic, and returns without waiting for that.
//
// Once the receipt resolves to nil, the message stays until a consumer
// acknowledges it. A cut link neither loses nor doubles it. A refusal also
// fails the later sends in flight to the same destination.
//
// Send waits only while 4 MiB of messages have no receipt yet.
func (a *Agent) Send(ctx context.Context, to string, m *Message) (*Receipt, error) {
	if err := a.checkContext(ctx); err != nil {
		return nil, err
	}
	return a.send(ctx, to, m)
}

// send is Send, except that it also acts with a context that has ended, if it need not wait.
func (a *Agent) send(ctx context.Context, to string, m *Message) (*Receipt, error) {
	content, err := a.prepare(to, m)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.awaitWindow(ctx, m.bodySize()); err != nil {
		return nil, err
	}
	id := a.nextID()
	return a.calls.start(a.link, id, &call{
		Receipt: Receipt{id: wire.MessageID(a.instance, id)},
		chain:   to, cost: wire.LiveCost(len(content)), body: m.bodySize(),
		encode: func(b []byte, previous uint64) []byte {
			return (&codec.Envelope{To: []byte(to), ID: id, Previous: previous, Content: content}).Append(b, wire.KindKept)
		},
	}), nil
}

func (a *Agent) awaitWindow(ctx context.Context, body int) error {
	if err := a.await(ctx, "receipts for earlier messages", func() bool { return a.calls.cost < wire.KeptWindow }); err != nil {
		return err
	}
	if a.leaving {
		return ErrClosed
	}
	return checkBody(body, a.maxBody)
}

// TemporaryQueue returns the name of a new queue that only this Agent can read.
// Anyone who is told the name, as a ReplyTo, can send to it. It ends with the Agent,
// with DeleteQueue, or with a cut that outlasts the gateway's grace.
func (a *Agent) TemporaryQueue() string { return a.temporary(name.Queue) }

// TemporaryTopic is like TemporaryQueue, for a topic.
func (a *Agent) TemporaryTopic() string { return a.temporary(name.Topic) }

func (a *Agent) temporary(kind name.Kind) string {
	// Knowing the name is the right to send there, so it must not be guessable.
	return name.Temporary(kind, name.Instance(a.token.Load().Claims.Name, a.instance), randomNumber())
}
