// Package serverrig runs all three tiers in a test's own process.
package serverrig

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// Settings returns the defaults with free ports, a new data folder, and a disk reserve that any machine has.
func Settings(t testing.TB, key *token.Key) server.Settings {
	s := server.DefaultSettings()
	s.Data, s.Key, s.Queues.DiskReserve = t.TempDir(), key.Text(), 1<<20
	s.HTTP.Listen, s.Balancer.Port, s.Login.Port, s.Gateway.Port = "0", 0, 0, 0
	return s
}

// Start runs a server until stop is called or the test ends. The logger may be nil.
func Start(t testing.TB, settings server.Settings, log *slog.Logger, protocols ...*device.Protocol) (_ *server.Server, stop func()) {
	t.Helper()
	s, err := server.New(settings, server.All, log, protocols...)
	rig.Check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- s.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		rig.Check(t, <-ended)
	})
	t.Cleanup(stop)
	return s, stop
}

// Token returns the text of a new token.
func Token(key *token.Key, claims *wire.Claims) string {
	return rig.Must(key.Issue(claims, time.Now())).Text()
}
