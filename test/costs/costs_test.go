// Package costs counts what a link and a message cost a gateway and its Agents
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

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/serverrig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type site struct {
	*testing.T
	ctx      context.Context
	key      *token.Key
	settings server.Settings
	address  string
}

func newSite(t *testing.T, secure, park bool) *site {
	s := &site{T: t, ctx: rig.Context(t), key: token.NewKey()}
	s.settings = serverrig.Settings(t, s.key)
	s.settings.Gateway.TLS, s.settings.Gateway.Park = secure, park
	running, _ := serverrig.Start(t, s.settings, nil)
	s.address = running.Addresses().Gateway.String()
	return s
}

func (s *site) config(name string, handler agent.Handler) agent.Config {
	return agent.Config{
		Token: serverrig.Token(s.key, &wire.Claims{Name: name}), Gateways: []string{s.address}, NoLogin: true, NoTLS: !s.settings.Gateway.TLS,
		Handlers: map[string]agent.Handler{"*": handler}, ReuseMessages: true,
	}
}

func (s *site) connect(name string, handler agent.Handler) *agent.Agent {
	a, err := agent.Connect(s.ctx, s.config(name, handler))
	rig.Check(s, err)
	s.Cleanup(a.Close)
	return a
}

func echo(_ context.Context, m *agent.Message) (*agent.Message, error) { return m, nil }

func withAndWithoutTLS(t *testing.T, test func(*site)) {
	t.Run("plain", func(t *testing.T) { test(newSite(t, false, true)) })
	t.Run("tls", func(t *testing.T) { test(newSite(t, true, true)) })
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

// The case without parking is the control: it shows that the count does see a connection's goroutine.
func TestAnIdleConnectionHasNoGoroutineUnlessParkingIsOff(t *testing.T) {
	const connections = 8
	for _, c := range []struct{ secure, park bool }{{false, true}, {true, true}, {true, false}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			var s *site
			pprof.Do(t.Context(), pprof.Labels(serverLabel, t.Name()), func(context.Context) { s = newSite(t, c.secure, c.park) })
			// The baseline includes the server's own clients, and what it starts on first use.
			first := s.connect("first", echo)
			rig.Eventually(t, "the login server has joined", func() bool {
				servers, _ := first.Servers(s.ctx)
				return len(servers) == 2
			})
			baseline := restingGoroutines(t)

			var agents []*agent.Agent
			for i := range connections {
				agents = append(agents, s.connect(fmt.Sprint("cam", i), echo))
			}
			for range 2 {
				for i := 0; i < connections; i += 2 {
					for range 100 { // which makes both connections busy
						_, err := agents[i].Request(s.ctx, agents[i+1].Name(), agent.Text("hello"))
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

// Each newcomer closes the link of its name while that is parked, woken by its own traffic, or busy.
func TestLinksThatDisplaceEachOtherAllEnd(t *testing.T) {
	withAndWithoutTLS(t, func(s *site) {
		var all sync.WaitGroup
		for n := range 4 {
			all.Go(func() {
				config := s.config(fmt.Sprint("cam", n), echo)
				var last *agent.Agent
				for round := range 25 {
					a, err := agent.Connect(s.ctx, config)
					if err != nil {
						s.Error(err)
						return
					}
					s.Cleanup(a.Close)
					all.Go(func() {
						for range round % 3 * round {
							_, _ = a.Request(s.ctx, a.Name(), nil) // it fails once a is displaced
						}
					})
					if last != nil {
						<-last.Done()
						if !errors.Is(last.Status().Err, agent.ErrReplaced) {
							s.Errorf("a displaced Agent ended with %v", last.Status().Err)
						}
					}
					last = a
				}
			})
		}
		all.Wait()
	})
}
