package queue

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

func withFixture(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) { test(newFixture(t, DefaultSettings())) })
}

func TestASelectorLooksAtEachMessageOnce(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		const backlog = 3 * maxBudget
		for range backlog {
			fx.send("queue:q", colored("green"))
		}
		fx.send("queue:q", colored("red"))
		if got := fx.grant("queue:q", 1, "color = 'red'", 100); len(got) != 1 {
			fx.Fatalf("%d deliveries, want the one behind the backlog", len(got))
		}
		for range 50 {
			fx.send("queue:q", colored("green"))
			fx.send("queue:q", colored("red"))
		}
		if len(fx.delivered) != 50 || fx.store.reads > backlog+2 {
			fx.Errorf("%d more deliveries, and %d reads of a backlog of %d", len(fx.delivered), fx.store.reads, backlog)
		}
	})
}

func TestWhatADisconnectionLostGoesToTheSameConsumer(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		fx.together("queue:q", nil, nil, nil)
		lost := fx.grant("queue:q", 1, "", 2)
		fx.grant("queue:q", 2, "", 10) // it has the third, and credit for more
		fx.Subscribe(self, &wire.Subscribe{Id: 1, To: "queue:q", Kept: 2}, nil, func(*wire.Answer) {})
		fx.sleep(0)
		if !slices.EqualFunc(fx.delivered, lost, func(a, b *wire.Envelope) bool { return proto.Equal(a, b) }) {
			fx.Fatalf("delivered %v, want %v again", fx.delivered, lost)
		}
	})
}

func TestTheGraceEndsOnTime(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		fx.send("queue:q", nil)
		fx.grant("queue:q", 1, "", 1)
		fx.Leave(self, false)
		fx.sleep(time.Second)
		fx.join() // back, but without that subscription
		fx.grant("queue:q", 2, "", 1)
		fx.sleep(fx.settings.Grace - time.Second - time.Millisecond)
		if len(fx.delivered) != 0 {
			fx.Fatal("delivered again within the grace")
		}
		fx.sleep(time.Millisecond)
		if len(fx.delivered) != 1 || fx.delivered[0].Deliveries != 2 {
			fx.Fatalf("at the end of the grace: %v", fx.delivered)
		}
	})
}

func TestTheGraceAfterARestartStartsOnceTheStoreIsLoaded(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		fx.send("queue:q", nil)
		fx.grant("queue:q", 1, "", 1)
		fx.stop()
		fx.store.loadTakes = fx.settings.Grace
		fx.open()
		fx.sleep(fx.settings.Grace - time.Second)
		if len(fx.grant("queue:q", 2, "", 1)) != 0 {
			fx.Error("the load used up the grace")
		}
	})
}

func TestAReplayedDeadLetterLivesAnew(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		fx.send("queue:q", &wire.Content{Ttl: 1000})
		for range fx.settings.Tries {
			fx.Settle(self, &wire.Settle{Subscription: 1, Outcome: wire.Outcome_OUTCOME_RECOVER, Tags: []uint64{fx.grant("queue:q", 1, "", 1)[0].Id}}, func() {})
		}
		fx.sleep(time.Minute)
		fx.Replay(Query{Done: func(*wire.QueuePage, *wire.Failure) {}})
		fx.sleep(999 * time.Millisecond)
		if len(fx.browse("queue:q")) != 1 {
			fx.Error("it expired on its way back")
		}
	})
}

func TestOnlyTheMessageThatCrashesConsumersBecomesADeadLetter(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		poison := fx.send("queue:q", nil)
		fx.send("queue:q", nil)
		for range fx.settings.Tries {
			fx.grant("queue:q", 1, "", 10)
			fx.Leave(self, true)
			fx.join()
		}
		if dead := fx.browse(name.DeadLetters); len(dead) != 1 || dead[0] != poison || len(fx.browse("queue:q")) != 1 {
			fx.Errorf("dead entries: %v", dead)
		}
		if int(fx.grant("queue:q", 1, "", 1)[0].Deliveries) >= fx.settings.Tries {
			fx.Error("the message behind it has no tries left")
		}
	})
}

