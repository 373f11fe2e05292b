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
func withSteps(t *testing.T, test func(y *yard, step time.Duration, set func())) {
	for _, step := range wallclock.Steps {
		t.Run(step.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				y := &yard{T: t, settings: DefaultSettings(), store: &mapStore{data: make(map[string][]byte)}}
				var err error
				if y.Engine, err = Open(y.settings, y.store, func(*Message) {}, nil); err != nil {
					t.Fatal(err)
				}
				var offset atomic.Int64
				y.clock = func() time.Time { return wallclock.Stepped(time.Now(), time.Duration(offset.Load())) }
				ctx, stop := context.WithCancel(t.Context())
				var running sync.WaitGroup
				defer running.Wait()
				defer stop()
				running.Go(func() { _ = y.Engine.Run(ctx) }) // a mapStore never fails
				y.join()
				test(y, step, func() { offset.Store(int64(step)) })
			})
		})
	}
}

func TestAGraceLastsItsTimeThoughTheClockIsSet(t *testing.T) {
	withSteps(t, func(y *yard, _ time.Duration, set func()) {
		y.send("queue:q", new(wire.Content))
		y.grant("queue:q", 1, "", 1)
		y.Leave(self, false)
		y.sleep(time.Second)
		set()
		y.sleep(y.settings.Grace - time.Second - time.Millisecond)
		before := y.queues["queue:q"].held
		y.sleep(time.Millisecond)
		if before != 1 || y.queues["queue:q"].held != 0 {
			y.Errorf("%d held just before the grace ends, and %d at its end", before, y.queues["queue:q"].held)
		}
	})
}

func TestAResendIsKnownForItsWindowThoughTheClockIsSet(t *testing.T) {
	withSteps(t, func(y *yard, _ time.Duration, set func()) {
		y.send("queue:q", new(wire.Content))
		set()
		y.sleep(y.settings.ResendWindow - time.Minute)
		if failure := y.keep("queue:q", y.lastID, 0, new(wire.Content)); failure != nil || len(y.browse("queue:q")) != 1 {
			y.Errorf("after a resend: %v, and the queue holds %q", failure, y.browse("queue:q"))
		}
	})
}

func TestExpiriesAndDelaysFollowTheClockWithinAMinute(t *testing.T) {
	withSteps(t, func(y *yard, step time.Duration, set func()) {
		const wait = 30 * time.Minute
		y.send("queue:expiring", &wire.Content{Ttl: uint64(wait.Milliseconds())})
		y.send("queue:delayed", &wire.Content{Delay: uint64(wait.Milliseconds())})
		y.send("queue:plain", new(wire.Content))
		set()
		want := 0 // of the delayed that are ready
		if step > 0 {
			want = 1
		}
		time.Sleep(time.Minute) // with no call to wake the Engine
		synctest.Wait()
		if expiring, delayed := y.queues["queue:expiring"].ready, y.queues["queue:delayed"].ready; expiring != 1-want || delayed != want || len(y.browse("queue:plain")) != 1 {
			y.Errorf("ready: %d expiring and %d delayed; plain: %q", expiring, delayed, y.browse("queue:plain"))
		}
	})
}
