package agent

import (
	"context"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// Send sends a persistent message. The gateway stores it in an Agent's mailbox, in a queue, or in
// each durable subscription of a topic, and it stays there until a consumer acknowledges it.
//
// Send returns without waiting for the gateway. The message is safe once [Receipt.Wait] returns nil,
// and until then it is only in this process's memory. If the connection is lost, the Agent sends the
// message again, and the gateway stores it only once.
//
// If the gateway refuses a message, it also refuses the later ones that are already on their way to
// the same destination. Send again from the refused message, and order is preserved.
//
// Send itself waits only while 4 MiB of messages have no receipt yet. With [Config].Outbox, it
// never waits for the gateway, and refusals are treated differently; see [Outbox].
func (a *Agent) Send(ctx context.Context, to string, m *Message) (*Receipt, error) {
	if err := a.checkContext(ctx); err != nil {
		return nil, err
	}
	return a.send(ctx, to, m)
}

// SendSync is Send followed by [Receipt.Wait]. It returns the message's id, also with an error from the wait.
// Each call takes a round trip and an fsync, so use Send for many messages in a row.
func (a *Agent) SendSync(ctx context.Context, to string, m *Message) (id string, err error) {
	receipt, err := a.Send(ctx, to, m)
	if err != nil {
		return "", err
	}
	return receipt.ID(), receipt.Wait(ctx)
}

// send is like Send, but it also sends if ctx has already ended, provided that it need not wait.
func (a *Agent) send(ctx context.Context, to string, m *Message) (*Receipt, error) {
	content, err := a.prepare(to, m)
	if err != nil {
		return nil, err
	}
	if a.outbox != nil {
		return a.addToOutbox(to, content, needsOf(m))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.awaitWindow(ctx, needsOf(m)); err != nil {
		return nil, err
	}
	id := a.nextID()
	c := sendCall(id, to, content, needsOf(m))
	c.id = wire.MessageID(a.instance, id)
	c.stats = &a.stats
	a.stats.Sent++
	return a.calls.start(a.conn, id, c), nil
}

// sendCall returns the call for a persistent message.
func sendCall(id uint64, to string, content []byte, needs needs) *call {
	return &call{
		chain: to,
		cost:  wire.LiveCost(len(content)), // The window counts bytes, as the credit for notifications does.
		needs: needs,
		encode: func(b []byte, previous uint64) []byte {
			return (&codec.Envelope{To: []byte(to), ID: id, Previous: previous, Content: content}).Append(b, wire.KindKept)
		},
	}
}

// awaitWindow waits until the unanswered calls leave capacity for another, and checks that the
// gateway meets its needs. The caller holds a.mu.
func (a *Agent) awaitWindow(ctx context.Context, needs needs) error {
	if err := a.await(ctx, "receipts for earlier messages", func() bool { return a.calls.cost < wire.KeptWindow }); err != nil {
		return err
	}
	if a.closing {
		return ErrClosed
	}
	return needs.check(a.maxBody, a.model)
}

// TemporaryQueue returns the name of a new queue that only this Agent can consume. Anyone who is
// told the name, usually as a ReplyTo, can send to it. The queue is deleted by DeleteQueue, when
// the Agent ends, or when the Agent stays disconnected for longer than the gateway's queues.grace.
func (a *Agent) TemporaryQueue() string { return a.temporary(name.Queue) }

// TemporaryTopic is like TemporaryQueue, for a topic.
func (a *Agent) TemporaryTopic() string { return a.temporary(name.Topic) }

func (a *Agent) temporary(kind name.Kind) string {
	// Anyone who knows the name may send there, so it must not be guessable.
	return name.Temporary(kind, name.Instance(a.token.Load().Claims.Name, a.instance), randomNumber())
}
