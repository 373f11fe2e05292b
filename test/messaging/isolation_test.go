package messaging

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/serverrig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestAnAgentTakesItsWorkAwayFromAGatewayWithoutNATS(t *testing.T) {
	var line *rig.Line
	s := clustered.newSite(t, cuttable(&line))
	lonely, healthy := s.nodes[2], s.nodes[0]
	cam := s.connect("cam", echo, func(c *agent.Config) { c.Gateways = []string{lonely.address, healthy.address} })
	admin := s.connect("admin", nil, at(healthy))
	jobs := s.subscribe(cam, "queue:jobs", agent.SubscribeOptions{})

	line.SetDown(true)
	inFlight, err := cam.Send(s.ctx, "queue:jobs", agent.Text("in flight"))
	rig.Check(t, err)
	rig.Eventually(t, "the Agent has moved", func() bool { return cam.Status().Gateway == healthy.address })
	rig.Check(t, inFlight.Wait(s.ctx))
	s.expect(jobs, "in flight")

	line.SetDown(false)
	s.settle(s.nodes...)
	s.send(admin, "queue:jobs", "after")
	s.expect(jobs, "after")
	who, err := admin.Who(s.ctx, "cam")
	if err != nil || who.Link == "" || who.Refusal != "" {
		t.Errorf("who cam = %v, %v", who, err)
	}
}

func TestAnAgentLearnsOfAHealthyGatewayFromTheBalancer(t *testing.T) {
	t.Parallel()
	key, shared := token.NewKey(), newCluster(t)
	shared.Lease = 2 * time.Second
	settings := serverrig.Settings(t, key)
	settings.Cluster = shared
	first, _ := serverrig.Start(t, settings, nil)
	healthy, balancer := first.Addresses().Gateway.String(), first.Addresses().Balancer.String()

	line := rig.NewLine(t, shared.NATS[0])
	settings.Data, settings.Balancers, settings.Cluster.NATS = t.TempDir(), []string{balancer}, []string{line.Addr()}
	lonely, _ := serverrig.Start(t, settings, nil)
	rig.Next(t, lonely.Started())

	var mayMove atomic.Bool
	cam, err := agent.Connect(rig.Context(t), agent.Config{
		Server: balancer, Token: serverrig.Token(key, &wire.Claims{Name: "cam"}), NoLogin: true,
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			if address == healthy && !mayMove.Load() {
				return nil, errors.New("the test wants the Agent on the other gateway first")
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	})
	rig.Check(t, err)
	defer cam.Close()
	mayMove.Store(true)
	line.SetDown(true)
	defer line.SetDown(false) // so that the gateway can hand over its partitions as it stops
	rig.Eventually(t, "the Agent has moved", func() bool { return cam.Status().Gateway == healthy })
}
