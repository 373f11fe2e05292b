package queue

import (
	"fmt"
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
			inYard(t, func(y *yard) {
				const consumers, messages = 200, 10_000
				y.stop()
				y.cached = cacheBytes
				y.open()
				var contents []*wire.Content
				for n := range messages {
					contents = append(contents, forDevice(n%consumers, time.Minute))
				}
				y.together("queue:q", contents...)
				for n := range consumers {
					y.grant("queue:q", uint64(n+1), fmt.Sprintf(format, n), 1)
				}
				y.send("queue:q", forDevice(-1, 0)) // Every search now passes the delayed ones.
				for n := range consumers {
					y.grant("queue:q", uint64(n+1), fmt.Sprintf(format, n), 0)
				}
				before := liveHeap()
				y.sleep(time.Minute)
				if each := (liveHeap() - before) / messages; each > 500 {
					y.Errorf("each message has taken %d bytes more", each)
				}
				if got := y.grant("queue:q", 8, fmt.Sprintf(format, 7), 1000); len(got) != messages/consumers {
					y.Errorf("one consumer got %d messages", len(got))
				}
			})
		})
	}
}

func TestConsumersThatWaitForDifferentValuesReadABacklogOnce(t *testing.T) {
	inYard(t, func(y *yard) {
		const consumers, messages = 100, 2000
		for n := range messages {
			y.send("queue:q", forDevice(n%(messages/2), 0))
		}
		for n := range consumers {
			if got := y.grant("queue:q", uint64(n+1), fmt.Sprintf("dev = %d AND JMSPriority > 0", n), 10); len(got) != 2 {
				y.Fatalf("consumer %d got %d messages", n, len(got))
			}
		}
		if y.store.reads > messages+4*consumers {
			y.Errorf("%d reads of a backlog of %d", y.store.reads, messages)
		}
	})
}

