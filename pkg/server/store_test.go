package server

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/edge/balancer"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// A failingGateway is a Server whose disk does what fault says, from when that is set until the test ends.
type failingGateway struct {
	*Server
	fault    atomic.Pointer[func(errorfs.Op) error]
	agent    *agent.Agent
	shutDown context.CancelFunc
	ended    chan error
}

// startFailingGateway wires a balancer and a gateway as New does, which has no way to give them another disk.
func startFailingGateway(t *testing.T, clustered bool) *failingGateway {
	key := token.NewKey()
	settings := DefaultSettings()
	settings.Data, settings.HTTP.Listen, settings.Balancer.Port, settings.Gateway.Port = t.TempDir(), "0", 0, 0
	settings.Gateway.TLS = false
	s := &Server{key: key, log: slog.New(slog.DiscardHandler), metrics: prometheus.NewRegistry(), started: make(chan struct{})}
	addKeeping := s.addEmbeddedStore
	if clustered {
		settings.Cluster = natsrig.New(t, 1).Settings(1)
		settings.Cluster.Lease = time.Second
		addKeeping = s.addCluster
	}
	s.settings = config.Settings(settings)

	g := &failingGateway{Server: s, ended: make(chan error, 1)}
	disk := errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if fault := g.fault.Load(); fault != nil {
			return (*fault)(op)
		}
		return nil
	}))
	var options gateway.Options
	rig.Check(t, addKeeping(store.Options{Dir: s.settings.StoreDir(), FS: disk, StallAfter: 500 * time.Millisecond}, &options))
	rig.Check(t, s.addHTTP(Gateway))
	address, err := s.addBalancer(balancer.Config{Settings: settings.Balancer, Key: key, Host: s.settings.HostIP()})
	rig.Check(t, err)
	s.balancers = []string{config.LocalAddress(address)}
	rig.Check(t, s.addGateway(options))

	var running context.Context
	running, g.shutDown = context.WithCancel(t.Context())
	go func() { g.ended <- s.Run(running) }()
	t.Cleanup(func() {
		// With the disk repaired, the store finishes closing and unlocks its folder.
		g.fault.Store(nil)
		dir := s.settings.StoreDir()
		if clustered {
			dir = s.settings.ScratchDir()
		}
		rig.Eventually(t, "the store has closed", func() bool {
			lock, err := vfs.Default.Lock(dir + "/LOCK")
			return err == nil && lock.Close() == nil
		})
	})
	rig.Eventually(t, "it is ready", func() bool { return s.Ready() == nil })
	g.agent, err = agent.Connect(rig.Context(t), agent.Config{
		Server: s.balancers[0], Gateways: []string{config.LocalAddress(s.addresses.Gateway)}, NoLogin: true, NoTLS: true,
		Token: rig.Must(key.Issue(&wire.Claims{Name: "admin", Admin: true}, time.Now())).Text(),
	})
	rig.Check(t, err)
	t.Cleanup(g.agent.Close)
	return g
}

// send gives the store a commit of 256 KiB. It waits for the receipt only briefly, since none may ever come.
func (g *failingGateway) send(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if receipt, err := g.agent.Send(ctx, "queue:q", &agent.Message{Body: make([]byte, 256<<10)}); err == nil {
		_ = receipt.Wait(ctx) // it may be kept, refused or held up
	}
}

func onEachKeeping(t *testing.T, test func(*testing.T, *failingGateway)) {
	for kind, clustered := range map[string]bool{"embedded": false, "cluster": true} {
		t.Run(kind, func(t *testing.T) { test(t, startFailingGateway(t, clustered)) })
	}
}

func TestAGatewayWhoseFlushKeepsFailingEndsWithTheCause(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes megabytes, which is slow under the race detector")
	}
	onEachKeeping(t, func(t *testing.T, g *failingGateway) {
		g.fault.Store(new(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, ".sst") {
				return syscall.EIO
			}
			return nil
		}))
		rig.Eventually(t, "it is not ready", func() bool {
			g.send(t)
			return g.Ready() != nil
		})
		if err := rig.Next(t, g.ended); !strings.Contains(fmt.Sprint(err), "input/output error); repair or replace the disk") {
			t.Errorf("Run = %v", err)
		}
	})
}

func TestAGatewayOnAStalledDiskIsNotReadyAndCanBeStopped(t *testing.T) {
	onEachKeeping(t, func(t *testing.T, g *failingGateway) {
		g.fault.Store(new(func(errorfs.Op) error {
			<-t.Context().Done()
			return nil
		}))
		g.send(t)
		rig.Eventually(t, "it is not ready", func() bool { return strings.Contains(fmt.Sprint(g.Ready()), "disk has stalled") })
		_, err := g.metrics.Gather()
		rig.Check(t, err)
		if len(g.ended) > 0 {
			t.Fatalf("it has not waited for the disk: %v", <-g.ended)
		}
		g.shutDown()
		if err := rig.Next(t, g.ended); !strings.Contains(fmt.Sprint(err), "disk has stalled") {
			t.Errorf("Run = %v", err)
		}
	})
}
