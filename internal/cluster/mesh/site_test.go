package mesh

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const partitions = 6

// A site is three gateways on one NATS server. The test, and no lease, says who keeps
// each partition, and stands in for the partitions' logs.
type site struct {
	*testing.T
	ctx      context.Context
	key      *token.Key
	servers  *natsrig.Servers
	members  []*member
	settings gateway.Settings

	logs   [partitions]presenceStore
	lost   [partitions]func()
	events chan *queue.Message
}

// A member is a gateway whose way to NATS can be cut.
type member struct {
	*Mesh
	address string
	line    *rig.Line
	metrics *prometheus.Registry
	stop    func()
}

type presenceStore struct {
	queue.Store
	values sync.Map
}

func (n *presenceStore) Scan(_, _ []byte, visit func(key, value []byte) bool) error {
	n.values.Range(func(key, value any) bool { return visit([]byte(key.(string)), value.([]byte)) })
	return nil
}

func newSite(t *testing.T, prepare ...func(int, *gateway.Gateway)) *site {
	t.Parallel()
	s := &site{T: t, ctx: rig.Context(t), key: token.NewKey(), servers: natsrig.New(t, 1), settings: gateway.DefaultSettings(), events: make(chan *queue.Message, 1<<14)}
	s.settings.TLS = false
	settings := s.servers.Settings(partitions)
	direct := settings.NATS[0]
	for i := range 3 {
		m := &member{line: rig.NewLine(t, direct), metrics: prometheus.NewRegistry()}
		settings.NATS = []string{m.line.Addr()}
		m.Mesh = New(natsrig.Join(t, settings), m.metrics)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		rig.Check(t, err)
		m.address = listener.Addr().String()
		db, err := store.Open(store.Options{Dir: t.TempDir()})
		rig.Check(t, err)
		g, err := gateway.New(gateway.Options{
			Settings: s.settings, Queues: queue.DefaultSettings(), Key: s.key, Listener: listener, Advertised: m.address, Store: db, Mesh: m.Mesh, Metrics: m.metrics,
		})
		rig.Check(t, err)
		for _, f := range prepare {
			f(i, g)
		}
		ctx, cancel := context.WithCancel(context.Background())
		done := make(chan error)
		go func() { done <- errors.Join(g.Run(ctx), db.Close()) }()
		m.stop = sync.OnceFunc(func() { cancel(); rig.Check(t, <-done) })
		t.Cleanup(m.stop)
		s.members = append(s.members, m)
	}
	s.awaitRemotes(2, 2, 2)
	for partition := range partitions {
		s.assign(partition, partition%3)
	}
	return s
}

// assign moves a partition to a gateway, and waits until all have heard.
func (s *site) assign(partition, to int) {
	if s.lost[partition] != nil {
		s.lost[partition]()
	}
	var err error
	s.lost[partition], err = s.members[to].Keep(partition, &s.logs[partition], func(w *queue.Write, event *queue.Message) {
		if w != nil {
			s.logs[partition].values.Store(string(w.Key), w.Value)
		}
		if event != nil {
			s.events <- event
		}
	})
	rig.Check(s, err)
	s.Cleanup(s.lost[partition])
	settled := make(chan bool, 1)
	s.members[to].Barrier(func() { settled <- true })
	rig.Next(s, settled)
}

func (s *site) awaitRemotes(counts ...float64) {
	for i, n := range counts {
		rig.Eventually(s, "the gateways know who is in reach", func() bool { return s.metric(i, "mooring_mesh_peers", "") == n })
	}
}

// connect starts an Agent on one gateway.
func (s *site) connect(on int, who string, handler agent.Handler, adjust ...func(*wire.Claims, *agent.Config)) *agent.Agent {
	s.Helper()
	claims := &wire.Claims{Name: who, Admin: who == "admin", Shared: who == "shared"}
	config := agent.Config{Gateways: []string{s.members[on].address}, NoLogin: true, NoTLS: true}
	if handler != nil {
		config.Handlers = map[string]agent.Handler{"*": handler}
	}
	for _, f := range adjust {
		f(claims, &config)
	}
	tok, err := s.key.Issue(claims, time.Now())
	rig.Check(s, err)
	config.Token = tok.Text()
	a, err := agent.Connect(s.ctx, config)
	rig.Check(s, err)
	s.Cleanup(a.Close)
	return a
}

func (s *site) subscribe(a *agent.Agent, to string, options agent.SubscribeOptions) *agent.Subscription {
	s.Helper()
	sub, err := a.Subscribe(s.ctx, to, options)
	rig.Check(s, err)
	return sub
}

func (s *site) expect(sub *agent.Subscription, bodies ...string) {
	s.Helper()
	for _, want := range bodies {
		if m, err := sub.Receive(s.ctx); err != nil || m.Text() != want {
			s.Fatalf("received %+v (%v), want %q", m, err, want)
		}
	}
}

func (s *site) expectErr(got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("got error %v, want %v", got, want)
	}
}

// metric sums one gateway's series of a metric, or those with the given label value.
func (s *site) metric(on int, name, label string) (sum float64) {
	families, err := s.members[on].metrics.Gather()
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

// published returns how many bytes a gateway has given to NATS.
func (s *site) published(on int) uint64 { return s.members[on].node.Conn.Stats().OutBytes }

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
