package queue

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

func TestTheBudgetSettlesAtWhatATurnHasTimeFor(t *testing.T) {
	for _, c := range []struct {
		what         string
		unit, commit time.Duration
		least, most  int
	}{
		{"cheap work", 100 * time.Nanosecond, 0, maxBudget, maxBudget},
		{"costly work", 4 * time.Microsecond, 0, 200, 300},
		{"costly work on a slow disk", 4 * time.Microsecond, 10 * time.Millisecond, maxBudget, maxBudget},
		{"a machine that hardly runs", time.Second, 0, minBudget, minBudget},
	} {
		for _, start := range []int64{minBudget, maxBudget} {
			var p budgetController
			p.units.Store(start)
			for range 100 {
				full := p.units.Load()
				p.adjust(int(full), time.Duration(full)*c.unit, max(targetWorkTime, c.commit))
				p.adjust(1, time.Second, targetWorkTime) // A turn that did little says nothing of the budget.
			}
			if budget := int(p.units.Load()); budget < c.least || budget > c.most {
				t.Errorf("%s: from %d the budget went to %d, want %d to %d", c.what, start, budget, c.least, c.most)
			}
		}
	}
}

func TestTheFastestCommitIgnoresAPauseAndFollowsASlowerDisk(t *testing.T) {
	var b budgetController
	b.noteSyncedCommit(time.Millisecond)
	b.noteSyncedCommit(time.Second)
	if b.fastestCommit > 2*time.Millisecond {
		t.Errorf("after one pause it is %v", b.fastestCommit)
	}
	for range 100 {
		b.noteSyncedCommit(10 * time.Millisecond)
	}
	if b.fastestCommit != 10*time.Millisecond {
		t.Errorf("after 100 commits of 10ms it is %v", b.fastestCommit)
	}
}

func TestASmallDeliveryDoesNotWaitBehindManyLargeOnes(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		const subscriptions = 200
		fx.declareSubscriptions(subscriptions, "topic:t")
		var order []string
		fx.Join(ClientOptions{Client: "b/~2", Sink: func(encoded []byte) {
			var e wire.Envelope
			if err := proto.Unmarshal(encoded, &e); err != nil {
				fx.Error(err)
			}
			order = append(order, e.To)
		}})
		subscribe := func(id int, to string) {
			fx.Subscribe("b/~2", &wire.Subscribe{Id: uint64(id), To: to, Kept: wire.MaxPrefetch}, nil, func(*wire.Answer) {})
		}
		for n := range subscriptions {
			subscribe(n+1, fmt.Sprint("durable:a:", n))
		}
		subscribe(subscriptions+1, "queue:small")
		synctest.Wait()

		large, _ := proto.Marshal(&wire.Content{Body: make([]byte, 250<<10)})
		first, _ := NewMessage("a", "topic:t", wire.MessageID(1, 1), large, time.Now())
		second, _ := NewMessage("a", "queue:small", wire.MessageID(1, 2), nil, time.Now())
		fx.Enqueue(&Batch{Messages: []*Message{first}}, func(*wire.Failure) {
			fx.Enqueue(&Batch{Messages: []*Message{second}}, func(*wire.Failure) {})
		})
		synctest.Wait()
		if place := slices.Index(order, "queue:small"); len(order) != subscriptions+1 || place < 0 || place > subscriptions/4 {
			fx.Errorf("the small message is number %d of %d deliveries", place+1, len(order))
		}
	})
}
