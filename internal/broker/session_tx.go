package broker

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A Tx is a transaction. Its messages and acknowledgements take effect together, or not at all.
// Its replies and its other outcomes follow a commit that succeeds. A Session may have several open at once.
//
// Nothing reaches the queues before Commit. Its methods return a failure if a grant
// is missing, or if the session's open transactions have grown too large.
type Tx struct {
	session      *Session
	messages     []*Message
	acks         []*unsettled
	settled      []*unsettled // with any outcome
	followUps    []func(Done) // what follows the commit
	committed    []func()     // what notes the commit in the session, and involves no call
	steps, bytes int

	producer, sequence uint64 // as in Message, for a transaction that stands for one message
}

// transactions is what a Session knows of all its transactions together.
type transactions struct {
	steps, bytes int      // of those that are open
	committing   int      // commits that have no answer yet
	exclusive    int      // those among them whose follow-ups must come before any later call
	waiting      []func() // for committing to reach 0
}

// blocking reports whether the client's next call must wait.
func (t *transactions) blocking() bool { return t.exclusive > 0 || len(t.waiting) > 0 }

// afterCommits calls do once no commit is in flight. In a cluster, the end of a consumer
// could otherwise overtake a commit, and take back the messages that it acknowledges.
func (s *Session) afterCommits(do func()) {
	if s.transactions.committing == 0 {
		do()
	} else {
		s.transactions.waiting = append(s.transactions.waiting, do)
	}
}

// Begin starts a transaction.
func (s *Session) Begin() *Tx { return &Tx{session: s} }

// Publish adds a persistent message. It keeps m, and a copy of its body.
func (tx *Tx) Publish(m *Message) *wire.Failure {
	if failure := tx.session.checkSend(m); failure != nil {
		return failure
	}
	m.Content.Body = slices.Clone(m.Content.Body) // The body may be a small part of a large read buffer.
	tx.messages = append(tx.messages, m)
	const ttlSize = 11 // the most that encodePersistent adds
	return tx.grow(1, wire.LiveCost(proto.Size(m.Content)+ttlSize)+propertiesSize(m.Content))
}

// PublishToEach is Publish for a copy of m to each of the destinations.
func (tx *Tx) PublishToEach(dests []string, m *Message) *wire.Failure {
	for _, dest := range dests {
		copied := *m
		copied.To = dest
		copied.Producer = 0 // Only the commit can be a resend.
		if failure := tx.Publish(&copied); failure != nil {
			return failure
		}
	}
	return nil
}

// PublishToEach is Session.Publish for a copy of m to each of the destinations. All are stored, or none.
func (s *Session) PublishToEach(dests []string, m *Message, done Done) {
	tx := s.Begin()
	tx.producer = m.Producer
	tx.sequence = m.Sequence
	if failure := tx.PublishToEach(dests, m); failure != nil {
		tx.Rollback()
		done(failure)
		return
	}
	tx.Commit(done)
}

// Settle is Consumer.Settle as a part of the transaction.
func (tx *Tx) Settle(c *Consumer, number uint64, outcome wire.Outcome) (failure *wire.Failure) {
	for _, part := range c.parts() {
		failure = cmp.Or(failure, tx.settle(part, number, outcome))
	}
	return failure
}

func (tx *Tx) settle(c *Consumer, number uint64, outcome wire.Outcome) *wire.Failure {
	covered := c.take(number)
	if !c.options.StrictPrefetch {
		c.freePrefetch(covered)
	}
	tx.settled = append(tx.settled, covered...)
	if outcome == wire.Outcome_OUTCOME_ACK {
		tx.acks = append(tx.acks, covered...)
		return tx.grow(len(covered), 0)
	}
	tx.followUps = append(tx.followUps, func(done Done) { c.settle(covered, outcome, done) })
	return tx.grow(len(covered)+1, 0)
}

// Reply is Session.Reply, once the transaction is committed. It keeps r's content, and a copy of its body.
func (tx *Tx) Reply(r Reply) *wire.Failure {
	if failure := tx.session.client.checkReplyTo(r.Content.GetReplyTo()); failure != nil {
		return failure
	}
	if r.Content != nil {
		r.Content.Body = slices.Clone(r.Content.Body)
	}
	tx.followUps = append(tx.followUps, func(done Done) { done(tx.session.Reply(r)) })
	return tx.grow(1, proto.Size(r.Content)+propertiesSize(r.Content))
}

