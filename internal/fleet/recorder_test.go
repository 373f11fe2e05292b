package fleet

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/pkg/wire"
)

// An outageRouter has the name "cut-off" in a partition that has no owner at first, and all others in one that has.
type outageRouter struct {
	start  time.Time
	outage time.Duration

	mu      sync.Mutex
	stored  map[string]time.Duration // when, by name and kind
	largest int                      // the most trackers in one call
}

func (*outageRouter) PartitionOf(name string) int  { return map[string]int{"cut-off": 1}[name] }
func (*outageRouter) CheckUpgraded() *wire.Failure { return nil }

func (r *outageRouter) CallPartition(call *registrypb.RegistryCall, answer AnswerFunc) {
	if call.Partition == 1 && time.Since(r.start) < r.outage {
		answer(nil)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.largest = max(r.largest, len(call.GetAppend().Trackers))
	for _, update := range call.GetAppend().Trackers {
		r.stored[update.Name+" state"] = time.Since(r.start)
	}
	for _, chunk := range call.GetAppend().Chunks {
		r.stored[chunk.Name+" event"] = time.Since(r.start)
	}
	answer(new(registrypb.RegistryAnswer))
}

// record runs a Recorder for some minutes of a fake clock.
func record(t *testing.T, router *outageRouter, use func(*Recorder)) {
	synctest.Test(t, func(t *testing.T) {
		router.start = time.Now()
		router.stored = make(map[string]time.Duration)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		r := NewHost(Settings{HistoryBytes: 1 << 20}, slog.New(slog.DiscardHandler), nil).NewRecorder(NewDirectory(ctx, router))
		var running sync.WaitGroup
		running.Go(func() { _ = r.Run(ctx) }) // It never fails.
		use(r)
		running.Wait()
	})
}

func track(r *Recorder, name string) {
	r.Track(&Tracker{Name: name, State: func() *registrypb.TrackerUpdate { return &registrypb.TrackerUpdate{Name: name} }})
}

func TestAPartitionWithoutAnOwnerGetsItsEventsLaterAndDelaysNoOther(t *testing.T) {
	router := &outageRouter{outage: time.Minute}
	record(t, router, func(r *Recorder) {
		for _, name := range []string{"cut-off", "van"} {
			r.Add(&wire.HistoryRecord{Name: name, Kind: wire.HistoryKind_HISTORY_KIND_EVENT})
			track(r, name)
			r.Expedite(name)
			r.AfterStored(name, time.Hour, func() {
				router.mu.Lock()
				defer router.mu.Unlock()
				router.stored[name+" waiter"] = time.Since(router.start)
			})
			synctest.Wait()
		}
	})
	for _, what := range []string{"event", "state", "waiter"} {
		if at := router.stored["cut-off "+what]; at < time.Minute || at > 62*time.Second {
			t.Errorf("the %s of the partition without an owner is done after %v, want a minute", what, at)
		}
		if at, done := router.stored["van "+what]; !done || at > 0 {
			t.Errorf("the other partition's %s is done (%v) after %v, want at once", what, done, at)
		}
	}
}

func TestALargeFleetIsStoredInSmallRounds(t *testing.T) {
	const size = 10_000
	router := new(outageRouter)
	record(t, router, func(r *Recorder) {
		for i := range size {
			track(r, fmt.Sprint(i))
		}
	})
	if last := router.stored[fmt.Sprint(size-1, " state")]; len(router.stored) != size || router.largest > 200 || last > 5*time.Second {
		t.Errorf("%d trackers were stored, up to %d at a time, the last after %v", len(router.stored), router.largest, last)
	}
}

func TestAnOutdatedOrPartialUpdateErasesNothing(t *testing.T) {
	withFixture(t, func(f *fixture) {
		update := func(u *registrypb.TrackerUpdate) *registrypb.TrackerUpdate {
			u.Name = "van"
			chunks := &registrypb.HistoryChunks{Trackers: []*registrypb.TrackerUpdate{u}}
			_, failure := f.askPartition(0, &registrypb.RegistryCall{Verb: &registrypb.RegistryCall_Append{Append: chunks}})
			answer, _ := f.LookUpTracker("van")
			if failure != nil || answer == nil {
				t.Fatal(failure)
			}
			return answer.Tracker
		}
		want := update(&registrypb.TrackerUpdate{
			Time:   20,
			State:  &wire.Tracker{Position: &wire.Position{Lat: 1}, Received: 20, Readings: []byte(`{"fuel":1}`), Fences: []string{"depot"}},
			Memory: &registrypb.TrackerMemory{Alarms: 1, Fences: []byte("inside")},
		})

		want.State.Sos = 10
		if got := update(&registrypb.TrackerUpdate{Time: 10, State: &wire.Tracker{Sos: 10}}); !proto.Equal(got, want) {
			t.Errorf("an outdated update leaves %v, want %v", got, want)
		}
		want.Time = 30
		want.Memory.Alarms = 0
		if got := update(&registrypb.TrackerUpdate{Time: 30, State: new(wire.Tracker), Partial: true}); !proto.Equal(got, want) {
			t.Errorf("a partial update leaves %v, want %v", got, want)
		}
	})
}
