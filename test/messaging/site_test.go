// Package messaging tests what Agents are promised, against gateways in this process
// with real sockets: one on its embedded store, and three on a three-server JetStream.
package messaging

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // clusters mostly wait; the command line is parsed later, and wins
	goleak.VerifyTestMain(withJetStream{m})
}

// A backing is where a site keeps messages.
type backing string

const (
	embedded  backing = "embedded"
	clustered backing = "cluster"
)

// onEach runs a test on each backing.
func onEach(t *testing.T, test func(*testing.T, backing)) {
	t.Parallel()
	for _, on := range []backing{embedded, clustered} {
		t.Run(string(on), func(t *testing.T) { test(t, on) })
	}
}

// A site is one gateway or a cluster of them, and the means to connect to it.
type site struct {
	*testing.T
	ctx      context.Context
	key      *token.Key
	address  string // of its first gateway
	disk     *disk
	settings gateway.Settings
	queues   queue.Settings
	cluster  cluster.Settings

	nodes  []*node
	agents atomic.Int64 // so far; each gets the next gateway
}

// A node is one gateway.
type node struct {
	dir, address string
	nats         []string // in place of the site's
	disk         *disk    // likewise
	gateway      *gateway.Gateway
	metrics      *prometheus.Registry
	stop         func()
}

// A disk is the real one, until it says that it is full.
type disk struct {
	vfs.FS
	full atomic.Bool
}

func (d *disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	if d.full.Load() {
		return vfs.DiskUsage{}, nil
	}
	return vfs.DiskUsage{AvailBytes: 1 << 40}, nil
}

func (on backing) newSite(t *testing.T, adjust ...func(*site)) *site {
	t.Parallel()
	s := &site{
		T: t, ctx: rig.Context(t), key: token.NewKey(), disk: &disk{FS: vfs.Default},
		settings: gateway.DefaultSettings(), queues: queue.DefaultSettings(), nodes: []*node{{}},
	}
	s.queues.Redelivery, s.queues.Grace = []time.Duration{0}, time.Hour
	if on == clustered {
		s.cluster, s.nodes = newCluster(t), []*node{{}, {}, {}}
	}
	for _, f := range adjust {
		f(s)
	}
	for _, n := range s.nodes {
		n.dir, n.stop = filepath.Join(t.TempDir(), "store"), func() {}
	}
	t.Cleanup(s.stop)
	s.start()
	return s
}

func (s *site) start() {
	for _, n := range s.nodes {
		s.run(n)
	}
	s.address = s.nodes[0].address
	s.settle(s.nodes...)
}

func (s *site) run(n *node) {
	listener, err := net.Listen("tcp", cmp.Or(n.address, rig.Loopback()+":0"))
	rig.Check(s, err)
	n.address, n.metrics = listener.Addr().String(), prometheus.NewRegistry()
	options := gateway.Options{Settings: s.settings, Queues: s.queues, Key: s.key, Listener: listener, Metrics: n.metrics}
	disk := store.Options{Dir: n.dir, Reserve: s.queues.DiskReserve, FS: cmp.Or(n.disk, s.disk)}
	var release func() error
	if cluster.On(s.cluster) {
		release = s.join(n, disk, &options)
	} else {
		db, err := store.Open(disk)
		rig.Check(s, err)
		options.Store, release = db, db.Close
	}
	g, err := gateway.New(options)
	rig.Check(s, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- errors.Join(g.Run(ctx), release()) }()
	n.gateway, n.stop = g, sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			s.Error(err)
		}
	})
}

func (s *site) stop() {
	var stopping sync.WaitGroup
	for _, n := range s.nodes {
		stopping.Go(n.stop)
	}
	stopping.Wait()
}

func (s *site) restart() {
	s.stop()
	s.start()
}

