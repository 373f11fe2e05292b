package partition

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/pkg/wire"
)

// A txPipeline holds one client's transactions that are in progress, and the sends that must not overtake them.
//
// Each transaction is prepared at once, in every partition that it touches, so that no later call of the client
// can take away the messages that it acknowledges. The client's home partition then decides the transactions,
// and they are answered, in order. Package queue describes what a partition does in each step.
type txPipeline struct {
	client   string
	steps    []*txStep
	dests    map[string]int // how often the steps send to each destination
	deciding int            // how many of the first steps have been sent to be decided
	sending  int            // unanswered sends that have left steps, which the next transaction must not overtake
}

// A txStep is a transaction, or a send that waits behind one.
type txStep struct {
	batch             *queue.Batch
	done              func(*wire.Failure)
	sessionID         uint64   // of the clientSession that it came through, or 0
	pinned            []uint32 // the partitions that have pinned acknowledged messages for it
	failure           *wire.Failure
	prepared, decided bool
}

func (s *txStep) isSend() bool { return s.batch.Chain != queue.CommitChain }

// countDests adds delta to the count of each destination to which a step sends.
func (p *txPipeline) countDests(s *txStep, delta int) {
	add := func(dest string) {
		p.dests[dest] += delta
		if p.dests[dest] == 0 {
			delete(p.dests, dest)
		}
	}
	if s.isSend() {
		add(s.batch.Chain)
	} else if s.batch.Refusal == nil {
		for _, m := range s.batch.Messages {
			add(m.To)
		}
	}
}

func (q *Queues) addToPipeline(s *txStep) {
	client := s.batch.Client
	p := q.pipelines[client]
	if p == nil {
		if q.refuse(q.routeOf(client).refusal(), s.done) {
			return
		}
		p = &txPipeline{client: client, dests: make(map[string]int)}
		q.pipelines[client] = p
	}
	if session := q.clients[client]; session != nil {
		s.sessionID = session.id
	}
	p.steps = append(p.steps, s)
	p.countDests(s, 1)
	if !s.isSend() {
		q.prepare(p, s)
	}
	q.advance(p)
}

// advance is called after each change of a pipeline. It answers the decided transactions and starts the
// sends at the front. Once no send is unanswered, it asks for decisions on the prepared transactions that follow.
func (q *Queues) advance(p *txPipeline) {
	for len(p.steps) > 0 && (p.steps[0].decided || p.steps[0].isSend()) {
		s := p.steps[0]
		p.steps[0] = nil
		p.steps = p.steps[1:]
		p.countDests(s, -1)
		if !s.isSend() {
			p.deciding--
			s.done(s.failure)
			continue
		}
		p.sending++
		q.send(s.batch, func(failure *wire.Failure) {
			s.done(failure)
			p.sending--
			q.advance(p)
		})
	}
	if p.sending > 0 {
		return
	}
	if len(p.steps) == 0 {
		delete(q.pipelines, p.client)
	}
	for ; p.deciding < len(p.steps) && p.steps[p.deciding].prepared; p.deciding++ {
		q.decide(p, p.steps[p.deciding])
	}
}

// prepare has each partition that a transaction touches check its sends and pin its acknowledged messages.
// If the transaction is empty or has already failed, it counts as prepared when prepare returns.
func (q *Queues) prepare(p *txPipeline, s *txStep) {
	b := s.batch
	parts := make(map[*route]*queue.Batch)
	partFor := func(r *route) *queue.Batch {
		if parts[r] == nil {
			parts[r] = &queue.Batch{Series: b.Series, ID: b.ID}
		}
		return parts[r]
	}
	unpinned := 0
	for _, ack := range b.Acks {
		unpinned += len(ack.Tags)
		for _, r := range q.routesOf(b.Client, ack.Subscription) {
			partFor(r).Acks = append(partFor(r).Acks, ack)
		}
	}
	s.failure = b.Refusal
	if s.failure == nil {
		for _, m := range b.Messages {
			r := q.routeOf(m.To)
			partFor(r).Messages = append(partFor(r).Messages, m)
			s.failure = cmp.Or(s.failure, r.refusal())
		}
	}
	s.prepared = s.failure != nil || len(parts) == 0
	if s.prepared {
		return
	}
	askEach(slices.Collect(maps.Keys(parts)), func(r *route) repeatedCall {
		work, size := encodeBatch(parts[r])
		work.Acks = parts[r].Acks
		return repeatedCall{call: &partitionpb.Call{Client: b.Client, Verb: &partitionpb.Call_Prepare{Prepare: work}}, size: size}
	}, func(results []*partitionpb.Result) {
		for _, result := range results {
			s.failure = cmp.Or(s.failure, result.Failure)
			unpinned -= int(result.Pinned)
			if result.Pinned > 0 {
				s.pinned = append(s.pinned, result.Partition)
			}
		}
		if unpinned > 0 {
			s.failure = queue.ErrTakenBack
		}
		s.prepared = true
		q.advance(p)
	})
}

// decide has the client's home partition commit or roll back a transaction. It asks even if
// the preparation failed, because the transaction may be a resend of one that was committed.
func (q *Queues) decide(p *txPipeline, s *txStep) {
	work, size := encodeBatch(s.batch)
	work.Refusal = s.failure
	work.Pinned = s.pinned
	call := &partitionpb.Call{Client: p.client, Seat: s.sessionID, Verb: &partitionpb.Call_Decide{Decide: work}}
	q.routeOf(p.client).ask(repeatedCall{call: call, size: size}, func(result *partitionpb.Result) {
		s.failure = result.Failure
		s.decided = true
		q.advance(p)
	})
}