func TestASearchKeepsItsOrderWhenMoreComeBackThanItRemembers(t *testing.T) {
	for _, filter := range []string{"color = 'red'", "color LIKE 'r%'"} {
		inYard(t, func(y *yard) {
			var contents []*wire.Content
			for n := range 8 * maxMatches {
				content := colored([]string{"red", "blue"}[n%2])
				content.Priority = new(uint32(n % 3))
				contents = append(contents, content)
			}
			y.together("queue:q", contents...)
			first := y.grant("queue:q", 1, filter, 1000)
			y.grant("queue:q", 1, filter, 0)
			release := &wire.Settle{Subscription: 1, Outcome: wire.Outcome_OUTCOME_RELEASE}
			for _, m := range slices.Backward(first) {
				release.Tags = append(release.Tags, m.Id)
			}
			y.Settle(self, release, func() {})
			synctest.Wait()
			again := y.grant("queue:q", 1, filter, 1000)
			sameMessage := func(a, b *wire.Envelope) bool { return a.MessageId == b.MessageId }
			if len(first) != 4*maxMatches || !slices.EqualFunc(first, again, sameMessage) {
				y.Errorf("%s: %d came at first, and %d again or in another order", filter, len(first), len(again))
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

func (y *yard) declareSubscriptions(count int, topic string) {
	y.stop()
	for n := range count {
		y.settings.Declare = append(y.settings.Declare, Declared{Name: fmt.Sprint("durable:a:", n), Topic: topic})
	}
	y.open()
}

func TestATopicsLargeMessageIsStoredOnceUntilItsLastCopyGoes(t *testing.T) {
	inYard(t, func(y *yard) {
		const subscriptions, size = 500, 250 << 10
		y.declareSubscriptions(subscriptions, "topic:t")
		y.send("topic:t", &wire.Content{Body: make([]byte, size)})
		y.send("topic:t", &wire.Content{Body: make([]byte, size), Transient: true})
		y.stop()
		y.open()
		if stored := y.store.bytes(); stored > 2*size || y.total.bytes > 2*size {
			y.Fatalf("%d bytes are stored and %d counted, for one message of %d", stored, y.total.bytes, size)
		}
		for n := range subscriptions - 1 {
			y.Purge(Query{Queue: fmt.Sprint("durable:a:", n), Done: func(*wire.QueuePage, *wire.Failure) {}})
		}
		y.stop()
		y.open()
		last := y.grant(fmt.Sprint("durable:a:", subscriptions-1), 1, "", 100)
		if len(last) != 1 || len(last[0].Content) < size {
			y.Fatalf("the last subscription got %d messages", len(last))
		}
		y.acknowledge(last)
		if stored := y.store.bytes(); stored > size/4 || y.total.bytes != 0 {
			y.Errorf("%d bytes are left, and the totals are %v", stored, y.total)
		}
	})
}

func TestForgottenSubscriptionsTogetherLeaveRoomForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := DefaultSettings()
		settings.MaxMessages, settings.TotalMessages = 1000, 2000
		y := newYard(t, settings)
		for n := range 4 {
			owner := fmt.Sprintf("owner%d/~1", n)
			y.Join(ClientOptions{Client: owner, Sink: func([]byte) {}})
			y.Subscribe(owner, &wire.Subscribe{Id: 1, To: name.Positions, Durable: "d"}, nil, func(*wire.Answer) {})
		}
		for range 1000 {
			y.send(name.Positions, nil)
		}
		y.together("queue:q", bodies(490, 1)...)
		for n := range 4 {
			if q := y.queues[fmt.Sprintf("durable:owner%d:d", n)]; q.size.messages+int64(q.missed) != 1000 || q.size.messages < 300 {
				y.Errorf("%s holds %d and has missed %d", q.name, q.size.messages, q.missed)
			}
		}
	})
}

func TestAResendGetsNoReceiptFromAMarkThatSkippedIt(t *testing.T) {
	inYard(t, func(y *yard) {
		for _, id := range [][2]uint64{{1, 0}, {5, 0}, {6, 5}} { // Number 3 never arrived.
			if failure := y.keep("queue:q", id[0], id[1], nil); failure != nil {
				y.Fatal(failure)
			}
		}
		y.stop()
		y.open()
		if failure := y.keep("queue:q", 3, 0, nil); failure.GetCode() != wire.Code_CODE_TIMEOUT {
			y.Errorf("the resend of one that was never kept is answered with %v", failure)
		}
		if failure := y.keep("queue:q", 7, 3, nil); failure.GetCode() != wire.Code_CODE_GAP {
			y.Errorf("the one after it is answered with %v", failure)
		}
		if failure := y.keep("queue:q", 5, 0, nil); failure != nil || len(y.browse("queue:q")) != 3 {
			y.Errorf("after the resend of one that was kept: %v, and %q", failure, y.browse("queue:q"))
		}
	})
}

func TestAResendIsKnownAmongIDsThatFollowEachOther(t *testing.T) {
	inYard(t, func(y *yard) {
		// A client that never names a previous sends three, and then all of them again.
		for _, id := range []uint64{7, 8, 9, 7, 8, 9} {
			if failure := y.keep("queue:q", id, 0, nil); failure != nil {
				y.Fatalf("number %d is answered with %v", id, failure)
			}
		}
		if held := y.browse("queue:q"); len(held) != 3 {
			y.Errorf("the queue holds %q", held)
		}
	})
}

func TestAResendIsKnownAfterARestartWithTheClockSet(t *testing.T) {
	for _, step := range []time.Duration{48 * time.Hour, -48 * time.Hour} {
		inYard(t, func(y *yard) {
			y.send("queue:q", nil)
			y.stop()
			y.wall = func() time.Time { return wallclock.Stepped(time.Now(), step) }
			y.open()
			y.sleep(y.settings.ResendWindow - time.Minute)
			if failure := y.keep("queue:q", y.lastID, 0, nil); failure != nil || len(y.browse("queue:q")) != 1 {
				y.Errorf("after a step of %v and a resend: %v, and the queue holds %q", step, failure, y.browse("queue:q"))
			}
			y.sleep(time.Hour)
			if y.store.count(markPrefix) != 0 {
				y.Errorf("after a step of %v the mark has outlived the window", step)
			}
		})
	}
}

func TestARejectedMessageComesAgainInTimeThoughTheClockIsSetBack(t *testing.T) {
	for _, restart := range []bool{false, true} {
		inYard(t, func(y *yard) {
			var ahead atomic.Int64
			ahead.Store(int64(48 * time.Hour))
			y.stop()
			y.wall = func() time.Time { return wallclock.Stepped(time.Now(), time.Duration(ahead.Load())) }
			y.open()
			y.send("queue:q", nil)
			y.send("queue:q", &wire.Content{Delay: uint64((72 * time.Hour).Milliseconds())})
			tag := y.grant("queue:q", 1, "", 1)[0].Id
			y.Settle(self, &wire.Settle{Subscription: 1, Outcome: wire.Outcome_OUTCOME_REJECT, Tags: []uint64{tag}}, func() {})
			synctest.Wait()
			if restart {
				y.stop()
				ahead.Store(0)
				y.open()
			}
			ahead.Store(0)
			y.sleep(2 * time.Hour)
			// The sender's delay is a date, and is still days away.
			if got := y.grant("queue:q", 2, "", 10); len(got) != 1 || got[0].Deliveries != 2 {
				y.Errorf("with restart %v, two hours later the consumer gets %v", restart, got)
			}
		})
	}
}

func TestACutUsesUpATryOnlyOfWhatWasWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := DefaultSettings()
		settings.Tries = 1
		y := newYard(t, settings)
		written := y.send("queue:written", nil)
		y.send("queue:unwritten", nil)
		tag := y.grant("queue:written", 1, "", 1)[0].Id
		y.grant("queue:unwritten", 2, "", 1)
		y.Leave(self, false, &wire.Cancel{Subscription: 1, After: tag}, &wire.Cancel{Subscription: 2})
		y.sleep(settings.Grace)
		if dead := y.browse(name.DeadLetters); !slices.Equal(dead, []string{written}) {
			y.Errorf("the dead letters are %q", dead)
		}
	})
}

