// Package costs counts what a connection and a message cost a gateway and its Agents
// together. The counts are the whole process's, so no test here is parallel.
package costs

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, secure, park bool) *testbed.Deployment {
	return testbed.Start(t, func(c *server.Settings) {
		c.Gateway.TLS = secure
		c.Gateway.Park = park
	})
}

func reuseMessages(c *agent.Config) { c.ReuseMessages = true }

func withAndWithoutTLS(t *testing.T, test func(*testbed.Deployment)) {
	t.Run("plain", func(t *testing.T) { test(start(t, false, true)) })
	t.Run("tls", func(t *testing.T) { test(start(t, true, true)) })
}

// serverLabel marks the server's goroutines in profiles. A goroutine inherits its creator's labels.
const serverLabel = "server"

// serverGoroutines counts the goroutines that the server of this test has started. It goes by
// their profiler label, so it does not depend on the name of any function.
func serverGoroutines(t *testing.T) (total int) {
	var profile strings.Builder
	rig.Check(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	_, stacks, _ := strings.Cut(profile.String(), "\n") // after the heading
	for stack := range strings.SplitSeq(stacks, "\n\n") {
		if strings.Contains(stack, fmt.Sprintf("%q:%q", serverLabel, t.Name())) {
			count, _, _ := strings.Cut(stack, " ")
			total += rig.Must(strconv.Atoi(count))
		}
	}
	if total == 0 {
		t.Fatalf("no goroutine has the server's label:\n%s", &profile)
	}
	return total
}

// restingGoroutines returns the server's count of goroutines once that has stopped changing.
func restingGoroutines(t *testing.T) (count int) {
	const samples = 40
	unchanged := 0
	rig.Eventually(t, "the server is at rest", func() bool {
		unchanged++
		if now := serverGoroutines(t); now != count {
			count = now
			unchanged = 0
		}
		return unchanged == samples
	})
	return count
}

// baselineGoroutines includes those of the server's own clients, and those that it starts on first use.
func baselineGoroutines(t *testing.T, d *testbed.Deployment) int {
	first := d.Connect("first", testbed.Echo, reuseMessages)
	rig.Eventually(t, "the login server has joined", func() bool {
		servers, _ := first.Servers(d.Ctx)
		return len(servers) == 2
	})
	return restingGoroutines(t)
}

// The case without parking is the control: it shows that the count does see a connection's goroutine.
func TestAnIdleConnectionHasNoGoroutineUnlessParkingIsOff(t *testing.T) {
	const connections = 8
	for _, c := range []struct{ secure, park bool }{{false, true}, {true, true}, {true, false}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			var d *testbed.Deployment
			pprof.Do(t.Context(), pprof.Labels(serverLabel, t.Name()), func(context.Context) { d = start(t, c.secure, c.park) })
			baseline := baselineGoroutines(t, d)

			var agents []*agent.Agent
			for i := range connections {
				agents = append(agents, d.Connect(fmt.Sprint("cam", i), testbed.Echo, reuseMessages))
			}
			for range 2 {
				for i := 0; i < connections; i += 2 {
					for range 100 { // which makes both connections busy
						_, err := agents[i].Request(d.Ctx, agents[i+1].Name(), agent.Text("hello"))
						rig.Check(t, err)
					}
				}
				if c.park && runtime.GOOS == "linux" {
					rig.Eventually(t, "the connections are parked", func() bool { return serverGoroutines(t) <= baseline })
				} else if added := restingGoroutines(t) - baseline; added < connections {
					t.Errorf("%d goroutines for %d connections", added, connections)
				}
			}
		})
	}
}

// Each newcomer closes the connection of its name while that is parked, woken by its own traffic, or busy.
func TestConnectionsThatDisplaceEachOtherAllEnd(t *testing.T) {
	withAndWithoutTLS(t, func(d *testbed.Deployment) {
		var all sync.WaitGroup
		for n := range 4 {
			all.Go(func() {
				config := d.Config(&wire.Claims{Name: fmt.Sprint("cam", n)}, testbed.Handling(testbed.Echo), reuseMessages)
				var last *agent.Agent
				for round := range 25 {
					a, err := agent.Connect(d.Ctx, config)
					if err != nil {
						d.Error(err)
						return
					}
					d.Cleanup(a.Close)
					all.Go(func() {
						for range round % 3 * round {
							_, _ = a.Request(d.Ctx, a.Name(), nil) // it fails once a is displaced
						}
					})
					if last != nil {
						<-last.Done()
						if !errors.Is(last.Status().Err, agent.ErrReplaced) {
							d.Errorf("a displaced Agent ended with %v", last.Status().Err)
						}
					}
					last = a
				}
			})
		}
		all.Wait()
	})
}
