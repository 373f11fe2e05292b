// Package costs counts what a link and a message cost a gateway and its Agents
// together. The counts are the whole process's, so no test here is parallel.
package costs

import (
	"context"
	"errors"
	"fmt"
	"runtime"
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

func receivers() int {
	stacks := make([]byte, 8<<20)
	return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "gateway.(*link).receive(")
}

func TestAnIdleLinkHasNoGoroutineUnlessParkingIsOff(t *testing.T) {
	for _, c := range []struct{ secure, park bool }{{false, true}, {true, true}, {true, false}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			s := newSite(t, c.secure, c.park)
			a, b := s.connect("a", echo), s.connect("b", echo)
			for range 2 {
				for range 100 { // which makes both busy
					_, err := a.Request(s.ctx, b.Name(), agent.Text("hello"))
					rig.Check(t, err)
				}
				if c.park && runtime.GOOS == "linux" {
					rig.Eventually(t, "the links to be parked", func() bool { return receivers() == 0 })
				} else if n := receivers(); n < 2 {
					t.Errorf("%d Receivers for two links", n)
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
