package queue

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/wallclock"
	"github.com/mooring/mooring/pkg/wire"
)

func forDevice(n int, delay time.Duration) *wire.Content {
	return &wire.Content{Delay: uint64(delay.Milliseconds()), Properties: map[string]*wire.Value{"dev": {Kind: &wire.Value_Integer{Integer: int64(n)}}}}
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestMemoryFollowsMessagesPlusConsumersWhenDelaysEndTogether(t *testing.T) {
	for _, format := range []string{"dev = %d", "dev BETWEEN %d AND %[1]d"} {
		t.Run(format, func(t *testing.T) {
			withFixture(t, func(fx *fixture) {
				const consumers, messages = 200, 10_000
				fx.stop()
				fx.cached = cacheBytes
				fx.open()
				var contents []*wire.Content
				for n := range messages {
					contents = append(contents, forDevice(n%consumers, time.Minute))
				}
				fx.together("queue:q", contents...)
				for n := range consumers {
					fx.grant("queue:q", uint64(n+1), fmt.Sprintf(format, n), 1)
				}
				fx.send("queue:q", forDevice(-1, 0)) // Every search now passes the delayed ones.
				for n := range consumers {
					fx.grant("queue:q", uint64(n+1), fmt.Sprintf(format, n), 0)
				}
				before := liveHeap()
				fx.sleep(time.Minute)
				if each := (liveHeap() - before) / messages; each > 500 {
					fx.Errorf("each message has taken %d bytes more", each)
				}
				if got := fx.grant("queue:q", 8, fmt.Sprintf(format, 7), 1000); len(got) != messages/consumers {
					fx.Errorf("one consumer got %d messages", len(got))
				}
			})
		})
	}
}

func TestConsumersThatWaitForDifferentValuesReadABacklogOnce(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		const consumers, messages = 100, 2000
		for n := range messages {
			fx.send("queue:q", forDevice(n%(messages/2), 0))
		}
		for n := range consumers {
			if got := fx.grant("queue:q", uint64(n+1), fmt.Sprintf("dev = %d AND JMSPriority > 0", n), 10); len(got) != 2 {
				fx.Fatalf("consumer %d got %d messages", n, len(got))
			}
		}
		if fx.store.reads > messages+4*consumers {
			fx.Errorf("%d reads of a backlog of %d", fx.store.reads, messages)
		}
	})
}

func TestASearchKeepsItsOrderWhenMoreComeBackThanItRemembers(t *testing.T) {
	for _, filter := range []string{"color = 'red'", "color LIKE 'r%'"} {
		withFixture(t, func(fx *fixture) {
			var contents []*wire.Content
			for n := range 8 * maxMatches {
				content := colored([]string{"red", "blue"}[n%2])
				content.Priority = new(uint32(n % 3))
				contents = append(contents, content)
			}
			fx.together("queue:q", contents...)
			first := fx.grant("queue:q", 1, filter, 1000)
			fx.grant("queue:q", 1, filter, 0)
			release := &wire.Settle{Subscription: 1, Outcome: wire.Outcome_OUTCOME_RELEASE}
			for _, m := range slices.Backward(first) {
				release.Tags = append(release.Tags, m.Id)
			}
			fx.Settle(self, release, func() {})
			synctest.Wait()
			again := fx.grant("queue:q", 1, filter, 1000)
			sameMessage := func(a, b *wire.Envelope) bool { return a.MessageId == b.MessageId }
			if len(first) != 4*maxMatches || !slices.EqualFunc(first, again, sameMessage) {
				fx.Errorf("%s: %d came at first, and %d again or in another order", filter, len(first), len(again))
			}
		})
	}
}

func (s *mapStore) bytes() (n int) {
	for _, value := range s.data {
		n += len(value)
	}
	return n
}

