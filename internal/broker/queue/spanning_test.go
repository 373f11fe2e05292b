package queue

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// A pair is two partitions, whose letters go only when the test carries them. Queues are
// in the far one; the client's own is home.
type pair struct {
	home, far *yard
	tag       uint64
}

func (y *yard) openShare(partition int) {
	of := func(dest string) int { return strings.Count(dest, "queue:") }
	e, err := OpenShare(Share{Partition: partition, Of: of, Posted: func(int) {}}, y.settings, y.store, func(*Message) {}, NewMetrics(nil))
	if err != nil {
		y.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = e.Run(ctx) }) // a mapStore never fails
	y.Engine, y.stop = e, func() { cancel(); running.Wait() }
	y.join()
}

// newPair has the client hold one message, which a transaction has pinned.
func newPair(t *testing.T) *pair {
	var yards [2]*yard
	for i := range yards {
		y := &yard{T: t, settings: DefaultSettings(), store: &mapStore{data: make(map[string][]byte)}}
		y.openShare(i)
		t.Cleanup(func() { y.stop() })
		yards[i] = y
	}
	p := &pair{home: yards[0], far: yards[1]}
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

// carry delivers a partition's letters, and tells it so unless that word is lost.
func (p *pair) carry(from, to *yard, lost bool) {
	synctest.Wait()
	numbers, letters, _ := Letters(from.store, to.outbox.Partition, 0, 1<<20)
	to.Receive(from.outbox.Partition, numbers, letters, func() {})
	synctest.Wait()
	if !lost {
		from.Delivered(to.outbox.Partition, numbers)
	}
	synctest.Wait()
}

// changeOwners also leaves the client without its subscription, for longer than the grace.
func (p *pair) changeOwners() {
	for i, y := range []*yard{p.home, p.far} {
		y.stop()
		y.openShare(i)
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
		p.carry(p.far, p.home, false)
		p.carry(p.home, p.far, true)
		p.changeOwners()

		resent, answered := p.transaction(), false
		resent.Refusal = ErrTakenBack // as its second Prepare would find
		p.home.Decide(resent, nil, func(failure *wire.Failure) { answered = failure == nil })
		p.carry(p.home, p.far, false)
		p.expect("queue:in", 0, 0)
		p.expect("queue:out", 1, 0)
		if left := p.home.store.count(outboxPrefix) + p.far.store.count(outboxPrefix); !answered || left > 0 {
			t.Errorf("the resend has succeeded: %v; %d letters are left", answered, left)
		}
	})
}

func TestATransactionThatWasLeftOpenIsRolledBackForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		p.changeOwners()
		p.far.Subscribe(self, &wire.Subscribe{Id: 1, To: "queue:in", After: p.tag}, nil, func(*wire.Answer) {})
		p.carry(p.far, p.home, false)
		p.carry(p.home, p.far, false)
		p.expect("queue:in", 1, 0) // not with its consumer, who has forgotten it

		p.changeOwners()
		var late *wire.Failure // from a gateway that was only paused
		p.home.Decide(p.transaction(), []int{1}, func(failure *wire.Failure) { late = failure })
		p.carry(p.home, p.far, false)
		if late != ErrTakenBack {
			t.Errorf("the late decision: %v", late)
		}
		p.expect("queue:in", 1, 0)
		p.expect("queue:out", 0, 0)
	})
}
