package partition

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/pkg/wire"
)

// A line is one client's transactions that are under way, and the sends that must not
// overtake them. Each is prepared at once, so that no later call of the client can take
// away what it acknowledges. They are decided and answered in order. The queue package
// describes those steps.
type line struct {
	steps    []*step
	dests    map[string]int // how often the steps name each
	deciding int            // how many of the first steps have been sent to be decided
	sending  int            // sends that have left the line, and that the next transaction must not overtake
}

// A step is a transaction, or a send behind one.
type step struct {
	batch             *queue.Batch
	done              func(*wire.Failure)
	pinned            []uint32
	failure           *wire.Failure
	prepared, decided bool
}

func (s *step) isSend() bool { return s.batch.Chain != queue.CommitChain }

func (l *line) count(s *step, n int) {
	add := func(dest string) {
		l.dests[dest] += n
		if l.dests[dest] == 0 {
			delete(l.dests, dest)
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

func (q *Queues) enqueue(s *step) {
	client := s.batch.Client
	l := q.lines[client]
	if l == nil {
		if refusal := q.routeOf(client).closed(); refusal != nil {
			q.metrics.refused(refusal)
			s.done(refusal)
			return
		}
		l = &line{dests: make(map[string]int)}
		q.lines[client] = l
	}
	l.steps = append(l.steps, s)
	l.count(s, 1)
	if !s.isSend() {
		q.prepare(s, func() { q.advance(client, l) })
	}
	q.advance(client, l)
}

func (q *Queues) advance(client string, l *line) {
	for len(l.steps) > 0 && (l.steps[0].decided || l.steps[0].isSend()) {
		s := l.steps[0]
		l.steps[0], l.steps = nil, l.steps[1:]
		l.count(s, -1)
		if !s.isSend() {
			l.deciding--
			s.done(s.failure)
			continue
		}
		l.sending++
		q.send(s.batch, func(failure *wire.Failure) {
			s.done(failure)
			l.sending--
			q.advance(client, l)
		})
	}
	if l.sending > 0 {
		return
	}
	if len(l.steps) == 0 {
		delete(q.lines, client)
	}
	for ; l.deciding < len(l.steps) && l.steps[l.deciding].prepared; l.deciding++ {
		q.decide(l.steps[l.deciding], func() { q.advance(client, l) })
	}
}

// prepare calls next later, unless it has nothing to wait for.
func (q *Queues) prepare(s *step, next func()) {
	b, tags := s.batch, 0
	parts := make(map[*route]*queue.Batch)
	part := func(r *route) *queue.Batch {
		if parts[r] == nil {
			parts[r] = &queue.Batch{ID: b.ID}
		}
		return parts[r]
	}
	for _, ack := range b.Acks {
		tags += len(ack.Tags)
		for _, r := range q.routesOf(b.Client, ack.Subscription) {
			part(r).Acks = append(part(r).Acks, ack)
		}
	}
	s.failure = b.Refusal
	if s.failure == nil {
		for _, m := range b.Messages {
			p := part(q.routeOf(m.To))
			p.Messages = append(p.Messages, m)
			s.failure = cmp.Or(s.failure, q.routeOf(m.To).closed())
		}
	}
	s.prepared = s.failure != nil || len(parts) == 0
	if s.prepared {
		return
	}
	routes := slices.Collect(maps.Keys(parts))
	askEach(routes, func(r *route) (*partitionpb.Call, int) {
		work, size := workOf(parts[r], parts[r].Messages)
		work.Acks = parts[r].Acks
		return &partitionpb.Call{Client: b.Client, Verb: &partitionpb.Call_Prepare{Prepare: work}}, size
	}, func(results []*partitionpb.Result) {
		for _, result := range results {
			s.failure, tags = cmp.Or(s.failure, result.Failure), tags-int(result.Pinned)
			if result.Pinned > 0 {
				s.pinned = append(s.pinned, result.Partition)
			}
		}
		if tags > 0 {
			s.failure = queue.ErrTakenBack
		}
		s.prepared = true
		next()
	})
}

// decide asks also after a failure, since the transaction may be a resend of one that was committed.
func (q *Queues) decide(s *step, next func()) {
	work, size := workOf(s.batch, s.batch.Messages)
	work.Refusal, work.Pinned = s.failure, s.pinned
	q.routeOf(s.batch.Client).ask(&partitionpb.Call{Client: s.batch.Client, Verb: &partitionpb.Call_Decide{Decide: work}}, size, func(result *partitionpb.Result) {
		s.failure, s.decided = result.Failure, true
		next()
	})
}