func (fx *fixture) declareSubscriptions(count int, topic string) {
	fx.stop()
	for n := range count {
		fx.settings.Declare = append(fx.settings.Declare, Declared{Name: fmt.Sprint("durable:a:", n), Topic: topic})
	}
	fx.open()
}

func TestATopicsLargeMessageIsStoredOnceUntilItsLastCopyGoes(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		const subscriptions, size = 500, 250 << 10
		fx.declareSubscriptions(subscriptions, "topic:t")
		fx.send("topic:t", &wire.Content{Body: make([]byte, size)})
		fx.send("topic:t", &wire.Content{Body: make([]byte, size), Transient: true})
		fx.stop()
		fx.open()
		if stored := fx.store.bytes(); stored > 2*size || fx.total.bytes > 2*size {
			fx.Fatalf("%d bytes are stored and %d counted, for one message of %d", stored, fx.total.bytes, size)
		}
		for n := range subscriptions - 1 {
			fx.Purge(Query{Queue: fmt.Sprint("durable:a:", n), Done: func(*wire.QueuePage, *wire.Failure) {}})
		}
		fx.stop()
		fx.open()
		last := fx.grant(fmt.Sprint("durable:a:", subscriptions-1), 1, "", 100)
		if len(last) != 1 || len(last[0].Content) < size {
			fx.Fatalf("the last subscription got %d messages", len(last))
		}
		fx.acknowledge(last)
		if stored := fx.store.bytes(); stored > size/4 || fx.total.bytes != 0 {
			fx.Errorf("%d bytes are left, and the totals are %v", stored, fx.total)
		}
	})
}

func TestForgottenSubscriptionsTogetherLeaveCapacityForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := DefaultSettings()
		settings.MaxMessages, settings.TotalMessages = 1000, 2000
		fx := newFixture(t, settings)
		for n := range 4 {
			owner := fmt.Sprintf("owner%d/~1", n)
			fx.Join(ClientOptions{Client: owner, Sink: func([]byte) {}})
			fx.Subscribe(owner, &wire.Subscribe{Id: 1, To: name.Positions, Durable: "d"}, nil, func(*wire.Answer) {})
		}
		for range 1000 {
			fx.send(name.Positions, nil)
		}
		fx.together("queue:q", bodies(490, 1)...)
		for n := range 4 {
			if q := fx.queues[fmt.Sprintf("durable:owner%d:d", n)]; q.size.messages+int64(q.missed) != 1000 || q.size.messages < 300 {
				fx.Errorf("%s holds %d and has missed %d", q.name, q.size.messages, q.missed)
			}
		}
	})
}

func TestAResendGetsNoReceiptFromADedupRecordThatSkippedIt(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		for _, id := range [][2]uint64{{1, 0}, {5, 0}, {6, 5}} { // Number 3 never arrived.
			if failure := fx.enqueue("queue:q", id[0], id[1], nil); failure != nil {
				fx.Fatal(failure)
			}
		}
		fx.stop()
		fx.open()
		if failure := fx.enqueue("queue:q", 3, 0, nil); failure.GetCode() != wire.Code_CODE_TIMEOUT {
			fx.Errorf("the resend of one that was never stored is answered with %v", failure)
		}
		if failure := fx.enqueue("queue:q", 7, 3, nil); failure.GetCode() != wire.Code_CODE_GAP {
			fx.Errorf("the one after it is answered with %v", failure)
		}
		if failure := fx.enqueue("queue:q", 5, 0, nil); failure != nil || len(fx.browse("queue:q")) != 3 {
			fx.Errorf("after the resend of one that was stored: %v, and %q", failure, fx.browse("queue:q"))
		}
	})
}

func TestAResendIsKnownAmongIDsThatFollowEachOther(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		// A client that never names a previous sends three, and then all of them again.
		for _, id := range []uint64{7, 8, 9, 7, 8, 9} {
			if failure := fx.enqueue("queue:q", id, 0, nil); failure != nil {
				fx.Fatalf("number %d is answered with %v", id, failure)
			}
		}
		if held := fx.browse("queue:q"); len(held) != 3 {
			fx.Errorf("the queue holds %q", held)
		}
	})
}