func TestResendsAreRecognisedForTheStatedTime(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		resend := func() int {
			if failure := fx.enqueue("queue:q", 5, 0, nil); failure != nil {
				fx.Fatal(failure)
			}
			return len(fx.browse("queue:q"))
		}
		resend()
		if failure := fx.enqueue("queue:q", 7, 6, nil); failure.GetCode() != wire.Code_CODE_GAP {
			fx.Errorf("a send after one that was not stored: %v", failure)
		}
		fx.sleep(fx.settings.ResendWindow - time.Second)
		if resend() != 1 {
			fx.Error("a resend within the window was stored again")
		}
		fx.sleep(2 * sweepInterval)
		if fx.store.count(dedupPrefix) != 0 {
			fx.Error("the deduplication record outlived the window")
		}
	})
}

func TestAnIdleMailboxCostsNoMemoryAndConsumedMessagesNoRecords(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		fx.send("a", nil)
		tag := fx.grant("a", 1, "", 1)[0].Id
		fx.Settle(self, &wire.Settle{Subscription: 1, Outcome: wire.Outcome_OUTCOME_ACK, Tags: []uint64{tag}}, func() {})
		fx.Leave(self, false)
		fx.sleep(fx.settings.Grace)
		if len(fx.queues) != 1 || len(fx.clients)+fx.ready.Len()+fx.unavailable.Len() != 0 || fx.store.count(entryPrefix)+fx.store.count(messagePrefix) != 0 {
			fx.Errorf("left over: %v, %v, %v", fx.queues, fx.clients, fx.store.data)
		}
		fx.send("a", nil) // but it still exists
	})
}

func TestATemporaryQueueEndsWithItsOwnerAlsoAcrossARestart(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		const other = "b/~2"
		temporary := name.Temporary(name.Queue, other, 1)
		fx.Join(ClientOptions{Client: other, Sink: func([]byte) {}})
		fx.send(temporary, nil)
		fx.stop()
		fx.open()
		fx.send(temporary, nil)
		fx.sleep(fx.settings.Grace)
		if failure := fx.enqueue(temporary, 99, 0, nil); failure.GetCode() != wire.Code_CODE_NOBODY || fx.store.count(messagePrefix) != 0 {
			fx.Errorf("after the owner's grace: %v, and %d messages", failure, fx.store.count(messagePrefix))
		}
	})
}

func TestADamagedRecordIsReported(t *testing.T) {
	store := &mapStore{data: map[string][]byte{string(numberKey(entryPrefix, 1)): {0xff}}}
	if _, err := Open(DefaultSettings(), store, nil, nil); err == nil || !strings.Contains(err.Error(), "back-up") {
		t.Errorf("Open = %v", err)
	}
}

func TestWrongDeclarationsNameTheirKey(t *testing.T) {
	for want, d := range map[string]Declared{
		"declare[0].name: invalid": {Name: "queue:"},
		"a topic holds nothing":    {Name: "topic:t"},
		"durable:OWNER:NAME":       {Name: "queue:q", Topic: "topic:t"},
		"declare[0].topic":         {Name: "durable:a:d", Topic: "t"},
		"declare[0].selector":      {Name: "durable:a:d", Topic: "topic:t", Selector: "a =="},
	} {
		settings := DefaultSettings()
		settings.Declare = []Declared{d}
		if err := settings.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v, want %q", d, err, want)
		}
	}
}

func TestPropertiesThatNestTooDeeplyAreRefused(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		value := new(wire.Value)
		for depth := uint64(1); depth <= wire.MaxNesting+1; depth++ {
			value = &wire.Value{Kind: &wire.Value_Map{Map: &wire.MapBody{Entries: map[string]*wire.Value{"k": value}}}}
			failure := fx.enqueue("queue:q", depth, 0, &wire.Content{Properties: map[string]*wire.Value{"p": value}})
			if (failure != nil) != (depth > wire.MaxNesting) {
				t.Fatalf("at depth %d: %v", depth, failure)
			}
		}
	})
}

func TestAConsumersOwnRetriesCannotOverflowTheCount(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		fx.send("queue:q", new(wire.Content))
		tag := fx.grant("queue:q", 1, "", 1)[0].Id
		fx.Settle(self, &wire.Settle{Subscription: 1, Tags: slices.Repeat([]uint64{tag}, 2*maxRetries), Outcome: wire.Outcome_OUTCOME_RETRY}, func() {})
		fx.highest = 0 // It resumes as if it had received nothing.
		if again := fx.grant("queue:q", 1, "", 1); len(again) != 1 || again[0].Deliveries != maxRetries {
			t.Errorf("it is sent again as %v", again)
		}
	})
}
