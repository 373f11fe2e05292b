package stomp

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	maxTransactions = 256
	// commitChain cannot be a destination's name.
	commitChain = "*"
)

// A transaction waits in the session until its COMMIT, because STOMP's may interleave
// and a link's may not.
type transaction struct {
	drafts []*draft
	claims []*held
	// sequel is what the store has no part in, or cannot do within a commit: replies and NACKs.
	sequel      []func(*step)
	steps, cost int
}

// transactions are the open ones, which share one link's limits.
type transactions struct {
	open        map[string]*transaction
	steps, cost int
}

// of returns the transaction that a frame names, or nil if it names none.
func (t *transactions) of(f *frame.Frame) (*transaction, *wire.Failure) {
	id := f.Get("transaction")
	if id != "" && t.open[id] == nil {
		return nil, invalid("there is no transaction %.40q; send BEGIN first, on this connection", id)
	}
	return t.open[id], nil
}

func (t *transactions) charge(tx *transaction, steps, cost int) *wire.Failure {
	tx.steps, tx.cost, t.steps, t.cost = tx.steps+steps, tx.cost+cost, t.steps+steps, t.cost+cost
	if t.steps > wire.MaxTransactionSteps || t.cost > wire.MaxTransaction {
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "a connection's open transactions hold at most %d steps and %d MiB; commit sooner",
			wire.MaxTransactionSteps, wire.MaxTransaction>>20)
	}
	return nil
}

func (t *transactions) stage(tx *transaction, d *draft) *wire.Failure {
	const ttl = 11                                // the most that seal adds
	d.content.Body = slices.Clone(d.content.Body) // or it would hold on to all that was read with it
	tx.drafts = append(tx.drafts, d)
	return t.charge(tx, 1, wire.LiveCost(proto.Size(d.content)+ttl)+128*len(d.content.Properties)) // which wait decoded
}

// whenCommitted runs do once tx has been, or at once if tx is nil.
func (t *transactions) whenCommitted(tx *transaction, size int, do func(*step)) *wire.Failure {
	if tx == nil {
		do(nil)
		return nil
	}
	tx.sequel = append(tx.sequel, do)
	return t.charge(tx, 1, size)
}

func (t *transactions) end(f *frame.Frame) (*transaction, *wire.Failure) {
	id, failure := identifier(f, "transaction")
	if failure != nil {
		return nil, failure
	}
	tx, failure := t.of(f)
	if failure == nil {
		delete(t.open, id)
		t.steps, t.cost = t.steps-tx.steps, t.cost-tx.cost
	}
	return tx, failure
}

func (s *session) onBegin(f *frame.Frame) *wire.Failure {
	id, failure := identifier(f, "transaction")
	switch t := &s.txs; {
	case failure != nil:
		return failure
	case t.open[id] != nil:
		return invalid("transaction %.40q has begun already; give each its own name", id)
	case len(t.open) >= maxTransactions:
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "a connection has at most %d open transactions; commit or abort some", maxTransactions)
	case t.open == nil:
		t.open = make(map[string]*transaction)
	}
	s.txs.open[id] = new(transaction)
	return nil
}

// onAbort leaves the messages that were acknowledged with the client, which may settle them again.
func (s *session) onAbort(f *frame.Frame) *wire.Failure {
	tx, failure := s.txs.end(f)
	if failure != nil {
		return failure
	}
	for _, h := range tx.claims {
		h.sub.hold(h)
	}
	return nil
}

func (s *session) onCommit(st *step, f *frame.Frame) *wire.Failure {
	tx, failure := s.txs.end(f)
	if failure == nil {
		s.commit(st, tx)
	}
	return failure
}

func (s *session) commit(st *step, tx *transaction) {
	cost := 0
	for _, d := range tx.drafts {
		if content, alive := s.seal(d); alive {
			cost += wire.LiveCost(len(content))
			s.send(wire.KindStaged, &wire.Envelope{To: d.to, Id: s.steps.nextID(), Content: content})
		}
	}
	var acks []*wire.Settle
	for _, h := range tx.claims {
		if h.outcome != wire.Outcome_OUTCOME_ACK {
			continue
		}
		if len(acks) == 0 || acks[len(acks)-1].Subscription != h.sub.number {
			acks = append(acks, &wire.Settle{Subscription: h.sub.number, Outcome: h.outcome})
		}
		last := acks[len(acks)-1]
		last.Tags = append(last.Tags, h.tag)
	}
	toTemporary := func(d *draft) bool { return name.IsTemporary(d.to) }
	mayLoseCaller := slices.ContainsFunc(tx.drafts, toTemporary)
	waits := mayLoseCaller || len(tx.sequel) > 0
	s.sends.committing = waits
	id, previous := s.chain(st, commitChain, cost, func(failure *wire.Failure) *wire.Failure {
		if waits {
			s.sends.committing = false
		}
		switch {
		case failure == nil:
			for _, do := range tx.sequel {
				s.later(st, do)
			}
		case mayLoseCaller && failure.Code == wire.Code_CODE_NOBODY:
			// A caller that has gone must not undo the work, so try again with the replies after it.
			for _, d := range tx.drafts {
				if toTemporary(d) {
					tx.sequel = append(tx.sequel, func(st *step) { s.keep(st, d) })
				}
			}
			tx.drafts = slices.DeleteFunc(tx.drafts, toTemporary)
			s.later(st, func(st *step) { s.commit(st, tx) })
		default:
			return failure
		}
		return nil
	})
	s.send(wire.KindCommit, &wire.Commit{Id: id, Previous: previous, Acks: acks})
}

// later makes do a part of st, as soon as there is credit.
func (s *session) later(st *step, do func(*step)) {
	st.waiting++
	s.sends.deferred = append(s.sends.deferred, func() {
		st.waiting--
		do(st)
	})
}

// afterCommits is later for the end of a subscription. In a cluster that could overtake
// a commit in flight, and take back the messages that it acknowledges.
func (s *session) afterCommits(st *step, do func()) {
	s.sends.leaving = true
	s.later(st, func(*step) {
		s.sends.leaving = false
		do()
	})
}