func TestAResendIsKnownAfterARestartWithTheClockSet(t *testing.T) {
	for _, step := range []time.Duration{48 * time.Hour, -48 * time.Hour} {
		withFixture(t, func(fx *fixture) {
			fx.send("queue:q", nil)
			fx.stop()
			fx.wall = func() time.Time { return wallclock.Stepped(time.Now(), step) }
			fx.open()
			fx.sleep(fx.settings.ResendWindow - time.Minute)
			if failure := fx.enqueue("queue:q", fx.lastID, 0, nil); failure != nil || len(fx.browse("queue:q")) != 1 {
				fx.Errorf("after a step of %v and a resend: %v, and the queue holds %q", step, failure, fx.browse("queue:q"))
			}
			fx.sleep(time.Hour)
			if fx.store.count(dedupPrefix) != 0 {
				fx.Errorf("after a step of %v the deduplication record has outlived the window", step)
			}
		})
	}
}

func TestARejectedMessageComesAgainInTimeThoughTheClockIsSetBack(t *testing.T) {
	for _, restart := range []bool{false, true} {
		withFixture(t, func(fx *fixture) {
			var ahead atomic.Int64
			ahead.Store(int64(48 * time.Hour))
			fx.stop()
			fx.wall = func() time.Time { return wallclock.Stepped(time.Now(), time.Duration(ahead.Load())) }
			fx.open()
			fx.send("queue:q", nil)
			fx.send("queue:q", &wire.Content{Delay: uint64((72 * time.Hour).Milliseconds())})
			tag := fx.grant("queue:q", 1, "", 1)[0].Id
			fx.Settle(self, &wire.Settle{Subscription: 1, Outcome: wire.Outcome_OUTCOME_REJECT, Tags: []uint64{tag}}, func() {})
			synctest.Wait()
			if restart {
				fx.stop()
				ahead.Store(0)
				fx.open()
			}
			ahead.Store(0)
			fx.sleep(2 * time.Hour)
			// The sender's delay is a date, and is still days away.
			if got := fx.grant("queue:q", 2, "", 10); len(got) != 1 || got[0].Deliveries != 2 {
				fx.Errorf("with restart %v, two hours later the consumer gets %v", restart, got)
			}
		})
	}
}

func TestADisconnectionUsesUpATryOnlyOfWhatWasWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := DefaultSettings()
		settings.Tries = 1
		fx := newFixture(t, settings)
		written := fx.send("queue:written", nil)
		fx.send("queue:unwritten", nil)
		tag := fx.grant("queue:written", 1, "", 1)[0].Id
		fx.grant("queue:unwritten", 2, "", 1)
		fx.Leave(self, false, &wire.Cancel{Subscription: 1, After: tag}, &wire.Cancel{Subscription: 2})
		fx.sleep(settings.Grace)
		if dead := fx.browse(name.DeadLetters); !slices.Equal(dead, []string{written}) {
			fx.Errorf("the dead entries are %q", dead)
		}
	})
}

func TestRetransmitsAndNewMessagesWaitForTheWindow(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		ids := fx.together("queue:q", bodies(10, MinWindow/2)...)
		fx.grant("queue:q", 1, "", 15) // It gets five, which are lost with the connection.
		fx.Leave(self, false)
		fx.window, fx.highest = MinWindow, 0
		fx.join()
		var got []string
		for delivered := fx.grant("queue:q", 1, "", 1000); len(delivered) > 0; delivered, fx.delivered = fx.delivered, nil {
			if len(delivered) != 2 {
				fx.Fatalf("%d deliveries in one window", len(delivered))
			}
			got = append(got, delivered[0].MessageId, delivered[1].MessageId)
			fx.DeliveriesWritten(self, 2*MinWindow)
			synctest.Wait()
		}
		if !slices.Equal(got, ids) {
			fx.Errorf("got %q, want %q", got, ids)
		}
	})
}

