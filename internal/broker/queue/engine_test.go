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

func inYard(t *testing.T, test func(*yard)) {
	synctest.Test(t, func(t *testing.T) { test(newYard(t, DefaultSettings())) })
}

func TestASelectorLooksAtEachMessageOnce(t *testing.T) {
	inYard(t, func(y *yard) {
		const backlog = 3 * maxBudget
		for range backlog {
			y.send("queue:q", colored("green"))
		}
		y.send("queue:q", colored("red"))
		if got := y.grant("queue:q", 1, "color = 'red'", 100); len(got) != 1 {
			y.Fatalf("%d deliveries, want the one behind the backlog", len(got))
		}
		for range 50 {
			y.send("queue:q", colored("green"))
			y.send("queue:q", colored("red"))
		}
		if len(y.delivered) != 50 || y.store.reads > backlog+2 {
			y.Errorf("%d more deliveries, and %d reads of a backlog of %d", len(y.delivered), y.store.reads, backlog)
		}
	})
}

func TestWhatACutSwallowedGoesToTheSameConsumer(t *testing.T) {
	inYard(t, func(y *yard) {
		y.together("queue:q", nil, nil, nil)
		lost := y.grant("queue:q", 1, "", 2)
		y.grant("queue:q", 2, "", 10) // it has the third, and credit for more
		y.Subscribe(self, &wire.Subscribe{Id: 1, To: "queue:q", Kept: 2}, nil, func(*wire.Answer) {})
		y.sleep(0)
		if !slices.EqualFunc(y.delivered, lost, func(a, b *wire.Envelope) bool { return proto.Equal(a, b) }) {
			y.Fatalf("delivered %v, want %v again", y.delivered, lost)
		}
	})
}

func TestTheGraceEndsOnTime(t *testing.T) {
	inYard(t, func(y *yard) {
		y.send("queue:q", nil)
		y.grant("queue:q", 1, "", 1)
		y.Leave(self, false)
		y.sleep(time.Second)
		y.join() // back, but without that subscription
		y.grant("queue:q", 2, "", 1)
		y.sleep(y.settings.Grace - time.Second - time.Millisecond)
		if len(y.delivered) != 0 {
			y.Fatal("delivered again within the grace")
		}
		y.sleep(time.Millisecond)
		if len(y.delivered) != 1 || y.delivered[0].Deliveries != 2 {
			y.Fatalf("at the end of the grace: %v", y.delivered)
		}
	})
}

func TestTheGraceAfterARestartStartsOnceTheStoreIsLoaded(t *testing.T) {
	inYard(t, func(y *yard) {
		y.send("queue:q", nil)
		y.grant("queue:q", 1, "", 1)
		y.stop()
		y.store.loadTakes = y.settings.Grace
		y.open()
		y.sleep(y.settings.Grace - time.Second)
		if len(y.grant("queue:q", 2, "", 1)) != 0 {
			y.Error("the load used up the grace")
		}
	})
}

func TestAReplayedDeadLetterLivesAnew(t *testing.T) {
	inYard(t, func(y *yard) {
		y.send("queue:q", &wire.Content{Ttl: 1000})
		for range y.settings.Tries {
			y.Settle(self, &wire.Settle{Subscription: 1, Outcome: wire.Outcome_OUTCOME_RECOVER, Tags: []uint64{y.grant("queue:q", 1, "", 1)[0].Id}}, func() {})
		}
		y.sleep(time.Minute)
		y.Replay(Query{Done: func(*wire.QueuePage, *wire.Failure) {}})
		y.sleep(999 * time.Millisecond)
		if len(y.browse("queue:q")) != 1 {
			y.Error("it expired on its way back")
		}
	})
}

func TestOnlyTheMessageThatCrashesConsumersBecomesADeadLetter(t *testing.T) {
	inYard(t, func(y *yard) {
		poison := y.send("queue:q", nil)
		y.send("queue:q", nil)
		for range y.settings.Tries {
			y.grant("queue:q", 1, "", 10)
			y.Leave(self, true)
			y.join()
		}
		if dead := y.browse(name.DeadLetters); len(dead) != 1 || dead[0] != poison || len(y.browse("queue:q")) != 1 {
			y.Errorf("dead letters: %v", dead)
		}
		if int(y.grant("queue:q", 1, "", 1)[0].Deliveries) >= y.settings.Tries {
			y.Error("the message behind it has no tries left")
		}
	})
}

func TestResendsAreRecognisedForTheStatedTime(t *testing.T) {
	inYard(t, func(y *yard) {
		resend := func() int {
			if failure := y.keep("queue:q", 5, 0, nil); failure != nil {
				y.Fatal(failure)
			}
			return len(y.browse("queue:q"))
		}
		resend()
		if failure := y.keep("queue:q", 7, 6, nil); failure.GetCode() != wire.Code_CODE_GAP {
			y.Errorf("a send after one that was not kept: %v", failure)
		}
		y.sleep(y.settings.ResendWindow - time.Second)
		if resend() != 1 {
			y.Error("a resend within the window was kept again")
		}
		y.sleep(2 * sweepEvery)
		if y.store.count(markPrefix) != 0 {
			y.Error("the mark outlived the window")
		}
	})
}

func TestAnIdleMailboxCostsNoMemoryAndConsumedMessagesNoRecords(t *testing.T) {
	inYard(t, func(y *yard) {
		y.send("a", nil)
		tag := y.grant("a", 1, "", 1)[0].Id
		y.Settle(self, &wire.Settle{Subscription: 1, Outcome: wire.Outcome_OUTCOME_ACK, Tags: []uint64{tag}}, func() {})
		y.Leave(self, false)
		y.sleep(y.settings.Grace)
		if len(y.queues) != 1 || len(y.clients)+y.ready.Len()+y.aside.Len() != 0 || y.store.count(entryPrefix)+y.store.count(messagePrefix) != 0 {
			y.Errorf("left over: %v, %v, %v", y.queues, y.clients, y.store.data)
		}
		y.send("a", nil) // but it still exists
	})
}

func TestATemporaryQueueEndsWithItsOwnerAlsoAcrossARestart(t *testing.T) {
	inYard(t, func(y *yard) {
		const other = "b/~2"
		temporary := name.Temporary(name.Queue, other, 1)
		y.Join(ClientOptions{Client: other, Sink: func([]byte) {}})
		y.send(temporary, nil)
		y.stop()
		y.open()
		y.send(temporary, nil)
		y.sleep(y.settings.Grace)
		if failure := y.keep(temporary, 99, 0, nil); failure.GetCode() != wire.Code_CODE_NOBODY || y.store.count(messagePrefix) != 0 {
			y.Errorf("after the owner's grace: %v, and %d messages", failure, y.store.count(messagePrefix))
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
