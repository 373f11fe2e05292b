package access

import (
	"context"
	"errors"
	"strings"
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

const phone = "013900000001" // the one device that is allowed

// A site is all three tiers with every door open, and an admin's Agent.
type site struct {
	*testing.T
	ctx      context.Context
	key      *token.Key
	settings server.Settings
	bound    server.Addresses
	admin    *agent.Agent
	stop     func()
}

func newSite(t *testing.T, changes ...func(*server.Settings)) *site {
	t.Parallel()
	s := &site{T: t, ctx: rig.Context(t), key: token.NewKey()}
	s.settings = serverrig.Settings(t, s.key)
	c := &s.settings
	c.STOMP.Listen, c.STOMP.TLS = "0", false
	c.Devices = []server.Listener{{Protocol: "jt808", Listen: "127.0.0.1:0", Allow: []string{phone}}}
	for _, change := range changes {
		change(c)
	}
	s.start()
	return s
}

func (s *site) start() {
	running, stop := serverrig.Start(s, s.settings, nil)
	s.bound, s.stop = running.Addresses(), stop
	rig.Eventually(s, "it is ready", func() bool { return running.Ready() == nil })
	s.admin = s.connect(s.token(&wire.Claims{Name: "admin", Admin: true, Shared: true}))
}

func (s *site) restart() {
	s.admin.Close()
	s.stop()
	s.start()
}

// beside starts a further gateway of a site that is a cluster.
func (s *site) beside() *site {
	other := *s
	other.settings.Data = s.TempDir()
	other.start()
	return &other
}

func (s *site) token(claims *wire.Claims) string { return serverrig.Token(s.key, claims) }

func (s *site) config(text string, changes ...func(*agent.Config)) agent.Config {
	config := agent.Config{
		Server: s.bound.Balancer.String(), Gateways: []string{s.bound.Gateway.String()}, Token: text, NoLogin: true, NoTLS: !s.settings.Gateway.TLS,
	}
	for _, change := range changes {
		change(&config)
	}
	return config
}

func (s *site) connect(text string, changes ...func(*agent.Config)) *agent.Agent {
	s.Helper()
	a, err := agent.Connect(s.ctx, s.config(text, changes...))
	rig.Check(s, err)
	s.Cleanup(a.Close)
	return a
}

func (s *site) revoke(name string) {
	s.Helper()
	rig.Check(s, s.admin.Revoke(s.ctx, name))
}

// awaitWho waits until what is known of a name passes.
func (s *site) awaitWho(name, what string, passes func(*wire.Terminal) bool) {
	s.Helper()
	rig.Eventually(s, name+" "+what, func() bool {
		t, err := s.admin.Who(s.ctx, name)
		return err == nil && passes(t)
	})
}

func (s *site) expect(err error, part string) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		s.Errorf("got %v, want an error with %q", err, part)
	}
}

// expectEnd waits for an Agent to be refused for good.
func (s *site) expectEnd(a *agent.Agent, part string) {
	s.Helper()
	rig.Next(s, a.Done())
	if err := a.Status().Err; !errors.Is(err, agent.ErrRefused) || !strings.Contains(err.Error(), part) {
		s.Errorf("%s ended with %v, want a refusal with %q", a.Name(), err, part)
	}
}
