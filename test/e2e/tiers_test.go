package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// impatient gives up on a silent login server in about two seconds rather than eleven.
func impatient(d *agent.Config) {
	d.Schedule.Heartbeating.Waits = []time.Duration{500 * time.Millisecond}
	d.Schedule.LoggingIn.Waits, d.Schedule.LoggingIn.Tries = []time.Duration{0, 500 * time.Millisecond}, 3
}

func heartbeating(agents ...*agent.Agent) func() bool {
	return func() bool {
		return !slices.ContainsFunc(agents, func(a *agent.Agent) bool { return a.Status().State != agent.Heartbeating })
	}
}

func TestTwoAgentsExchangeAllThreeKinds(t *testing.T) {
	t.Parallel()
	d, ctx, got := startTiers(t), rig.Context(t), make(chan string, 3)
	b := d.Connect("b", func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		got <- m.From + " " + m.Text()
		return agent.Text("pong"), nil
	})
	a := d.Connect("a", nil)
	rig.Eventually(t, "both are heartbeating", heartbeating(a, b))

	rig.Check(t, a.Notify(ctx, "b", agent.Text("live")))
	first := rig.Next(t, got)
	reply, err := a.Request(ctx, "b", agent.Text("ping"))
	rig.Check(t, err)
	d.Send(a, "b", agent.Text("kept"))
	if all := []string{first, rig.Next(t, got), rig.Next(t, got), reply.Text()}; !slices.Equal(all, []string{"a live", "a ping", "a kept", "pong"}) {
		t.Errorf("got %q", all)
	}
	rig.Eventually(t, "who has b's session and link", func() bool {
		who, err := a.Who(ctx, "b")
		return err == nil && who.Link != "" && who.Session.GetPublic() == b.Status().Public.String()
	})
}

func TestTheCommandLineBesideUp(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	up := (&rig.Process{T: t, Program: "mooring", Args: []string{
		"up", "--data", data, "--balancer.port", "0", "--login.port", "0", "--gateway.port", "0", "--http.listen", "0",
	}}).Start()
	local := func(args ...string) []string { return append(args, "--data", data, "--server", up.Ready["balancer"]) }
	b := (&rig.Process{T: t, Program: "mooring", Args: local("listen", "--echo", "--json", "--as", "b")}).Start()
	for _, verb := range []string{"notify", "request", "send"} {
		if out := run(t, local(verb, "b", verb+"ed", "--as", "a")...); verb == "request" && out != "requested" {
			t.Errorf("request printed %q", out)
		}
		if got := fields(t, rig.Next(t, b.Lines), "from", "to", "body"); got != "a b "+verb+"ed" {
			t.Errorf("%s arrived as %q", verb, got)
		}
	}
	rig.Eventually(t, "who shows b's address", func() bool {
		return strings.HasPrefix(fields(t, run(t, local("who", "b", "--json")...), "online", "public"), "true 127.0.0.1:")
	})
	if statuses := []int{b.Stop(syscall.SIGTERM), up.Stop(syscall.SIGTERM)}; !slices.Equal(statuses, []int{0, 0}) {
		t.Errorf("exit statuses %v on SIGTERM", statuses)
	}
}

func TestTerminalsLeaveAKilledLoginServerAndKeepTheirConnections(t *testing.T) {
	t.Parallel()
	d, ctx := startTiers(t), rig.Context(t)
	watcher := d.Connect("watcher", nil, func(c *agent.Config) { c.NoLogin = true })
	offline, err := watcher.Subscribe(ctx, "topic:presence", agent.SubscribeOptions{Selector: "NOT online"})
	rig.Check(t, err)
	rig.Eventually(t, "both login servers have joined", func() bool { servers, _ := watcher.Servers(ctx); return len(servers) == 3 })
	var agents []*agent.Agent
	for i := range 20 {
		agents = append(agents, d.Connect(fmt.Sprint("t", i), nil, impatient))
	}
	rig.Eventually(t, "all are heartbeating", heartbeating(agents...))
	survivor := d.Logins[1].Ready["login"]
	stranded := func(a *agent.Agent) bool { return a.Status().LoginServer != survivor }
	if !slices.ContainsFunc(agents, stranded) {
		t.Fatal("the balancer sent all to one login server")
	}
	links := d.Gateway.Metric("mooring_gateway_links_opened_total")

	d.Logins[0].Stop(os.Kill)
	rig.Eventually(t, "all have moved", func() bool { return !slices.ContainsFunc(agents, stranded) && heartbeating(agents...)() })
	rig.Eventually(t, "the gateway knows", func() bool {
		return !slices.ContainsFunc(agents, func(a *agent.Agent) bool { who, _ := a.Who(ctx, a.Name()); return who.GetLoginServer() != survivor })
	})
	if now := d.Gateway.Metric("mooring_gateway_links_opened_total"); now != links {
		t.Errorf("%v links were opened anew", now-links)
	}
	agents[7].Close()
	if m, err := offline.Receive(ctx); err != nil || m.Properties["terminal"] != "t7" {
		t.Errorf("the first to go offline: %+v, %v; want t7", m, err)
	}
}