// grow adjusts the size of the transaction, and says if the session's open transactions are now too large.
func (tx *Tx) grow(steps, bytes int) *wire.Failure {
	tx.steps += steps
	tx.bytes += bytes
	all := &tx.session.transactions
	all.steps += steps
	all.bytes += bytes
	tx.session.conn.AddBuffered(bytes)
	if all.steps > wire.MaxTransactionSteps || all.bytes > wire.MaxTransaction {
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "a connection's open transactions hold at most %d steps and %d MiB; commit sooner",
			wire.MaxTransactionSteps, wire.MaxTransaction>>20)
	}
	return nil
}

// release takes the transaction out of the session's count of open ones.
func (tx *Tx) release() { _ = tx.grow(-tx.steps, -tx.bytes) } // Shrinking cannot be refused.

// Rollback drops the transaction. The messages that it has settled stay with the client, to be settled again.
func (tx *Tx) Rollback() {
	tx.release()
	for _, u := range tx.settled {
		u.consumer.putBack(u)
	}
}

// Commit ends the transaction, and calls done once all of it has taken effect. If it is refused, it is rolled back.
//
// A message to a temporary destination whose owner has gone must not undo the work. If there is one, the
// rest is committed without the messages to temporary destinations, which then follow one by one.
func (tx *Tx) Commit(done Done) {
	s := tx.session
	all := &s.transactions
	tx.release()
	exclusive := len(tx.followUps) > 0 || slices.ContainsFunc(tx.messages, toTemporary)
	all.committing++
	if exclusive {
		all.exclusive++
	}
	tx.send(func(failure *wire.Failure) {
		tx.finish(failure, done)
		all.committing--
		if exclusive {
			all.exclusive--
		}
		for all.committing == 0 && len(all.waiting) > 0 {
			next := all.waiting[0]
			all.waiting = all.waiting[1:]
			next()
		}
	})
}

func toTemporary(m *Message) bool { return name.IsTemporary(m.To) }

// send passes the transaction to the queues, a second time if a temporary destination has gone.
func (tx *Tx) send(done Done) {
	s := tx.session
	var staged Staged
	for _, m := range tx.messages {
		if content, alive := s.encodePersistent(m); alive {
			envelope := &codec.Envelope{To: []byte(m.To), ID: s.nextCallID(), Content: content}
			s.conn.Fail(s.client.stageWith(sendOptions{series: s.series, expires: m.Expires}, &staged, envelope))
		}
	}
	if s.conn.CloseReason() != nil { // A message may be missing from what was staged.
		return
	}
	series, id := tx.producer, tx.sequence
	if series == 0 {
		series, id = s.commitSeries(), s.nextCallID()
	}
	staged.series = series
	previous, answer := s.extendChain(chainKey{series: series, dest: queue.CommitChain}, id, func(failure *wire.Failure) {
		if failure.GetCode() != wire.Code_CODE_NOBODY || !slices.ContainsFunc(tx.messages, toTemporary) {
			done(failure)
			return
		}
		for _, m := range tx.messages {
			if toTemporary(m) {
				tx.followUps = append(tx.followUps, func(done Done) { s.enqueue(m, ignoringGone(done)) })
			}
		}
		tx.messages = slices.DeleteFunc(tx.messages, toTemporary)
		tx.producer = 0 // The queues remember that they have refused that id.
		tx.send(done)
	})
	s.conn.Fail(s.client.Commit(&staged, &wire.Commit{Id: id, Previous: previous, Acks: tx.ackRequests()}, answer))
}

// commitSeries returns the series for the next commit. If the session has series, each commit in flight gets its
// own, since they may come from independent threads of the client, and the refusal of one must not fail the others.
func (s *Session) commitSeries() uint64 {
	series := s.series
	for series != 0 && s.chains[chainKey{series: series, dest: queue.CommitChain}] != nil {
		series++
	}
	return series
}

// ackRequests returns the transaction's acknowledgements, with one request for each run of the same consumer.
func (tx *Tx) ackRequests() (requests []*wire.Settle) {
	for _, u := range tx.acks {
		if len(requests) == 0 || requests[len(requests)-1].Subscription != u.consumer.id {
			requests = append(requests, &wire.Settle{Subscription: u.consumer.id, Outcome: wire.Outcome_OUTCOME_ACK})
		}
		last := requests[len(requests)-1]
		last.Tags = append(last.Tags, u.tag)
	}
	return requests
}

// finish does what the queues' answer to the commit calls for, and then calls done.
func (tx *Tx) finish(failure *wire.Failure, done Done) {
	if failure != nil {
		tx.Rollback()
		done(failure)
		return
	}
	for _, note := range tx.committed {
		note()
	}
	all := newJoin(done)
	for _, followUp := range tx.followUps {
		followUp(all.add())
	}
	for i, u := range tx.settled {
		u.consumer.freePrefetch(tx.settled[i : i+1])
	}
	all.seal()
}
