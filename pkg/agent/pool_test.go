package agent

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestThePoolIsBoundedAndKeepsEachSendersOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := newPool(t.Context(), 2), time.Now()
		var mu sync.Mutex
		order := make(map[string][]int)
		for i := range 3 {
			for _, sender := range []string{"a", "b", "c", "d"} {
				p.submit(laneKey{sender: sender}, func(context.Context) bool {
					time.Sleep(time.Second)
					mu.Lock()
					defer mu.Unlock()
					order[sender] = append(order[sender], i)
					return true
				})
			}
		}
		p.workers.Wait()
		if took := time.Since(began); took != 6*time.Second || len(p.lanes) != 0 || p.active != 0 {
			t.Errorf("12 tasks of 1 s on 2 workers took %v; %d lanes and %d workers are left", took, len(p.lanes), p.active)
		}
		for sender, got := range order {
			if !slices.Equal(got, []int{0, 1, 2}) {
				t.Errorf("%s: %v", sender, got)
			}
		}
	})
}

func TestAWaitingHandlerReleasesItsSlotButNotItsLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ran := newPool(t.Context(), 1), make(chan string, 3)
		p.submit(laneKey{sender: "a"}, func(ctx context.Context) bool {
			defer releaseSlot(ctx)()
			time.Sleep(time.Second)
			ran <- "first of a"
			return true
		})
		p.submit(laneKey{sender: "a"}, func(context.Context) bool { ran <- "second of a"; return true })
		p.submit(laneKey{}, func(context.Context) bool { ran <- "request"; return true })
		p.workers.Wait()
		if got := []string{<-ran, <-ran, <-ran}; !slices.Equal(got, []string{"request", "first of a", "second of a"}) || p.active != 0 {
			t.Errorf("ran %q, and %d workers are left", got, p.active)
		}
	})
}

func TestALongBatchLetsOtherLanesHaveTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, steps, stepsBefore := newPool(t.Context(), 1), 0, 0
		p.submit(laneKey{sender: "a"}, func(context.Context) bool {
			time.Sleep(time.Second)
			steps++
			return steps == 100
		})
		time.Sleep(2500 * time.Millisecond)
		p.submit(laneKey{sender: "b"}, func(context.Context) bool { stepsBefore = steps; return true })
		p.workers.Wait()
		if stepsBefore != 3 || steps != 100 {
			t.Errorf("b ran after %d of a's %d messages, want 3 of 100", stepsBefore, steps)
		}
	})
}

func TestTheAgentLinksNoServerLibrary(t *testing.T) {
	deps, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(deps), "protobuf") {
		t.Fatalf("go list: %v", err)
	}
	for _, heavy := range []string{"viper", "pebble", "nats", "prometheus", "memdb", "golang/geo"} {
		if strings.Contains(string(deps), heavy) {
			t.Errorf("pkg/agent links %s", heavy)
		}
	}
}