func TestAllRecoverFromARestartOfTheBalancerOrTheGateway(t *testing.T) {
	t.Parallel()
	d, ctx := startTiers(t), rig.Context(t)
	a, b := d.Connect("a", nil), d.Connect("b", testbed.Echo)
	rig.Eventually(t, "both are heartbeating", heartbeating(a, b))
	whole := func() bool {
		who, _ := a.Who(ctx, "b")
		servers, _ := a.Servers(ctx)
		_, err := a.Request(ctx, "b", nil)
		return err == nil && who.GetSession() != nil && len(servers) == 3
	}

	d.Balancer.Stop(os.Kill)
	d.Gateway.Stop(os.Kill)
	d.Gateway.Start()
	rig.Eventually(t, "the gateway is whole again, even without a balancer", whole)

	d.Balancer.Start()
	rig.Eventually(t, "a newcomer is heartbeating", heartbeating(d.Connect("newcomer", nil)))

	if status := d.Gateway.Stop(syscall.SIGTERM); status != 0 {
		t.Errorf("the gateway's exit status on SIGTERM is %d", status)
	}
	d.Gateway.Start()
	rig.Eventually(t, "the gateway is whole again", whole)
}

func TestAFleetComesBackOutOfStep(t *testing.T) {
	t.Parallel()
	d := startTiers(t)
	const fleet = 200
	var linked atomic.Int64
	tried := make(chan time.Time, fleet)
	for i := range fleet {
		was, failures := false, 0
		d.Connect(fmt.Sprint("t", i), nil, func(config *agent.Config) {
			config.NoLogin = true
			config.OnChange = func(s agent.Status) {
				if is := s.Gateway != ""; is && !was {
					linked.Add(1)
				} else if !is {
					failures++
					if failures == 5 { // the loss itself, and four tries
						tried <- time.Now()
					}
				}
				was = s.Gateway != ""
			}
		})
	}
	d.Gateway.Stop(os.Kill)
	first, last := rig.Next(t, tried), time.Time{}
	for range fleet - 1 {
		last = rig.Next(t, tried)
	}
	// Jitter spreads these over about 1.5 s, and a slow machine only spreads them further.
	if spread := last.Sub(first); spread < 500*time.Millisecond {
		t.Errorf("all tried within %v of each other", spread)
	}
	d.Gateway.Start()
	rig.Eventually(t, "all are back", func() bool { return linked.Load() == 2*fleet })
}

func TestTenProcessesShareOneServiceToken(t *testing.T) {
	t.Parallel()
	d, ctx := startTiers(t), rig.Context(t)
	shared := d.Token(&wire.Claims{Name: "billing", Shared: true})
	var pool []*rig.Process
	for range 10 {
		pool = append(pool, d.Command("mooring", "listen", "--echo", "--server", d.Addr["balancer"], "--token", shared).Start())
	}
	a := d.Connect("a", nil)
	servers := func() int {
		from := make(map[string]bool)
		for range 50 {
			reply, err := a.Request(ctx, "billing", nil)
			rig.Check(t, err)
			from[reply.From] = true
		}
		return len(from)
	}
	if n := servers(); n != 10 {
		t.Errorf("%d instances answered, want 10", n)
	}
	for _, p := range pool[:3] {
		p.Stop(syscall.SIGTERM)
	}
	if n := servers(); n != 7 {
		t.Errorf("%d instances answered, want 7", n)
	}
}

func TestHandlersCallBackThroughFullPools(t *testing.T) {
	t.Parallel()
	d, ctx := startTiers(t), rig.Context(t)
	agents := make(map[string]*agent.Agent)
	for _, name := range []string{"a", "b"} {
		agents[name] = d.Connect(name, func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
			if len(m.Body) == 0 {
				return nil, nil
			}
			return agents[name].Request(ctx, m.From, &agent.Message{Body: m.Body[1:]})
		}, func(c *agent.Config) { c.Workers = 2 })
	}
	errs := make(chan error)
	for range 500 {
		go func() {
			_, err := agents["a"].Request(ctx, "b", agent.Text("123"))
			errs <- err
		}()
	}
	var all error
	for range 500 {
		all = errors.Join(all, <-errs)
	}
	rig.Check(t, all)
}
