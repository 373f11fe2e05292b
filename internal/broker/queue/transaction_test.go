package queue

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/pkg/wire"
)

// A pair is two partitions, whose outbox entries move only when the test forwards them. Queues are
// in the far one; the client's own is home.
type pair struct {
	home, far *fixture
	tag       uint64
}

func (fx *fixture) openShare(partition int) {
	of := func(dest string) int { return strings.Count(dest, "queue:") }
	e, err := OpenPartition(PartitionOptions{Partition: partition, Of: of, Posted: func(int) {}}, fx.settings, fx.store, func(*Message) {}, NewMetrics(nil))
	if err != nil {
		fx.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = e.Run(ctx) }) // a mapStore never fails
	fx.Engine, fx.stop = e, func() { cancel(); running.Wait() }
	fx.join()
}

// newPair has the client hold one message, which a transaction has pinned.
func newPair(t *testing.T) *pair {
	var fixtures [2]*fixture
	for i := range fixtures {
		fx := &fixture{T: t, settings: DefaultSettings(), store: &mapStore{data: make(map[string][]byte)}}
		fx.openShare(i)
		t.Cleanup(func() { fx.stop() })
		fixtures[i] = fx
	}
	p := &pair{home: fixtures[0], far: fixtures[1]}
	p.far.send("queue:in", new(wire.Content))
	p.far.Subscribe(self, &wire.Subscribe{Id: 1, To: "queue:in", Kept: 9}, nil, func(*wire.Answer) {})
	synctest.Wait()
	p.tag = p.far.highest
	p.far.Prepare(p.transaction(), func(pinned int, failure *wire.Failure) {
		if pinned != 1 || failure != nil {
			t.Errorf("Prepare = %d, %v", pinned, failure)
		}
	})
	synctest.Wait()
	return p
}

func (p *pair) transaction() *Batch {
	m, _ := NewMessage("a", "queue:out", "id", nil, time.Now())
	return &Batch{Client: self, Chain: CommitChain, ID: 7, Messages: []*Message{m}, Acks: []*wire.Settle{{Subscription: 1, Tags: []uint64{p.tag}}}}
}

// forward delivers a partition's outbox entries, and confirms that unless the confirmation is lost.
func (p *pair) forward(from, to *fixture, lost bool) {
	synctest.Wait()
	numbers, entries, _ := ReadOutbox(from.store, to.outbox.Partition, 0, 1<<20)
	to.ApplyOutbox(from.outbox.Partition, numbers, entries, func() {})
	synctest.Wait()
	if !lost {
		from.ConfirmOutbox(to.outbox.Partition, numbers)
	}
	synctest.Wait()
}

// changeOwners also leaves the client without its subscription, for longer than the grace.
func (p *pair) changeOwners() {
	for i, fx := range []*fixture{p.home, p.far} {
		fx.stop()
		fx.openShare(i)
	}
	p.far.sleep(2 * p.far.settings.Grace)
}

func (p *pair) expect(dest string, messages, unacknowledged uint64) {
	p.far.Helper()
	var got *wire.Queue
	p.far.List(Query{Queue: dest, Done: func(page *wire.QueuePage, _ *wire.Failure) { got = page.Queues[0] }})
	synctest.Wait()
	if got.Messages != messages || got.Unacknowledged != unacknowledged {
		p.far.Fatalf("%v; want %d messages, of which %d held", got, messages, unacknowledged)
	}
}

func TestACommittedTransactionTakesEffectOnceHoweverLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		p.home.Decide(p.transaction(), []int{1}, func(*wire.Failure) { t.Error("it was answered before it took effect") })
		p.changeOwners()
		p.expect("queue:in", 1, 1) // no other consumer can have it
		p.forward(p.far, p.home, false)
		p.forward(p.home, p.far, true)
		p.changeOwners()

		resent, answered := p.transaction(), false
		resent.Refusal = ErrTakenBack // as its second Prepare would find
		p.home.Decide(resent, nil, func(failure *wire.Failure) { answered = failure == nil })
		p.forward(p.home, p.far, false)
		p.expect("queue:in", 0, 0)
		p.expect("queue:out", 1, 0)
		if left := p.home.store.count(outboxPrefix) + p.far.store.count(outboxPrefix); !answered || left > 0 {
			t.Errorf("the resend has succeeded: %v; %d entries are left", answered, left)
		}
	})
}

func TestATransactionThatWasLeftOpenIsRolledBackForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		p.changeOwners()
		p.far.Subscribe(self, &wire.Subscribe{Id: 1, To: "queue:in", After: p.tag}, nil, func(*wire.Answer) {})
		p.forward(p.far, p.home, false)
		p.forward(p.home, p.far, false)
		p.expect("queue:in", 1, 0) // not with its consumer, who has forgotten it

		p.changeOwners()
		var late *wire.Failure // from a gateway that was only paused
		p.home.Decide(p.transaction(), []int{1}, func(failure *wire.Failure) { late = failure })
		p.forward(p.home, p.far, false)
		if late != ErrTakenBack {
			t.Errorf("the late decision: %v", late)
		}
		p.expect("queue:in", 1, 0)
		p.expect("queue:out", 0, 0)
	})
}

func TestAPinnedMessageThatItsConsumerHasRejectedIsNotReturnedToIt(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		fx.send("queue:q", new(wire.Content))
		tags := []uint64{fx.consume(&wire.Subscribe{Id: 1, To: "queue:q", Kept: 100})[0].Id}
		fx.Prepare(&Batch{Client: self, ID: 99, Acks: []*wire.Settle{{Subscription: 1, Tags: tags}}}, func(int, *wire.Failure) {})
		fx.Settle(self, &wire.Settle{Subscription: 1, Tags: tags, Outcome: wire.Outcome_OUTCOME_REJECT}, func() {})
		if early := fx.takeDelivered(); len(early) > 0 {
			t.Error("it is delivered again while the transaction may still be committed")
		}
		fx.submit(func() { fx.applyVerdict(self, 99, storepb.Verdict_VERDICT_RELEASE) })
		if again := fx.takeDelivered(); len(again) != 1 || len(fx.preparedTxs) > 0 {
			t.Errorf("%d are delivered again, and %d clients have prepared transactions", len(again), len(fx.preparedTxs))
		}
	})
}

func TestTransactionsOfTwoSeriesAreSeparateDespiteTheSameID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		p.far.send("queue:in", new(wire.Content))
		later := p.transaction()
		later.Series = 5
		later.Acks[0].Tags = []uint64{p.far.highest}
		p.far.Prepare(later, func(int, *wire.Failure) {})
		synctest.Wait()
		p.home.Decide(later, []int{1}, func(*wire.Failure) {})
		p.forward(p.home, p.far, false)
		p.expect("queue:in", 1, 1) // The first transaction still has its own message pinned.

		open := p.transaction()
		open.Series = 6
		p.far.send("queue:in", new(wire.Content))
		open.Acks[0].Tags = []uint64{p.far.highest}
		p.far.Prepare(open, func(int, *wire.Failure) {})
		synctest.Wait()
		p.home.Decide(p.transaction(), []int{1}, func(*wire.Failure) {})
		p.forward(p.home, p.far, false)
		p.expect("queue:out", 2, 0)

		p.changeOwners()
		p.forward(p.far, p.home, false)
		p.forward(p.home, p.far, false)
		p.expect("queue:in", 1, 0) // The one that was left open has asked for its own verdict.
	})
}
