// Package udprig runs the UDP tiers and their terminals inside a test, on any
// socket.Network: the real one, a simnet host or a lab host.
// Everything that it starts is stopped when the test ends.
package udprig

import (
	"cmp"
	"context"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/edge/balancer"
	"github.com/mooring/mooring/internal/edge/login"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

// Gateway is the address of the one gateway that a Cluster's balancer knows. Nothing listens there.
const Gateway = "gateway.test:7402"

// A Cluster is a running balancer, with the key of the login servers and terminals that a test adds to it.
type Cluster struct {
	Key     *token.Key
	Address string // of the balancer
	Metrics Metrics
	Stop    func() // stops the balancer

	t       testing.TB
	network socket.Network
	addr    netip.AddrPort
}

// New starts a balancer on a free port of the given address.
func New(t testing.TB, network socket.Network, ip string) *Cluster {
	t.Helper()
	c := &Cluster{Key: token.NewKey(), t: t, network: network, addr: netip.AddrPortFrom(netip.MustParseAddr(ip), 0)}
	c.StartBalancer()
	gateway, err := balancer.NewReporter(balancer.ReporterConfig{
		Key: c.Key, Balancers: []string{c.Address}, Role: balancer.Gateway, Address: Gateway,
		Load: func() (uint64, bool) { return 0, false }, Network: network,
	})
	rig.Check(t, err)
	Start(t, gateway.Run)
	rig.Eventually(t, "the gateway is known", func() bool { return gateway.Ready() == nil })
	return c
}

// StartBalancer starts the balancer again after Stop.
func (c *Cluster) StartBalancer() {
	c.t.Helper()
	c.Metrics = NewMetrics(c.t)
	settings := balancer.DefaultSettings()
	settings.Port = int(c.addr.Port())
	s, err := balancer.New(balancer.Config{
		Settings: settings, Key: c.Key, Host: c.addr.Addr(), Registerer: c.Metrics, Network: c.network,
	})
	rig.Check(c.t, err)
	c.addr = s.Addr()
	c.Address = s.Addr().String()
	c.Stop = Start(c.t, s.Run)
}

// A Login is a running login server.
type Login struct {
	*login.Server
	Metrics Metrics
	Stop    func()
}

// Login starts a login server on the given address, and waits until it is ready.
func (c *Cluster) Login(network socket.Network, ip string, changes ...func(*login.Config)) *Login {
	c.t.Helper()
	l := &Login{Metrics: NewMetrics(c.t)}
	cfg := login.Config{
		Settings: login.DefaultSettings(), Key: c.Key, Balancers: []string{c.Address},
		Host: netip.MustParseAddr(ip), Registerer: l.Metrics, Network: network,
	}
	for _, change := range changes {
		change(&cfg)
	}
	var err error
	l.Server, err = login.New(cfg)
	rig.Check(c.t, err)
	l.Stop = Start(c.t, l.Run)
	rig.Eventually(c.t, "the login server is ready", func() bool { return l.Ready() == nil })
	return l
}

// AltHost gives a login server a second address.
func AltHost(ip string) func(*login.Config) {
	return func(cfg *login.Config) { cfg.AltHost = netip.MustParseAddr(ip) }
}

// FreePorts makes a login server pick its ports.
func FreePorts(cfg *login.Config) { cfg.Settings.Port = 0 }

// Token issues a token.
func (c *Cluster) Token(claims *wire.Claims) *token.Token {
	c.t.Helper()
	tok, err := c.Key.Issue(claims, time.Now())
	rig.Check(c.t, err)
	return tok
}

// Start runs a server until the test ends or stop is called. An error fails the test.
func Start(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := run(ctx); err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	stop = func() {
		cancel()
		wg.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// Metrics is one server's registry.
type Metrics struct {
	*prometheus.Registry
	t testing.TB
}

// NewMetrics returns an empty registry.
func NewMetrics(t testing.TB) Metrics { return Metrics{prometheus.NewRegistry(), t} }

// Get returns the value of a series. If the metric has a label, pass the value of that label.
// For a histogram it returns the count of samples. A missing series fails the test.
func (m Metrics) Get(name string, label ...string) int {
	m.t.Helper()
	families, err := m.Gather()
	rig.Check(m.t, err)
	for _, family := range families {
		for _, s := range family.Metric {
			if family.GetName() == name && (len(label) == 0 || s.Label[0].GetValue() == label[0]) {
				return int(cmp.Or(s.Counter.GetValue(), s.Gauge.GetValue(), float64(s.Histogram.GetSampleCount())))
			}
		}
	}
	m.t.Fatalf("no series %s%v", name, label)
	return 0
}

// Want fails the test unless a series has the given value.
func (m Metrics) Want(want int, name string, label ...string) {
	m.t.Helper()
	if got := m.Get(name, label...); got != want {
		m.t.Errorf("%s%v = %d, want %d", name, label, got, want)
	}
}

// Series returns how many series there are.
func (m Metrics) Series() (n int) {
	families, err := m.Gather()
	rig.Check(m.t, err)
	for _, family := range families {
		n += len(family.Metric)
	}
	return n
}
