package agent

import (
	"context"
	"fmt"

	"github.com/mooring/mooring/internal/name"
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
			return (&wire.Live{To: []byte(to), ID: id, Previous: previous, Content: content}).Append(b, wire.KindKept)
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
// Anyone who is told the name, as a ReplyTo, can send to it. It ends with the Agent.
func (a *Agent) TemporaryQueue() string { return a.temporary(name.Queue) }

// TemporaryTopic is like TemporaryQueue, for a topic.
func (a *Agent) TemporaryTopic() string { return a.temporary(name.Topic) }

func (a *Agent) temporary(kind name.Kind) string {
	// Knowing the name is the right to send there, so it must not be guessable.
	return name.Temporary(kind, name.Instance(a.token.Claims.Name, a.instance), randomNumber())
}

// A Tx gathers sends and acknowledgements that take effect together or not at
// all, also across a crash. Nothing leaves the process before Commit. After
// Commit or Rollback it is empty and can be used again. It is not safe for
// concurrent use.
type Tx struct {
	agent      *Agent
	sends      []wire.Live
	acks       []*delivery
	cost, body int
}

// commitChain cannot be a destination's name.
const commitChain = "*"

// Begin returns an empty transaction.
func (a *Agent) Begin() *Tx { return &Tx{agent: a} }

// Send adds a kept message to the transaction.
func (tx *Tx) Send(to string, m *Message) error {
	content, err := tx.agent.prepare(to, m)
	if err != nil {
		return err
	}
	if err := tx.room(wire.LiveCost(len(content))); err != nil {
		return err
	}
	tx.sends = append(tx.sends, wire.Live{To: []byte(to), Content: content})
	tx.cost += wire.LiveCost(len(content))
	tx.body = max(tx.body, m.bodySize())
	return nil
}

// Ack adds the acknowledgement of a received message to the transaction. With
// Receive, that needs a subscription with ClientAck.
func (tx *Tx) Ack(m *Message) error {
	d := m.delivery
	if d == nil || d.sub.agent != tx.agent {
		return fmt.Errorf("%w: this Agent did not receive that message", ErrInvalid)
	}
	if d.kind != wire.KindKept {
		return nil // live messages need none
	}
	if err := tx.room(0); err != nil {
		return err
	}
	tx.agent.mu.Lock()
	defer tx.agent.mu.Unlock()
	if !d.claim() {
		return fmt.Errorf("%w: the message is settled already; subscribe with ClientAck to acknowledge in a transaction", ErrInvalid)
	}
	tx.acks = append(tx.acks, d)
	return nil
}

func (tx *Tx) room(cost int) error {
	if len(tx.sends)+len(tx.acks) >= wire.MaxTransactionSteps || tx.cost+cost > wire.MaxTransaction {
		return fmt.Errorf("%w: a transaction holds at most %d steps and %d MiB; commit more often",
			ErrTooLarge, wire.MaxTransactionSteps, wire.MaxTransaction>>20)
	}
	return nil
}

// Commit returns nil once all of the transaction is on disk. If it is refused,
// none of it happened, as after Rollback. If ctx or the Agent ends while the
// answer is awaited, either may yet turn out true.
func (tx *Tx) Commit(ctx context.Context) error {
	a, work := tx.agent, *tx
	*tx = Tx{agent: a}
	a.mu.Lock()
	if err := a.awaitWindow(ctx, work.body); err != nil {
		work.reject()
		a.mu.Unlock()
		return err
	}
	for i := range work.sends {
		work.sends[i].ID = a.nextID()
	}
	commit := &wire.Commit{Id: a.nextID()}
	for s, tags := range work.tags() {
		commit.Acks = append(commit.Acks, &wire.Settle{Subscription: s.id, Tags: tags})
	}
	receipt := a.calls.start(a.link, commit.Id, &call{
		chain: commitChain, cost: work.cost, body: work.body, onRefusal: work.reject,
		encode: func(b []byte, previous uint64) []byte {
			for i := range work.sends {
				b = work.sends[i].Append(b, wire.KindStaged)
			}
			commit.Previous = previous
			return wire.AppendFrame(b, wire.KindCommit, commit)
		},
	})
	a.mu.Unlock()
	return receipt.Wait(ctx)
}

// Rollback drops the transaction's sends and rejects the messages that it would have acknowledged.
func (tx *Tx) Rollback() {
	tx.agent.mu.Lock()
	defer tx.agent.mu.Unlock()
	tx.reject()
	*tx = Tx{agent: tx.agent}
}

func (tx *Tx) reject() {
	for s, tags := range tx.tags() {
		s.settle(wire.Outcome_OUTCOME_REJECT, tags)
	}
}

func (tx *Tx) tags() map[*Subscription][]uint64 {
	tags := make(map[*Subscription][]uint64)
	for _, d := range tx.acks {
		tags[d.sub] = append(tags[d.sub], d.id)
	}
	return tags
}
