package queue

import (
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

func TestAMessagesWayThroughAQueueAllocatesLittle(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		const burst, most = 256, 13
		content := (&codec.Content{Body: make([]byte, 128)}).Append(nil)
		acks, acknowledged := &wire.Settle{Subscription: 1, Outcome: wire.Outcome_OUTCOME_ACK}, 0
		fx.Leave(self, false)
		fx.Join(ClientOptions{Client: self, Sink: func(envelope []byte) {
			var m codec.Envelope
			_ = m.Parse(envelope) // or its tag is wrong, and it stays
			acks.Tags = append(acks.Tags, m.ID)
		}})
		fx.grant("queue:q", 1, "", burst)
		each := testing.AllocsPerRun(20, func() {
			held := make(chan struct{})
			fx.submit(func() { <-held }) // so that the burst is one turn
			for range burst {
				fx.lastID++
				m, _ := NewMessage("a", "queue:q", "id", content, time.Now())
				fx.Enqueue(&Batch{Client: self, Chain: "queue:q", ID: fx.lastID, Messages: []*Message{m}}, func(*wire.Failure) {})
			}
			close(held)
			synctest.Wait()
			fx.Settle(self, acks, func() {})
			fx.Credit(self, 1, burst, func() {})
			synctest.Wait()
			acknowledged, acks.Tags = acknowledged+len(acks.Tags), acks.Tags[:0]
		}) / burst
		fx.Log(each)
		if each > most || acknowledged != int(fx.lastID) || fx.total.messages != 0 {
			fx.Errorf("%.1f allocations a message, want at most %d; %d of %d consumed", each, most, acknowledged, fx.lastID)
		}
	})
}

func TestAnEntryStaysSmall(t *testing.T) {
	if size := unsafe.Sizeof(entry{}); size > 48 {
		t.Errorf("%d bytes; a backlog of a million has room for 48", size)
	}
}

// A slowStore takes a millisecond for each commit.
type slowStore struct {
	*mapStore
	commits int
}

func (s *slowStore) Commit(writes []Write, sync bool) error {
	s.commits++
	time.Sleep(time.Millisecond)
	return s.mapStore.Commit(writes, sync)
}

func TestATurnWaitsForTheSendersJustAnsweredButNotForLong(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		store, answers := &slowStore{mapStore: fx.store}, make(chan struct{}, 10)
		fx.submit(func() { fx.Engine.store = store })
		window := func(sends int, gap time.Duration) (commits int, took time.Duration) {
			before, began := store.commits, time.Now()
			for range sends {
				m, _ := NewMessage("a", "queue:q", "id", nil, time.Now())
				fx.lastID++
				fx.Enqueue(&Batch{Client: self, ID: fx.lastID, Messages: []*Message{m}}, func(*wire.Failure) { answers <- struct{}{} })
				time.Sleep(gap)
			}
			for range sends {
				<-answers
			}
			return store.commits - before, time.Since(began)
		}
		fx.submit(func() { time.Sleep(time.Millisecond) })
		window(10, 0)
		if commits, took := window(10, 10*time.Microsecond); commits != 1 || took > 1100*time.Microsecond {
			fx.Errorf("a full window took %d commits and %v", commits, took)
		}
		if _, took := window(1, 0); took != 2*time.Millisecond {
			fx.Errorf("the first lone send took %v, want the time of two commits", took)
		}
		if _, took := window(1, 0); took != time.Millisecond {
			fx.Errorf("the next took %v, want the time of one", took)
		}
	})
}