func TestRepeatsAndNewMessagesWaitForRoomOnTheLink(t *testing.T) {
	inYard(t, func(y *yard) {
		ids := y.together("queue:q", bodies(10, MinWindow/2)...)
		y.grant("queue:q", 1, "", 15) // It gets five, which a cut swallows.
		y.Leave(self, false)
		y.window, y.highest = MinWindow, 0
		y.join()
		var got []string
		for delivered := y.grant("queue:q", 1, "", 1000); len(delivered) > 0; delivered, y.delivered = y.delivered, nil {
			if len(delivered) != 2 {
				y.Fatalf("%d deliveries in one window", len(delivered))
			}
			got = append(got, delivered[0].MessageId, delivered[1].MessageId)
			y.DeliveriesWritten(self, 2*MinWindow)
			synctest.Wait()
		}
		if !slices.Equal(got, ids) {
			y.Errorf("got %q, want %q", got, ids)
		}
	})
}

func TestAForgottenSubscriptionDoesNotFillItsOwnersOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := DefaultSettings()
		settings.MaxMessages, settings.TotalMessages = 400, 2000
		y := newYard(t, settings)
		for n, topic := range []string{name.Positions, name.Positions, name.Positions, "topic:orders"} {
			y.Subscribe(self, &wire.Subscribe{Id: uint64(n + 1), To: topic, Durable: fmt.Sprint(n)}, nil, func(*wire.Answer) {})
		}
		y.together(name.Positions, bodies(400, 1)...)
		y.send("topic:orders", nil)

		// With an ordinary topic its backlog counts against its owner, and no longer once it is deleted.
		y.Cancel(self, &wire.Cancel{Subscription: 1}, func() {})
		y.Subscribe(self, &wire.Subscribe{Id: 9, To: "topic:orders", Durable: "0"}, nil, func(*wire.Answer) {})
		y.Cancel(self, &wire.Cancel{Subscription: 9}, func() {})
		synctest.Wait()
		with := y.accounts["a"].Messages
		y.Delete(Query{Queue: "durable:a:0", Done: func(*wire.QueuePage, *wire.Failure) {}})
		synctest.Wait()
		if without := y.accounts["a"].Messages; with != 401 || without != 1 {
			y.Errorf("the account has %d messages with it, and %d without", with, without)
		}
	})
}

func TestABodyOutlivesAFirstCopyThatIsDroppedAtOnce(t *testing.T) {
	inYard(t, func(y *yard) {
		y.settings.Declare = []Declared{{Name: "durable:a:-small", Topic: "topic:t", MaxBytes: 1, DropOldest: true}}
		y.declareSubscriptions(1, "topic:t")
		content, _ := proto.Marshal(&wire.Content{Body: make([]byte, minSaving)})
		m, _ := NewMessage("a", "topic:t", "id", content, time.Now())
		y.Enqueue(&Batch{Messages: []*Message{m}, promised: true}, func(*wire.Failure) {})
		y.stop()
		y.open()
		if got := y.grant("durable:a:0", 1, "", 10); len(got) != 1 {
			y.Errorf("the other subscription got %d messages", len(got))
		}
	})
}
