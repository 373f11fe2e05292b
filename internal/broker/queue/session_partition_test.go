package queue

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/pkg/wire"
)

// A trio is three partitions, whose outbox entries move only when the test forwards them. Sessions are in the first.
type trio [3]*fixture

// partitionInTrio puts topic:1 and topic:2 into the partitions with those numbers, and all else into the first.
func partitionInTrio(dest string) int {
	return slices.Index([]string{"topic:1", "topic:2"}, dest) + 1
}

func emptyTrio(t *testing.T) (tr trio) {
	for i := range tr {
		tr[i] = &fixture{T: t, settings: DefaultSettings(), store: &mapStore{data: make(map[string][]byte)}, lastID: uint64(i+1) << 16}
	}
	return tr
}

// open starts the partitions on their stores, and stops any earlier owners first.
func (tr trio) open() {
	for i, fx := range tr {
		if fx.stop != nil {
			fx.stop()
		}
		options := PartitionOptions{Partition: i, Partitions: len(tr), Of: partitionInTrio, Posted: func(int) {}}
		e, err := OpenPartition(options, fx.settings, fx.store, func(*Message) {}, NewMetrics(nil))
		if err != nil {
			fx.Fatal(err)
		}
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() { _ = e.Run(ctx) }) // A mapStore never fails.
		fx.Engine = e
		fx.stop = func() {
			cancel()
			running.Wait()
		}
		fx.Cleanup(fx.stop)
	}
	synctest.Wait()
}

func withTrio(t *testing.T, test func(trio)) {
	synctest.Test(t, func(t *testing.T) {
		tr := emptyTrio(t)
		tr.open()
		test(tr)
		tr[0].checkSessionInvariants()
	})
}

// forwardAll delivers what is in the outboxes now.
func (tr trio) forwardAll() {
	for _, from := range tr {
		for _, to := range tr {
			new(pair).forward(from, to, false)
		}
	}
}

// subscribe is device.subscribe for a session whose answer waits for other partitions.
func (tr trio) subscribe(d *device, subs ...*storepb.SessionSubscription) {
	d.subscribe(subs...)
	tr.forwardAll()
}

// expectReplicas checks which partitions store a replica of a queue's binding, once all have heard of its changes.
func (tr trio) expectReplicas(dest string, want ...int) {
	tr[0].Helper()
	tr.forwardAll()
	var got []int
	for i, fx := range tr {
		if fx.store.data[replicaPrefix+dest] != nil {
			got = append(got, i)
		}
	}
	if !slices.Equal(got, want) {
		tr[0].Fatalf("the partitions %v have a replica of %s, want %v", got, dest, want)
	}
}

func TestOnlyThePartitionsOfASessionsTopicsHaveItsReplica(t *testing.T) {
	withTrio(t, func(tr trio) {
		d := tr[0].connected("fleet/~d", private("topic:0", 1), private("topic:2", 0))
		tr.expectReplicas(d.ownQueue())
		d.subscribe(private("topic:1", 1))
		tr.expectReplicas(d.ownQueue(), 1)
		d.subscribe(private("topic:*", 1))
		tr.expectReplicas(d.ownQueue(), 1, 2)
		d.unsubscribe(private("topic:*", 1))
		tr.expectReplicas(d.ownQueue(), 1)

		jobs := shared("topic:2", 1)
		d.subscribe(jobs)
		tr.expectReplicas(d.queueOf(jobs), 2)
		d.disconnect()
		tr.open()
		tr[0].sleep(d.expiry)
		tr.expectReplicas(d.ownQueue())
		tr.expectReplicas(d.queueOf(jobs))
	})
}

func TestASubscriptionIsAnsweredOnceItsTopicsPartitionKnowsIt(t *testing.T) {
	withTrio(t, func(tr trio) {
		d := tr[0].connected("fleet/~d")
		answers := 0
		subscribe := func() {
			tr[0].ChangeSession(d.name, subscribing(private("topic:1", 1)), func(*storepb.SessionAnswer, *wire.Failure) { answers++ })
			synctest.Wait()
		}
		subscribe()
		tr.open()
		subscribe() // The gateway repeats the call to the new owner, for which it changes nothing.
		if answers != 0 {
			t.Fatal("it is answered before the other partition knows it")
		}
		new(pair).forward(tr[0], tr[1], false)
		if answers != 1 {
			t.Fatalf("%d answers, want 1", answers)
		}
	})
}

func TestAFullSessionRefusesNoPublisherInAnotherPartition(t *testing.T) {
	withTrio(t, func(tr trio) {
		tr[0].settings.Sessions.MaxMessages = 2
		tr.open()
		d := tr[0].connected("fleet/~d")
		tr.subscribe(d, private("topic:1", 1))
		for range 3 {
			tr.expectReplicas(d.ownQueue(), 1)
			tr[1].send("topic:1", nil)
			tr.forwardAll()
		}
		tr[0].expectSessions(false, "past its limit", d)
		tr.expectReplicas(d.ownQueue())
	})
}

