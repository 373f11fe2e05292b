package compat

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/udprig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

// century stands for every time that must not pass while the fixtures are in use.
const century = 100 * 365 * 24 * time.Hour

// A site runs all tiers with a release's key.
type site struct {
	*testing.T
	release
	ctx      context.Context
	settings server.Settings
	gateway  string
	stop     func()
}

func newSite(t *testing.T, r release) *site {
	s := &site{T: t, release: r, ctx: rig.Context(t), settings: server.DefaultSettings()}
	c := &s.settings
	c.Data, c.KeyFile, c.HTTP.Listen = t.TempDir(), r.path("data/cluster.key"), "0"
	c.Balancer.Port, c.Login.Port, c.Gateway.Port = 0, 0, 0
	c.Gateway.Window = 1 << 10 // so that a short talk needs credit
	c.Queues.DiskReserve, c.Queues.ResendWindow = 1<<20, century
	return s
}

// withData gives the site a copy of the release's data folder.
func (s *site) withData() *site {
	rig.Check(s, os.CopyFS(s.settings.Data, os.DirFS(s.path("data"))))
	s.settings.KeyFile = ""
	return s
}

func (s *site) start() *site {
	running, err := server.New(s.settings, server.All, nil)
	rig.Check(s, err)
	s.gateway, s.stop = running.Addresses().Gateway.String(), udprig.Start(s, running.Run)
	rig.Next(s, running.Started())
	return s
}

func (s *site) config(name string) agent.Config {
	return agent.Config{Token: s.sheet("tokens.txt").get(name).text, Gateways: []string{s.gateway}, NoLogin: true, NoTLS: !s.settings.Gateway.TLS}
}

func (s *site) connect(name string) *agent.Agent {
	s.Helper()
	a, err := agent.Connect(s.ctx, s.config(name))
	rig.Check(s, err)
	s.Cleanup(a.Close)
	return a
}

func (s *site) send(a *agent.Agent, to string, m *agent.Message) {
	s.Helper()
	receipt, err := a.Send(s.ctx, to, m)
	rig.Check(s, err)
	rig.Check(s, receipt.Wait(s.ctx))
}

func (s *site) subscribe(a *agent.Agent, to string, options agent.SubscribeOptions) *agent.Subscription {
	s.Helper()
	sub, err := a.Subscribe(s.ctx, to, options)
	rig.Check(s, err)
	return sub
}

func (s *site) receive(sub *agent.Subscription, text string) *agent.Message {
	s.Helper()
	m, err := sub.Receive(s.ctx)
	rig.Check(s, err)
	if m.Text() != text {
		s.Fatalf("received %q, want %q", m.Text(), text)
	}
	return m
}

func (s *site) browse(a *agent.Agent, queue string) (messages []*agent.Message) {
	s.Helper()
	for m, err := range a.Browse(s.ctx, queue, "") {
		rig.Check(s, err)
		messages = append(messages, m)
	}
	return messages
}
