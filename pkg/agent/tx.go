package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// A Tx gathers sends and acknowledgements that take effect together or not at
// all, also across a crash. Nothing leaves the process before Commit. After
// Commit or Rollback it is empty and can be used again. It is not safe for
// concurrent use.
//
// If Send or Ack fails, so will Commit: half a transaction is never committed.
type Tx struct {
	agent      *Agent
	sends      []codec.Envelope
	acks       []*delivery
	cost, body int
	err        error // of the first step that failed
}

// commitChain cannot be a destination's name.
const commitChain = "*"

// Begin returns an empty transaction.
func (a *Agent) Begin() *Tx { return &Tx{agent: a} }

// Send adds a kept message to the transaction.
func (tx *Tx) Send(to string, m *Message) (err error) {
	defer func() { tx.err = cmp.Or(tx.err, err) }()
	content, err := tx.agent.prepare(to, m)
	if err != nil {
		return err
	}
	if err := tx.room(wire.LiveCost(len(content))); err != nil {
		return err
	}
	tx.sends = append(tx.sends, codec.Envelope{To: []byte(to), Content: content})
	tx.cost += wire.LiveCost(len(content))
	tx.body = max(tx.body, m.bodySize())
	return nil
}

// Ack adds the acknowledgement of a received message to the transaction. With
// Receive, that needs a subscription with ClientAck.
func (tx *Tx) Ack(m *Message) (err error) {
	defer func() { tx.err = cmp.Or(tx.err, err) }()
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
	if d.settled || d.inTx {
		return fmt.Errorf("%w: the message is settled already; subscribe with ClientAck to acknowledge in a transaction", ErrInvalid)
	}
	d.inTx, tx.acks = true, append(tx.acks, d)
	return nil
}

func (tx *Tx) room(cost int) error {
	if len(tx.sends)+len(tx.acks) >= wire.MaxTransactionSteps || tx.cost+cost > wire.MaxTransaction {
		return fmt.Errorf("%w: a transaction holds at most %d steps and %d MiB; commit more often",
			ErrTooLarge, wire.MaxTransactionSteps, wire.MaxTransaction>>20)
	}
	return nil
}

// Commit returns nil once all of the transaction is on disk. If it is refused, or ctx
// had ended beforehand, none of it happened, as after Rollback. If ctx or the Agent
// ends while the answer is awaited, either may yet turn out true.
func (tx *Tx) Commit(ctx context.Context) error {
	a, work := tx.agent, *tx
	*tx = Tx{agent: a}
	a.mu.Lock()
	err := cmp.Or(work.err, a.checkContext(ctx))
	if err == nil {
		err = a.awaitWindow(ctx, work.body)
	}
	if !work.claim() && err == nil {
		err = fmt.Errorf("%w: one of its messages has been rejected or recovered meanwhile", ErrRolledBack)
	}
	if err != nil {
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
	tx.claim()
	tx.reject()
	*tx = Tx{agent: tx.agent}
}

// claim keeps the acknowledgements that are still the transaction's to make, and reports whether that is all.
func (tx *Tx) claim() bool {
	all := len(tx.acks)
	tx.acks = slices.DeleteFunc(tx.acks, func(d *delivery) bool { return !d.claim() })
	return len(tx.acks) == all
}

func (tx *Tx) reject() {
	outcome := wire.Outcome_OUTCOME_REJECT
	if tx.agent.pool.ctx.Err() != nil {
		outcome = wire.Outcome_OUTCOME_RECOVER // cut short by Close: not the messages' fault
	}
	for s, tags := range tx.tags() {
		s.settle(outcome, tags)
	}
}

func (tx *Tx) tags() map[*Subscription][]uint64 {
	tags := make(map[*Subscription][]uint64)
	for _, d := range tx.acks {
		tags[d.sub] = append(tags[d.sub], d.id)
	}
	return tags
}
