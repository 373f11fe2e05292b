package mesh_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/cluster/mesh"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/pipes"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const partitions = 6

// A testCluster is three gateways on one NATS server. It has no leases and no logs: the test
// says which gateway owns each partition, and a pipes.MapStore stands in for each log.
type testCluster struct {
	*testbed.Deployment
	members []*member

	logs   [partitions]pipes.MapStore
	lost   [partitions]func()
	events chan *queue.Message
}

// A member is a gateway whose connection to NATS can be cut.
type member struct {
	*mesh.Mesh
	node    *cluster.Node
	gateway *gateway.Gateway
	address string
	proxy   *rig.Proxy
	metrics *prometheus.Registry
	stop    func()
}

// presenceQueues stand in for a partition's queues.
type presenceQueues struct {
	fleet.Queues
	*testCluster
	log *pipes.MapStore
}

func (q presenceQueues) WriteRecord(w *queue.Write, event *queue.Message) {
	if w != nil {
		q.Check(q.log.Commit([]queue.Write{*w}, true))
	}
	if event != nil {
		q.events <- event
	}
}

func newTestCluster(t *testing.T, prepare ...func(int, *gateway.Gateway)) *testCluster {
	t.Parallel()
	s := &testCluster{Deployment: testbed.New(t), events: make(chan *queue.Message, 1<<14)}
	s.Settings.Gateway.TLS = false
	settings := natsrig.New(t, 1).Settings(partitions)
	direct := settings.NATS[0]
	for i := range 3 {
		m := &member{proxy: rig.NewProxy(t, direct), metrics: prometheus.NewRegistry()}
		settings.NATS = []string{m.proxy.Addr()}
		m.node = natsrig.Join(t, settings)
		m.Mesh = mesh.New(m.node, m.metrics)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		rig.Check(t, err)
		m.address = listener.Addr().String()
		db, err := store.Open(store.Options{Dir: t.TempDir()})
		rig.Check(t, err)
		g, err := gateway.New(gateway.Options{
			Settings: s.Settings.Gateway, Queues: queue.DefaultSettings(), Key: s.Key, Listener: listener, Advertised: m.address, Store: db, Mesh: m.Mesh, Metrics: m.metrics,
		})
		rig.Check(t, err)
		m.gateway = g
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
func (s *testCluster) assign(partition, to int) {
	if s.lost[partition] != nil {
		s.lost[partition]()
	}
	var err error
	log := &s.logs[partition]
	s.lost[partition], err = s.members[to].TrackPresence(partition, log, presenceQueues{testCluster: s, log: log}, s.Check)
	rig.Check(s, err)
	s.Cleanup(s.lost[partition])
	settled := make(chan bool, 1)
	s.members[to].Barrier(func() { settled <- true })
	rig.Next(s, settled)
}

func (s *testCluster) awaitRemotes(counts ...float64) {
	for i, n := range counts {
		rig.Eventually(s, "the gateways know who is in reach", func() bool { return s.metric(i, "mooring_mesh_peers", "") == n })
	}
}

// connect starts an Agent on one gateway.
func (s *testCluster) connect(on int, who string, handler agent.Handler, adjust ...func(*wire.Claims, *agent.Config)) *agent.Agent {
	s.Helper()
	claims := &wire.Claims{Name: who, Admin: who == "admin", Shared: who == "shared"}
	config := agent.Config{Gateways: []string{s.members[on].address}, NoLogin: true, NoTLS: true}
	testbed.Handling(handler)(&config)
	for _, f := range adjust {
		f(claims, &config)
	}
	config.Token = s.Token(claims)
	return s.ConnectWith(config)
}

// metric sums one gateway's series of a metric, or those with the given label value.
func (s *testCluster) metric(on int, name, label string) (sum float64) {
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
func (s *testCluster) published(on int) uint64 { return s.members[on].node.Conn.Stats().OutBytes }