func TestTheLimitOnSessionsCountsThoseOfOtherPartitions(t *testing.T) {
	withTrio(t, func(tr trio) {
		fx := tr[0]
		fx.away("fleet/~first")
		var own Totals
		fx.ExchangeTotals(Totals{Sessions: fx.settings.Sessions.Max - 1}, func(totals Totals) { own = totals })
		d := fx.newDevice("fleet/~second")
		d.join(true)
		if _, failure := d.tryChange(d.opening(storepb.SessionChange_KIND_OPEN, true)); failure.GetCode() != wire.Code_CODE_QUEUE_FULL || own.Sessions != 1 {
			t.Errorf("the partition reports %d sessions, and opening another gives %v", own.Sessions, failure)
		}
	})
}

func TestAMessageForAnotherPartitionIsStoredWithItsPacketID(t *testing.T) {
	withTrio(t, func(tr trio) {
		sender, receiver := tr[0].connected("fleet/~sender"), tr[0].connected("fleet/~receiver")
		tr.subscribe(receiver, private("topic:1", 2))
		receiver.disconnect()
		first := sender.exactlyOnce(9, "topic:1")
		tr[0].Decide(first, nil, func(*wire.Failure) { t.Error("it is answered before the topic's partition has it") })
		tr.open()

		sender.resume()
		answered := false
		tr[0].Decide(sender.exactlyOnce(9, "topic:1"), nil, func(failure *wire.Failure) { answered = failure == nil })
		tr.forwardAll()
		tr.forwardAll()
		if !answered {
			t.Error("the second try has no receipt")
		}
		tr[0].expectStored(receiver.ownQueue(), first.Messages[0].MessageId)
	})
}

func TestSplitKeepsASessionWhole(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		jobs := shared("topic:2", 2)
		d := fx.connected("fleet/~d", private("topic:1", 2), jobs)
		ids := []string{d.publishOnce(5, "topic:1"), fx.send("topic:2", withQoS(2))}
		before := d.expect(ids...)
		d.settle(wire.Outcome_OUTCOME_RECEIVED, before[0])
		fx.stop()

		tr := emptyTrio(fx.T)
		totals, err := Split(fx.store, partitionInTrio, len(tr), func(partition int, w Write) error { return tr[partition].store.Commit([]Write{w}, true) })
		if err != nil || totals.Sessions != 1 || totals.Messages != 2 || totals.Queues != 1 { // The queue is the fixture's mailbox.
			t.Fatalf("Split gives %+v and %v", totals, err)
		}
		tr.open()
		tr.expectReplicas(d.ownQueue(), 1)
		tr.expectReplicas(d.queueOf(jobs), 2)

		d.fx = tr[0]
		if answer := d.connect(true); !answer.Resumed || !slices.Equal(answer.Received, []uint32{5}) {
			t.Errorf("the answer is %v", answer)
		}
		after := d.expect(ids...)
		if after[0].PacketId != before[0].PacketId || after[0].Stage != wire.Stage_STAGE_RECEIVED || after[1].PacketId != before[1].PacketId {
			t.Errorf("%v comes again as %v", before, after)
		}
		later := []string{tr[1].send("topic:1", nil), tr[2].send("topic:2", nil)}
		tr.forwardAll()
		d.expect(later...)
		tr[0].checkSessionInvariants()
	})
}

func TestAPacketIDWithoutItsSessionIsReportedAsDamage(t *testing.T) {
	store := &mapStore{data: map[string][]byte{string(packetIDKey("fleet/~d", 1)): {}}}
	if _, err := Open(DefaultSettings(), store, nil, nil); err == nil || !strings.Contains(err.Error(), "back-up") {
		t.Errorf("Open = %v", err)
	}
}

func TestFullTotalsRefuseNoPublisherForASessionInAnotherPartition(t *testing.T) {
	withTrio(t, func(tr trio) {
		tr.subscribe(tr[0].connected("fleet/~d"), private("topic:1", 1))
		tr[1].ExchangeTotals(Totals{Messages: tr[1].settings.TotalMessages}, func(Totals) {})
		tr[1].send("topic:1", nil)
	})
}

func TestARefusedBriefTransactionLeavesNoLastingRecord(t *testing.T) {
	withTrio(t, func(tr trio) {
		b := tr[0].connected("fleet/~d").exactlyOnce(1, "topic:1")
		b.Refusal = wire.Fail(wire.Code_CODE_FORBIDDEN, "it has no grant")
		tr[0].Decide(b, nil, func(*wire.Failure) {})
		tr[0].sleep(briefWindow + 2*sweepInterval)
		if n := tr[0].store.count(dedupPrefix); n > 0 {
			t.Errorf("%d records are left", n)
		}
	})
}
