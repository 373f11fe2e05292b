package compat

import (
	"os"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

// century stands for every time that must not pass while the fixtures are in use.
const century = 100 * 365 * 24 * time.Hour

// A fixture is today's servers with the key and the tokens of an earlier release.
type fixture struct {
	*testbed.Deployment
	release
}

// newFixture returns a fixture that has not started.
func newFixture(t *testing.T, r release) *fixture {
	d := testbed.New(t, func(c *server.Settings) {
		c.Key = ""
		c.KeyFile = r.path("data/cluster.key")
		c.Gateway.Window = 1 << 10 // so that a short talk needs credit
		c.Queues.ResendWindow = century
		c.Fleet.HistoryAge = century
		c.MQTT.Listen = "0"
		c.MQTT.TLS = false
		c.MQTT.SessionExpiry = century
	})
	return &fixture{d, r}
}

func (s *fixture) start() *fixture {
	s.Start()
	return s
}

// config returns the configuration of an Agent with the release's token for the name.
func (s *fixture) config(name string) agent.Config {
	return s.TokenConfig(s.sheet("tokens.txt").get(name).text)
}

func (s *fixture) connect(name string) *agent.Agent {
	s.Helper()
	return s.ConnectWith(s.config(name))
}

// withData gives the fixture a copy of the release's data folder.
func (s *fixture) withData() *fixture {
	rig.Check(s, os.CopyFS(s.Settings.Data, os.DirFS(s.path("data"))))
	s.Settings.KeyFile = ""
	return s
}
