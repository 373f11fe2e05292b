package queue

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/testkit/wallclock"
	"github.com/mooring/mooring/pkg/wire"
)

// withSteps runs a test for each of the steps, on an Engine whose wall clock set moves by it.
func withSteps(t *testing.T, test func(fx *fixture, step time.Duration, set func())) {
	for _, step := range wallclock.Steps {
		t.Run(step.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fx := &fixture{T: t, settings: DefaultSettings(), store: &mapStore{data: make(map[string][]byte)}}
				var err error
				if fx.Engine, err = Open(fx.settings, fx.store, func(*Message) {}, nil); err != nil {
					t.Fatal(err)
				}
				var offset atomic.Int64
				fx.clock = func() time.Time { return wallclock.Stepped(time.Now(), time.Duration(offset.Load())) }
				ctx, stop := context.WithCancel(t.Context())
				var running sync.WaitGroup
				defer running.Wait()
				defer stop()
				running.Go(func() { _ = fx.Engine.Run(ctx) }) // a mapStore never fails
				fx.join()
				test(fx, step, func() { offset.Store(int64(step)) })
			})
		})
	}
}

func TestAGraceLastsItsTimeThoughTheClockIsSet(t *testing.T) {
	withSteps(t, func(fx *fixture, _ time.Duration, set func()) {
		fx.send("queue:q", new(wire.Content))
		fx.grant("queue:q", 1, "", 1)
		fx.Leave(self, false)
		fx.sleep(time.Second)
		set()
		fx.sleep(fx.settings.Grace - time.Second - time.Millisecond)
		before := fx.queues["queue:q"].held
		fx.sleep(time.Millisecond)
		if before != 1 || fx.queues["queue:q"].held != 0 {
			fx.Errorf("%d held just before the grace ends, and %d at its end", before, fx.queues["queue:q"].held)
		}
	})
}

func TestAResendIsKnownForItsWindowThoughTheClockIsSet(t *testing.T) {
	withSteps(t, func(fx *fixture, _ time.Duration, set func()) {
		fx.send("queue:q", new(wire.Content))
		set()
		fx.sleep(fx.settings.ResendWindow - time.Minute)
		if failure := fx.enqueue("queue:q", fx.lastID, 0, new(wire.Content)); failure != nil || len(fx.browse("queue:q")) != 1 {
			fx.Errorf("after a resend: %v, and the queue holds %q", failure, fx.browse("queue:q"))
		}
	})
}

func TestExpiriesAndDelaysFollowTheClockWithinAMinute(t *testing.T) {
	withSteps(t, func(fx *fixture, step time.Duration, set func()) {
		const wait = 30 * time.Minute
		fx.send("queue:expiring", &wire.Content{Ttl: uint64(wait.Milliseconds())})
		fx.send("queue:delayed", &wire.Content{Delay: uint64(wait.Milliseconds())})
		fx.send("queue:plain", new(wire.Content))
		set()
		want := 0 // of the delayed that are ready
		if step > 0 {
			want = 1
		}
		time.Sleep(time.Minute) // with no call to wake the Engine
		synctest.Wait()
		if expiring, delayed := fx.queues["queue:expiring"].ready, fx.queues["queue:delayed"].ready; expiring != 1-want || delayed != want || len(fx.browse("queue:plain")) != 1 {
			fx.Errorf("ready: %d expiring and %d delayed; plain: %q", expiring, delayed, fx.browse("queue:plain"))
		}
	})
}

func TestAWaitThatAConsumerChoseIsNotProlongedByAClockThatIsSet(t *testing.T) {
	withSteps(t, func(fx *fixture, step time.Duration, set func()) {
		const wait = 10 * time.Minute
		fx.send("queue:q", new(wire.Content))
		tag := fx.grant("queue:q", 1, "", 2)[0].Id
		rejection := &wire.Settle{Subscription: 1, Tags: []uint64{tag}, Outcome: wire.Outcome_OUTCOME_REJECT, Delay: new(uint64(wait.Milliseconds()))}
		fx.Settle(self, rejection, func() {})
		fx.sleep(time.Second)
		set()
		fx.sleep(wait / 2)
		if early := fx.takeDelivered(); step < 0 && len(early) > 0 {
			fx.Error("it comes again before its time")
		}
		fx.sleep(wait)
		if fx.queues["queue:q"].held != 1 {
			fx.Error("it has not come again")
		}
	})
}
