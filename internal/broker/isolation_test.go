package broker_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/internal/testkit/pipes"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// A severableCluster is one gateway's own queues, posing as a cluster that the test can cut off.
type severableCluster struct {
	broker.Queues
	severed atomic.Bool
}

func (c *severableCluster) Ready() error {
	if c.severed.Load() {
		return errors.New("no NATS")
	}
	return nil
}

// A severableGateway runs on the fake clock, and is dialed through pipes.
type severableGateway struct {
	*gateway.Gateway
	cluster  *severableCluster
	listener *pipes.Listener
	dials    atomic.Int32
}

type severableGateways struct {
	*testing.T
	key *token.Key
	at  map[string]*severableGateway
}

func onSeverableGateways(t *testing.T, test func(*severableGateways)) {
	synctest.Test(t, func(t *testing.T) {
		s := &severableGateways{T: t, key: token.NewKey(), at: make(map[string]*severableGateway)}
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		for _, address := range []string{"a", "b", "c"} {
			settings := gateway.DefaultSettings()
			settings.TLS, settings.Park = false, false
			store := new(pipes.MapStore)
			queues := rig.Must(broker.OpenSingleQueues(queue.DefaultSettings(), store, nil))
			presence := rig.Must(fleet.NewHost(fleet.DefaultSettings(), slog.Default(), nil).Open(store, queues, 1))
			cluster := &severableCluster{Queues: queues}
			listener := pipes.Listen()
			g := rig.Must(gateway.New(gateway.Options{
				Settings: settings, Key: s.key, Listener: listener, Cluster: cluster, Mesh: broker.NewSingleMesh(presence),
			}))
			s.at[address] = &severableGateway{Gateway: g, cluster: cluster, listener: listener}
			running.Go(func() { _ = g.Run(t.Context()) })
		}
		test(s)
	})
}

func (s *severableGateways) connect(who string) *agent.Agent {
	tok, err := s.key.Issue(&wire.Claims{Name: who}, time.Now())
	rig.Check(s, err)
	a, err := agent.Connect(s.Context(), agent.Config{
		Token: tok.Text(), Gateways: []string{"a", "b", "c"}, NoLogin: true, NoTLS: true,
		Dial: func(_ context.Context, _, address string) (net.Conn, error) {
			s.at[address].dials.Add(1)
			return s.at[address].listener.Dial(), nil
		},
	})
	rig.Check(s, err)
	s.Cleanup(a.Close)
	return a
}

func (s *severableGateways) sever(severed bool, addresses ...string) {
	for _, address := range addresses {
		s.at[address].cluster.severed.Store(severed)
	}
}

// history returns what a gateway has recorded of a name's presence.
func (s *severableGateways) history(address, who string) []*wire.HistoryRecord {
	page, failure := s.at[address].Directory().History(&wire.HistoryQuery{Name: who, Kinds: []wire.HistoryKind{wire.HistoryKind_HISTORY_KIND_PRESENCE}})
	if failure != nil {
		s.Fatal(failure)
	}
	return page.Records
}

func TestAnAgentLeavesAnIsolatedGatewayForAHealthyOne(t *testing.T) {
	onSeverableGateways(t, func(s *severableGateways) {
		early := s.connect("early")
		s.sever(true, "a", "b")
		late := s.connect("late")
		time.Sleep(10 * time.Second)
		for _, a := range []*agent.Agent{early, late} {
			if at := a.Status().Gateway; at != "c" {
				s.Errorf("%s is on gateway %q, want c", a.Name(), at)
			}
			if events := s.history("b", a.Name()); len(events) > 0 {
				s.Errorf("%s left a trace on the other isolated gateway: %v", a.Name(), events)
			}
		}
	})
}

func TestAnAgentStaysWhileAllGatewaysAreIsolated(t *testing.T) {
	onSeverableGateways(t, func(s *severableGateways) {
		cam, door := s.connect("cam"), s.connect("door")
		// Gateways notice an outage, and its end, at slightly different times.
		s.sever(true, "a")
		time.Sleep(1500 * time.Millisecond)
		s.sever(true, "b", "c")
		for range 600 {
			time.Sleep(time.Second)
			_, err := cam.Request(s.Context(), door.Name(), nil)
			if !errors.Is(err, agent.ErrHandler) { // which door itself answers, having no handlers
				s.Fatalf("a request between two Agents of the isolated gateway: %v", err)
			}
		}
		s.sever(false, "b", "c")
		time.Sleep(500 * time.Millisecond)
		s.sever(false, "a")
		time.Sleep(time.Minute)

		if events := s.history("a", "cam"); len(events) != 1 || len(s.history("b", "cam")) > 0 {
			s.Errorf("cam did not keep its one connection: %v", events)
		}
		probes := s.at["b"].dials.Load()
		if probes > 100 {
			s.Errorf("two Agents probed a gateway %d times in ten minutes", probes)
		}
		time.Sleep(time.Hour)
		if s.at["b"].dials.Load() != probes {
			s.Error("the Agents go on probing although their gateway has recovered")
		}
	})
}