func TestAForgottenSubscriptionDoesNotFillItsOwnersOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := DefaultSettings()
		settings.MaxMessages, settings.TotalMessages = 400, 2000
		fx := newFixture(t, settings)
		for n, topic := range []string{name.Positions, name.Positions, name.Positions, "topic:orders"} {
			fx.Subscribe(self, &wire.Subscribe{Id: uint64(n + 1), To: topic, Durable: fmt.Sprint(n)}, nil, func(*wire.Answer) {})
		}
		fx.together(name.Positions, bodies(400, 1)...)
		fx.send("topic:orders", nil)

		// With an ordinary topic its backlog counts against its owner, and no longer once it is deleted.
		fx.Cancel(self, &wire.Cancel{Subscription: 1}, func() {})
		fx.Subscribe(self, &wire.Subscribe{Id: 9, To: "topic:orders", Durable: "0"}, nil, func(*wire.Answer) {})
		fx.Cancel(self, &wire.Cancel{Subscription: 9}, func() {})
		synctest.Wait()
		with := fx.accounts["a"].Messages
		fx.Delete(Query{Queue: "durable:a:0", Done: func(*wire.QueuePage, *wire.Failure) {}})
		synctest.Wait()
		if without := fx.accounts["a"].Messages; with != 401 || without != 1 {
			fx.Errorf("the account has %d messages with it, and %d without", with, without)
		}
	})
}

func TestABodyOutlivesAFirstCopyThatIsDroppedAtOnce(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		fx.settings.Declare = []Declared{{Name: "durable:a:-small", Topic: "topic:t", MaxBytes: 1, DropOldest: true}}
		fx.declareSubscriptions(1, "topic:t")
		content, _ := proto.Marshal(&wire.Content{Body: make([]byte, minSharedSaving)})
		m, _ := NewMessage("a", "topic:t", "id", content, time.Now())
		fx.Enqueue(&Batch{Messages: []*Message{m}, prechecked: true}, func(*wire.Failure) {})
		fx.stop()
		fx.open()
		if got := fx.grant("durable:a:0", 1, "", 10); len(got) != 1 {
			fx.Errorf("the other subscription got %d messages", len(got))
		}
	})
}

// A client sends to many destinations, and resends at random. The records that the Engine does not read must not matter.
func TestAResendIsKnownAmongManyChainsWhoseRecordsAreNotRead(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		const chains = 5 * highestBatchStep
		random := rand.New(rand.NewPCG(1, 1))
		latest := make(map[string]uint64) // the ID of each chain's last message
		var lastID uint64
		send := func() {
			to := fmt.Sprint("queue:", random.IntN(chains))
			lastID++
			if failure := fx.enqueue(to, lastID, 0, new(wire.Content)); failure != nil {
				t.Fatal(failure)
			}
			latest[to] = lastID
		}
		resend := func() {
			to := fmt.Sprint("queue:", random.IntN(chains))
			if id := latest[to]; id != 0 && fx.enqueue(to, id, 0, new(wire.Content)) != nil {
				t.Fatalf("the resend of %d is refused", id)
			}
		}
		for range 10 {
			for range 200 {
				send()
			}
			fx.stop()
			fx.open()
			for range 20 { // The first of these meet the search half-way.
				resend()
				fx.sleep(sweepInterval) // which empties the cache
			}
			for range 20 {
				send()
				fx.sleep(sweepInterval)
				resend()
			}
		}
		if fx.total.messages != int64(lastID) {
			t.Errorf("%d messages were sent, and %d are stored", lastID, fx.total.messages)
		}

		before := fx.store.dedupReads
		send()
		if n := fx.store.dedupReads - before; n != 0 {
			t.Errorf("a new message takes %d reads", n)
		}
	})
}
