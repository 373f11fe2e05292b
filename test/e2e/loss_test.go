package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// A badNetwork's UDP sockets, in each direction, lose 30% of datagrams, double
// 15% and hold back 15% until the next has passed.
type badNetwork struct {
	socket.OS
	mu     sync.Mutex
	random *rand.Rand
}

type datagram struct {
	data []byte
	path socket.Path
}

type badConn struct {
	socket.Conn
	network         *badNetwork
	lateIn, lateOut []datagram
	arrived         []datagram
}

func (n *badNetwork) ListenUDP(address netip.AddrPort) (socket.Conn, error) {
	conn, err := n.OS.ListenUDP(address)
	return &badConn{Conn: conn, network: n}, err
}

// pass returns what comes out of one direction when d goes in.
func (n *badNetwork) pass(d datagram, late *[]datagram) (out []datagram) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch fate := n.random.IntN(100); {
	case fate < 30:
	case fate < 45:
		*late = append(*late, d)
	case fate < 60:
		out = []datagram{d, d}
	default:
		out, *late = append([]datagram{d}, *late...), nil
	}
	return out
}

func (c *badConn) Write(b []byte, path socket.Path) error {
	for _, d := range c.network.pass(datagram{slices.Clone(b), path}, &c.lateOut) {
		if err := c.Conn.Write(d.data, d.path); err != nil {
			return err
		}
	}
	return nil
}

func (c *badConn) Read(b []byte) (int, socket.Path, error) {
	for len(c.arrived) == 0 {
		n, path, err := c.Conn.Read(b)
		if err != nil {
			return 0, path, err
		}
		c.arrived = c.network.pass(datagram{slices.Clone(b[:n]), path}, &c.lateIn)
	}
	d := c.arrived[0]
	c.arrived = c.arrived[1:]
	return copy(b, d.data), d.path, nil
}

func TestAThousandTerminalsLogInThroughABadNetwork(t *testing.T) {
	if testing.Short() {
		t.Skip("a thousand terminals take too long for -short")
	}
	t.Parallel()
	d := startTiers(t)
	schedule := loginstate.DefaultSchedule()
	schedule.Heartbeat = 16 * time.Second
	for _, step := range []*loginstate.Step{&schedule.Locating, &schedule.LoggingIn, &schedule.DetectingFirewall, &schedule.DetectingNAT} {
		step.Waits = slices.Clone(step.Waits)
		for i := range step.Waits {
			step.Waits[i] /= 16 // the table's tries, faster
		}
	}
	const fleet = 1000
	network, arrived := &badNetwork{random: rand.New(rand.NewPCG(1, 2))}, make(chan bool, fleet)
	ctx, stop := context.WithCancel(t.Context())
	var terminals sync.WaitGroup
	defer terminals.Wait()
	defer stop()
	for i := range fleet {
		arrive := sync.OnceFunc(func() { arrived <- true })
		u, err := loginclient.New(loginclient.Config{
			Server: d.Addr["balancer"], Token: d.Issue(&wire.Claims{Name: fmt.Sprint("t", i)}), Schedule: schedule, Network: network,
			OnChange: func(s loginstate.Status) {
				if s.State == loginstate.Heartbeating {
					arrive()
				}
			},
		})
		rig.Check(t, err)
		terminals.Go(func() {
			if err := u.Run(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	for range fleet {
		rig.Next(t, arrived)
	}
	rig.Eventually(t, "the gateway has them all online", func() bool { return d.Gateway.Metric("mooring_gateway_online") == fleet })
}

func TestSendsArriveOnceAndInOrderAcrossCuts(t *testing.T) {
	t.Parallel()
	total, cuts := 100_000, 20
	if testing.Short() {
		total = 10_000
	}
	d := startTiers(t, "--queues.grace", "1m")
	proxies := []*rig.Proxy{rig.NewProxy(t, d.Gateway.Ready["gateway"]), rig.NewProxy(t, d.Gateway.Ready["gateway"])}
	got := make(chan *agent.Message)
	b := d.Connect("b", func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
		select {
		case got <- m:
		case <-ctx.Done():
		}
		return nil, nil
	}, testbed.Via(proxies[0]))
	a := d.Connect("a", nil, testbed.Via(proxies[1]))

	// The sender stays two stretches ahead, so that every cut meets messages in flight.
	stretch, receipts := total/(cuts+1), make(chan *agent.Receipt, total+1)
	send := func(upTo int) {
		for i := len(receipts); i < min(upTo, total+1); i++ {
			receipt, err := a.Send(t.Context(), "b", agent.Text(strconv.Itoa(i)))
			rig.Check(t, err)
			receipts <- receipt
		}
	}
	made := 0
	for i := range total + 1 { // the one past the total would show a double of the last
		if i%stretch == 0 {
			send(i + 2*stretch)
		}
		if i%stretch == 0 && made < cuts {
			side := made % 2
			rig.Eventually(t, "there is a link to cut", func() bool { return []*agent.Agent{b, a}[side].Status().Gateway != "" && proxies[side].Cut() > 0 })
			made++
		}
		if m := rig.Next(t, got); m.Text() != strconv.Itoa(i) || m.Redelivered {
			t.Fatalf("message %d is %q, redelivered: %v", i, m.Text(), m.Redelivered)
		}
	}
	for range total + 1 {
		rig.Check(t, (<-receipts).Wait(t.Context()))
	}
	t.Logf("%d cuts; %v resends were recognised", made, d.Gateway.Metric("mooring_queue_resends_total"))
}