// config returns what connects an Agent with these claims.
func (s *site) config(claims *wire.Claims) agent.Config {
	tok, err := s.key.Issue(claims, time.Now())
	rig.Check(s, err)
	next := s.nodes[int(s.agents.Add(1))%len(s.nodes)]
	return agent.Config{Token: tok.Text(), Gateways: []string{next.address}, NoLogin: true, NoTLS: !s.settings.TLS}
}

func (s *site) connectWith(config agent.Config) *agent.Agent {
	s.Helper()
	a, err := agent.Connect(s.ctx, config)
	rig.Check(s, err)
	s.Cleanup(a.Close)
	return a
}

// connect starts an Agent whose handler, if any, takes every type.
func (s *site) connect(name string, handler agent.Handler, adjust ...func(*agent.Config)) *agent.Agent {
	s.Helper()
	config := s.config(&wire.Claims{Name: name, Admin: name == "admin", Shared: name == "shared"})
	if handler != nil {
		config.Handlers = map[string]agent.Handler{"*": handler}
	}
	for _, f := range adjust {
		f(&config)
	}
	return s.connectWith(config)
}

func via(line *rig.Line) func(*agent.Config) {
	return func(c *agent.Config) { c.Gateways = []string{line.Addr()} }
}

func (s *site) trySend(a *agent.Agent, to string, m *agent.Message) error {
	receipt, err := a.Send(s.ctx, to, m)
	if err != nil {
		return err
	}
	return receipt.Wait(s.ctx)
}

func (s *site) send(a *agent.Agent, to string, bodies ...string) {
	s.Helper()
	for _, body := range bodies {
		rig.Check(s, s.trySend(a, to, agent.Text(body)))
	}
}

func (s *site) subscribe(a *agent.Agent, to string, options agent.SubscribeOptions) *agent.Subscription {
	s.Helper()
	sub, err := a.Subscribe(s.ctx, to, options)
	rig.Check(s, err)
	return sub
}

// expect receives the given bodies, in order, and returns the last message. A
// trailing ! stands for the redelivered flag.
func (s *site) expect(sub *agent.Subscription, bodies ...string) (m *agent.Message) {
	s.Helper()
	for _, want := range bodies {
		var err error
		m, err = sub.Receive(s.ctx)
		rig.Check(s, err)
		got := m.Text()
		if m.Redelivered {
			got += "!"
		}
		if got != want {
			s.Fatalf("received %q in delivery %d, want %q", got, m.Deliveries, want)
		}
	}
	return m
}

func (s *site) browse(a *agent.Agent, dest, selector string) (bodies []string) {
	s.Helper()
	for m, err := range a.Browse(s.ctx, dest, selector) {
		rig.Check(s, err)
		bodies = append(bodies, m.Text())
	}
	return bodies
}

func (s *site) expectHolds(a *agent.Agent, dest string, want ...string) {
	s.Helper()
	if got := s.browse(a, dest, ""); !slices.Equal(got, want) {
		s.Fatalf("%s holds %q, want %q", dest, got, want)
	}
}

func (s *site) expectErr(got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("got error %v, want %v", got, want)
	}
}

// metric sums a metric's series on all gateways, or those with the given label value.
func (s *site) metric(name, label string) (sum float64) {
	for _, n := range s.nodes {
		sum += s.metricOf(n, name, label)
	}
	return sum
}

func (s *site) metricOf(n *node, name, label string) (sum float64) {
	families, err := n.metrics.Gather()
	rig.Check(s, err)
	for _, family := range families {
		for _, m := range family.Metric {
			if family.GetName() == name && (label == "" || m.Label[0].GetValue() == label) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return sum
}

func echo(_ context.Context, m *agent.Message) (*agent.Message, error) { return m, nil }

// collect returns a handler that passes its messages on, for as long as it is wanted.
func collect() (agent.Handler, <-chan *agent.Message) {
	messages := make(chan *agent.Message)
	return func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
		select {
		case messages <- m:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}, messages
}
