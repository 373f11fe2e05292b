// Package mooringtest runs a Mooring server inside a test, in the manner of net/http/httptest.
//
//	func TestDoor(t *testing.T) {
//		s := mooringtest.Start(t)
//		door := s.Connect("door", agent.Config{Handlers: doorHandlers})
//		backend := s.Connect("backend", agent.Config{})
//		reply, err := backend.Request(t.Context(), door.Name(), agent.Text("open"))
//	}
//
// The server is the real one, with TLS, a new key, a temporary data folder and free ports on loopback.
package mooringtest

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/tokens"
)

// connectTimeout bounds Connect, so that a test which connects to a stopped server fails and does not hang.
const connectTimeout = 30 * time.Second

// A Server is all three tiers in the test's process. Its methods fail the test instead of returning
// an error, so call them from the test's goroutine. The server and its Agents end with the test.
type Server struct {
	// Key issues the tokens that the server accepts.
	Key tokens.Key

	t         testing.TB
	settings  server.Settings
	addresses server.Addresses
	stop      func() // nil while it is stopped
}

// Start returns a server that is ready. Each of the functions may change its settings first.
func Start(t testing.TB, adjust ...func(*server.Settings)) *Server {
	t.Helper()
	s := &Server{Key: tokens.NewKey(), t: t, settings: server.DefaultSettings()}
	s.settings.Data = t.TempDir()
	s.settings.Key = s.Key.Text()
	s.settings.Queues.DiskReserve = 1 << 20
	s.settings.HTTP.Listen = "0"
	s.settings.Balancer.Port, s.settings.Login.Port, s.settings.Gateway.Port = 0, 0, 0
	for _, change := range adjust {
		change(&s.settings)
	}
	t.Cleanup(s.Stop)
	s.Restart()
	return s
}

// Stop shuts the server down, as in an outage. It does nothing if the server is stopped.
func (s *Server) Stop() {
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
}

// Restart stops the server if it is running, and starts it on the same data. Its Agents reconnect, since the ports stay the same.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	running, err := server.New(s.settings, server.All, nil)
	if err != nil {
		s.t.Fatalf("mooringtest: %v", err)
	}
	s.addresses = running.Addresses()
	s.settings.Balancer.Port = int(s.addresses.Balancer.Port())
	s.settings.Gateway.Port = int(s.addresses.Gateway.Port())
	s.settings.HTTP.Listen = strconv.Itoa(int(s.addresses.HTTP.Port()))

	ctx, cancel := context.WithCancel(context.Background())
	var ended sync.WaitGroup
	ended.Go(func() {
		defer cancel()
		if err := running.Run(ctx); err != nil {
			s.t.Errorf("mooringtest: the server has failed: %v", err)
		}
	})
	s.stop = func() {
		cancel()
		ended.Wait()
	}
	select {
	case <-running.Started():
	case <-ctx.Done():
		s.t.FailNow()
	}
}

// Addresses returns what the server's listeners have bound.
func (s *Server) Addresses() server.Addresses { return s.addresses }

// Token returns a new token that the server accepts.
func (s *Server) Token(name string, options tokens.Options) string {
	s.t.Helper()
	text, err := s.Key.Issue(name, options)
	if err != nil {
		s.t.Fatalf("mooringtest: %v", err)
	}
	return text
}

// Config returns config with the server's address and, unless it has a token, a new one for name with the default grants.
func (s *Server) Config(name string, config agent.Config) agent.Config {
	s.t.Helper()
	config.Server = cmp.Or(config.Server, s.addresses.Balancer.String())
	config.NoTLS = !s.settings.Gateway.TLS
	if config.Token == "" {
		config.Token = s.Token(name, tokens.Options{})
	}
	return config
}

// Connect returns an Agent that is connected with the result of Config.
func (s *Server) Connect(name string, config agent.Config) *agent.Agent {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), connectTimeout)
	defer cancel()
	a, err := agent.Connect(ctx, s.Config(name, config))
	if err != nil {
		s.t.Fatalf("mooringtest: %v", err)
	}
	s.t.Cleanup(a.Close)
	return a
}
