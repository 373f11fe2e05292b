package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// A Tx is a transaction: a set of sends and acknowledgements that take effect together or not at
// all, even if this process or the gateway crashes. Nothing leaves the process before Commit.
// If Send or Ack fails, Commit fails too, so half a transaction is never committed.
//
// After Commit or Rollback the Tx is empty, and can be used again. It is not safe for concurrent use.
type Tx struct {
	agent *Agent
	sends []codec.Envelope
	acks  []*delivery
	cost  int   // of all sends
	needs needs // of all sends
	err   error // of the first step that failed
}

// commitChain is the chain of calls that all commits share. No destination can have this name.
const commitChain = "*"

// Begin returns an empty transaction.
func (a *Agent) Begin() *Tx { return &Tx{agent: a} }

// Send adds a persistent message to the transaction.
func (tx *Tx) Send(to string, m *Message) (err error) {
	defer func() { tx.err = cmp.Or(tx.err, err) }()
	content, err := tx.agent.prepare(to, m)
	if err != nil {
		return err
	}
	if err := tx.checkCapacity(wire.LiveCost(len(content))); err != nil {
		return err
	}
	tx.sends = append(tx.sends, codec.Envelope{To: []byte(to), Content: content})
	tx.cost += wire.LiveCost(len(content))
	tx.needs = tx.needs.plus(needsOf(m))
	return nil
}

// Ack adds the acknowledgement of a received message to the transaction. A message that came from
// Receive needs a subscription with [ClientAck], since it is otherwise acknowledged already.
func (tx *Tx) Ack(m *Message) (err error) {
	defer func() { tx.err = cmp.Or(tx.err, err) }()
	d := m.delivery
	if d == nil || d.sub.agent != tx.agent {
		return fmt.Errorf("%w: this Agent did not receive that message", ErrInvalid)
	}
	if d.kind != wire.KindKept {
		return nil // only persistent messages are acknowledged
	}
	if err := tx.checkCapacity(0); err != nil {
		return err
	}
	tx.agent.mu.Lock()
	defer tx.agent.mu.Unlock()
	if d.settled || d.inTx {
		return fmt.Errorf("%w: the message is settled already; subscribe with ClientAck to acknowledge in a transaction", ErrInvalid)
	}
	d.inTx = true
	tx.acks = append(tx.acks, d)
	return nil
}

// checkCapacity fails if the transaction cannot take another step of the given cost.
func (tx *Tx) checkCapacity(cost int) error {
	if len(tx.sends)+len(tx.acks) >= wire.MaxTransactionSteps || tx.cost+cost > wire.MaxTransaction {
		return fmt.Errorf("%w: a transaction holds at most %d steps and %d MiB; commit more often",
			ErrTooLarge, wire.MaxTransactionSteps, wire.MaxTransaction>>20)
	}
	return nil
}

// Commit sends the transaction, and returns nil once all of it is on disk.
//
// If the gateway refuses it, or ctx had already ended, nothing has taken effect and the result is
// that of Rollback. If ctx or the Agent ends while Commit waits for the answer, the outcome is
// unknown: the transaction may still take effect, as a whole.
func (tx *Tx) Commit(ctx context.Context) error {
	a := tx.agent
	work := *tx
	*tx = Tx{agent: a}
	a.mu.Lock()
	err := cmp.Or(work.err, a.checkContext(ctx))
	if err == nil {
		err = a.awaitWindow(ctx, work.needs)
	}
	claimedAll := work.claim()
	if err == nil && !claimedAll {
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
	for s, acks := range work.bySubscription() {
		commit.Acks = append(commit.Acks, &wire.Settle{Subscription: s.id, Tags: tagsOf(acks)})
	}
	for _, d := range work.acks {
		if d.grouped {
			d.sub.noteCommitting(d)
		}
	}
	receipt := a.calls.start(a.conn, commit.Id, &call{
		chain: commitChain,
		cost:  work.cost,
		needs: work.needs,
		onEnd: work.end,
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

// end takes the answer to the commit. The caller holds Agent.mu.
func (tx *Tx) end(err error) {
	for _, d := range tx.acks {
		delete(d.sub.committing, d.id)
	}
	if err != nil {
		tx.reject()
	}
}

// Rollback drops the transaction's sends and rejects the messages that it would have acknowledged.
func (tx *Tx) Rollback() {
	tx.agent.mu.Lock()
	defer tx.agent.mu.Unlock()
	tx.claim()
	tx.reject()
	*tx = Tx{agent: tx.agent}
}

// claim claims the deliveries that the transaction acknowledges, and drops those that have been
// settled otherwise. It reports whether it got them all. The caller holds Agent.mu.
func (tx *Tx) claim() bool {
	all := len(tx.acks)
	tx.acks = slices.DeleteFunc(tx.acks, func(d *delivery) bool { return !d.claim() })
	return len(tx.acks) == all
}

// reject hands the claimed deliveries back to the gateway. The caller holds Agent.mu.
func (tx *Tx) reject() {
	how := tx.agent.failure(errors.New("its transaction was rolled back"))
	for s, acks := range tx.bySubscription() {
		s.settle(how, acks...)
	}
}

func (tx *Tx) bySubscription() map[*Subscription][]*delivery {
	acks := make(map[*Subscription][]*delivery)
	for _, d := range tx.acks {
		acks[d.sub] = append(acks[d.sub], d)
	}
	return acks
}
