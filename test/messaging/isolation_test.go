package messaging

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestAnAgentTakesItsWorkAwayFromAGatewayWithoutNATS(t *testing.T) {
	var proxy *rig.Proxy
	d := clustered.start(t, withProxyToNATS(&proxy))
	isolated, healthy := d.nodes[2], d.nodes[0]
	cam := d.Connect("cam", testbed.Echo, func(c *agent.Config) { c.Gateways = []string{isolated.address, healthy.address} })
	admin := d.ConnectAs(testbed.Admin("admin"), nil, at(healthy))
	jobs := d.Subscribe(cam, "queue:jobs", agent.SubscribeOptions{})

	proxy.SetDown(true)
	inFlight, err := cam.Send(d.Ctx, "queue:jobs", agent.Text("in flight"))
	rig.Check(t, err)
	rig.Eventually(t, "the Agent has moved", func() bool { return cam.Status().Gateway == healthy.address })
	rig.Check(t, inFlight.Wait(d.Ctx))
	d.Expect(jobs, "in flight")

	proxy.SetDown(false)
	d.awaitBalance(d.nodes...)
	d.SendText(admin, "queue:jobs", "after")
	d.Expect(jobs, "after")
	who, err := admin.Who(d.Ctx, "cam")
	if err != nil || who.Link == "" || who.Refusal != "" {
		t.Errorf("who cam = %v, %v", who, err)
	}
}

func TestAnAgentLearnsOfAHealthyGatewayFromTheBalancer(t *testing.T) {
	t.Parallel()
	shared := newCluster(t)
	shared.Lease = 2 * time.Second
	first := testbed.Start(t, func(c *server.Settings) { c.Cluster = shared })
	healthy, balancer := first.Addr["gateway"], first.Addr["balancer"]

	proxy := rig.NewProxy(t, shared.NATS[0])
	first.AddGateway(func(c *server.Settings) {
		c.Balancers = []string{balancer}
		c.Cluster.NATS = []string{proxy.Addr()}
	})

	var mayMove atomic.Bool
	cam, err := agent.Connect(rig.Context(t), agent.Config{
		Server: balancer, Token: first.Token(&wire.Claims{Name: "cam"}), NoLogin: true,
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
	proxy.SetDown(true)
	defer proxy.SetDown(false) // so that the gateway can hand over its partitions as it stops
	rig.Eventually(t, "the Agent has moved", func() bool { return cam.Status().Gateway == healthy })
}
