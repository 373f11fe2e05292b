package mesh_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestNotificationsKeepTheirOrderThroughCutsFromNATS(t *testing.T) {
	s := newTestCluster(t)
	handler, got := testbed.Collect()
	s.connect(1, "b", handler)
	a := s.connect(0, "a", nil)
	const n = 50_000
	sent := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < n && err == nil; i++ {
			err = a.Notify(s.Ctx, "b", agent.Text(strconv.Itoa(i)))
		}
		sent <- err
	}()
	for i := range n {
		if m := rig.Next(t, got); m.Text() != strconv.Itoa(i) || m.From != "a" || m.To != "b" {
			t.Fatalf("message %d is %+v", i, m)
		}
		if i%20_000 == 100 {
			s.members[i/20_000%2].proxy.Cut()
		}
	}
	rig.Check(t, <-sent)
}

func TestLocalTrafficStaysLocalAndATopicCrossesOnce(t *testing.T) {
	s := newTestCluster(t)
	a, body := s.connect(0, "a", nil), string(make([]byte, 512<<10))
	s.connect(0, "b", testbed.Echo)
	near := s.Subscribe(a, "topic:t", agent.SubscribeOptions{})
	s.Subscribe(s.connect(2, "picky", nil), "topic:t", agent.SubscribeOptions{Selector: "rare"})
	_, err := a.Request(s.Ctx, "b", agent.Text(body))
	rig.Check(t, errors.Join(err, a.Notify(s.Ctx, "b", agent.Text(body)), a.Notify(s.Ctx, "topic:t", agent.Text(body))))
	s.Expect(near, body)

	var far []*agent.Subscription
	for i := range 5 {
		far = append(far, s.Subscribe(s.connect(1, fmt.Sprint("far", i), nil), "topic:t", agent.SubscribeOptions{}))
	}
	rig.Check(t, a.Notify(s.Ctx, "topic:t", agent.Text(body)))
	for _, sub := range far {
		s.Expect(sub, body)
	}
	if copies := s.published(0) / uint64(len(body)); copies != 1 {
		t.Errorf("%d copies went through NATS, want one", copies)
	}
}

func TestASlowReceiverHoldsUpOnlyItsOwnSenders(t *testing.T) {
	s := newTestCluster(t)
	blocked, _ := testbed.Collect()
	stuck := s.connect(1, "stuck", blocked)
	handler, got := testbed.Collect()
	s.connect(1, "well", handler)
	a, m := s.connect(0, "a", nil), &agent.Message{Body: make([]byte, 8<<10)}
	held := func() int { return int(s.metric(1, "mooring_gateway_backlog_bytes", "")) }
	for sent := 0; ; sent++ {
		ctx, cancel := context.WithTimeout(s.Ctx, 300*time.Millisecond)
		err := a.Notify(ctx, "stuck", m)
		cancel()
		if err != nil && held() >= s.Settings.Gateway.Window/2 {
			break
		} else if sent > 1000 {
			t.Fatal("8 MiB went to an Agent that takes nothing")
		}
	}
	if held() > s.Settings.Gateway.Window+9<<10 {
		t.Errorf("the gateway holds %d bytes, more than the sender's window", held())
	}
	for range 200 {
		rig.Check(t, a.Notify(s.Ctx, "well", m))
		rig.Next(t, got)
	}
	stuck.Close()
	rig.Check(t, a.Notify(s.Ctx, "stuck", m)) // the credit comes back with the link's end
}

func TestRequestsFailAsOnOneGateway(t *testing.T) {
	s := newTestCluster(t)
	proxy, entered := rig.NewProxy(t, s.members[1].address), make(chan bool)
	s.connect(1, "a.>", func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
		switch m.Type {
		case "fail":
			return nil, errors.New("no film")
		case "hang":
			entered <- true
			<-ctx.Done()
		}
		return m, nil
	}, func(_ *wire.Claims, c *agent.Config) { c.Gateways = []string{proxy.Addr()} })
	a := s.connect(0, "a", nil)
	if reply, err := a.Request(s.Ctx, "a.>", &agent.Message{Body: make([]byte, 1<<20)}); err != nil || len(reply.Body) != 1<<20 || reply.From != "a.>" {
		t.Fatalf("the largest body: %v", err)
	}
	for to, want := range map[string]error{"a.>": agent.ErrHandler, "a.b": agent.ErrNobody, "queue:q": agent.ErrNobody, "mooring/kv": agent.ErrNobody} {
		_, err := a.Request(s.Ctx, to, &agent.Message{Type: "fail"})
		s.ExpectError(err, want)
	}
	_, err := s.connect(2, "meek", nil, func(c *wire.Claims, _ *agent.Config) { c.Send = []string{"a"} }).Request(s.Ctx, "a.>", nil)
	s.ExpectError(err, agent.ErrForbidden)

	go func() {
		<-entered
		proxy.Cut()
	}()
	_, err = a.Request(s.Ctx, "a.>", &agent.Message{Type: "hang"})
	s.ExpectError(err, agent.ErrLeft)
}

func TestTurnsAreTakenOverAllGateways(t *testing.T) {
	s := newTestCluster(t)
	var workers []*agent.Agent
	for _, on := range []int{0, 1, 1, 2} {
		w := s.connect(on, "shared", testbed.Echo)
		s.Subscribe(w, "queue:work", agent.SubscribeOptions{Handler: testbed.Echo})
		workers = append(workers, w)
	}
	a := s.connect(0, "a", nil)
	for len(workers) > 0 {
		for _, to := range []string{"shared", "queue:work"} {
			served := make(map[string]int)
			for range 5 * len(workers) {
				reply, err := a.Request(s.Ctx, to, nil)
				rig.Check(t, err)
				served[reply.From]++
			}
			for _, w := range workers {
				if served[w.Name()] != 5 {
					t.Errorf("%s was served by %v", to, served)
				}
			}
		}
		rig.Check(t, workers[0].Drain(s.Ctx))
		workers = workers[1:]
		rig.Eventually(t, "it has left", func() bool { return s.metric(0, "mooring_mesh_names", "") == float64(1+len(workers)) })
	}
}

func TestTopicsFilterShareAndLeaveOutTheirPublisher(t *testing.T) {
	s := newTestCluster(t)
	a, b := s.connect(0, "a", nil), s.connect(1, "b", nil)
	fast := s.Subscribe(b, "topic:t", agent.SubscribeOptions{Selector: "speed > 80"})
	others := s.Subscribe(a, "topic:t", agent.SubscribeOptions{NoLocal: true})
	first := s.Subscribe(s.connect(1, "shared", nil), "topic:t", agent.SubscribeOptions{Group: "g"})
	second := s.Subscribe(s.connect(2, "shared", nil), "topic:t", agent.SubscribeOptions{Group: "g"})
	speed := func(n int) *agent.Message {
		return &agent.Message{Body: []byte(strconv.Itoa(n)), Properties: map[string]any{"speed": n}}
	}
	for _, n := range []int{50, 90, 60, 100} {
		rig.Check(t, a.Notify(s.Ctx, "topic:t", speed(n)))
	}
	s.Expect(fast, "90", "100")
	s.Expect(second, "50", "60")
	s.Expect(first, "90", "100")

	_, err := b.Send(s.Ctx, "topic:t", speed(70))
	rig.Check(t, err)
	if m, err := others.Receive(s.Ctx); err != nil || m.Text() != "70" || m.ID == "" || m.From != "b" {
		t.Errorf("the live copy of a sent message is %+v (%v)", m, err)
	}
}

func TestTheNewestConnectionWinsOnAnyGateway(t *testing.T) {
	s := newTestCluster(t)
	old := s.connect(0, "cam", nil)
	var callers []*agent.Agent
	for on := range 3 {
		callers = append(callers, s.connect(on, fmt.Sprint("mooring/caller", on), nil, server))
	}
	for i := range 12 {
		successor := s.connect((i+1)%3, "cam", testbed.Echo)
		for _, a := range callers { // it can be reached as soon as it has its Welcome
			_, err := a.Request(s.Ctx, "cam", nil)
			rig.Check(t, err)
		}
		rig.Next(t, old.Done())
		s.ExpectError(old.Status().Err, agent.ErrReplaced)
		old = successor
	}
	old.Close()
	s.expectEvents("cam 1 true", "cam 2 false")
}

func TestAGatewayWithoutNATSServesItsOwnAndHeals(t *testing.T) {
	s := newTestCluster(t)
	hang, entered := make(chan bool), make(chan bool, 1)
	s.connect(0, "near", testbed.Echo)
	s.connect(0, "hanging", func(context.Context, *agent.Message) (*agent.Message, error) {
		entered <- true
		<-hang
		return nil, nil
	})
	defer close(hang)
	a, b, stale := s.connect(0, "a", nil), s.connect(1, "b", nil), s.connect(0, "cam", nil)
	news := s.Subscribe(a, "topic:news", agent.SubscribeOptions{})
	asked := make(chan error)
	go func() { _, err := b.Request(s.Ctx, "hanging", nil); asked <- err }()
	<-entered

	s.members[0].proxy.SetDown(true)
	_, err := a.Request(s.Ctx, "near", nil)
	rig.Check(t, err)
	s.connect(2, "cam", testbed.Echo)
	for range 100 { // more than a window, which the loss gives back
		rig.Check(t, b.Notify(s.Ctx, "near", &agent.Message{Body: make([]byte, 8<<10)}))
	}
	s.ExpectError(rig.Next(t, asked), agent.ErrLeft)
	s.awaitRemotes(0, 1, 1)
	_, err = b.Request(s.Ctx, "near", nil)
	s.ExpectError(err, agent.ErrNobody)
	s.connect(0, "newcomer", testbed.Echo)

	s.members[0].proxy.SetDown(false)
	rig.Next(t, stale.Done())
	s.ExpectError(stale.Status().Err, agent.ErrReplaced)
	for from, to := range map[*agent.Agent]string{a: "cam", b: "newcomer"} {
		rig.Eventually(t, to+" answers", func() bool { _, err := from.Request(s.Ctx, to, nil); return err == nil })
	}
	rig.Check(t, b.Notify(s.Ctx, "topic:news", agent.Text("healed")))
	s.Expect(news, "healed")
}

func TestADrainingGatewayFinishesRequestsAndItsAgentsMove(t *testing.T) {
	s := newTestCluster(t)
	entered, proceed := make(chan bool), make(chan bool)
	s.connect(1, "b", func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		if m.Type == "slow" {
			entered <- true
			<-proceed
		}
		return m, nil
	})
	a := s.connect(0, "a", nil, func(_ *wire.Claims, c *agent.Config) { c.Gateways = append(c.Gateways, s.members[2].address) })
	replied := make(chan error)
	go func() { _, err := a.Request(s.Ctx, "b", &agent.Message{Type: "slow"}); replied <- err }()
	<-entered
	go s.members[0].stop()
	rig.Eventually(t, "it drains", func() bool { return s.members[0].gateway.Ready() != nil })
	close(proceed)
	rig.Check(t, rig.Next(t, replied))
	s.awaitRemotes(0, 1, 1)
	rig.Eventually(t, "a has moved", func() bool { _, err := a.Request(s.Ctx, "b", nil); return err == nil })
	if lost := s.metric(1, "mooring_mesh_peers_lost_total", ""); lost > 0 {
		t.Error("its goodbye was not heard")
	}
}

func TestAnAgentTriesOthersBeforeTheGatewayThatItLost(t *testing.T) {
	s := newTestCluster(t)
	proxy := rig.NewProxy(t, s.members[0].address)
	a := s.connect(0, "a", nil, func(_ *wire.Claims, c *agent.Config) { c.Gateways = []string{proxy.Addr(), s.members[1].address} })
	proxy.Cut()
	rig.Eventually(t, "a has moved", func() bool { return a.Status().Gateway == s.members[1].address })
}

func TestPeersConnectThroughTheRelayOfTwoGateways(t *testing.T) {
	s := newTestCluster(t)
	// It has no grant for its caller, and no UDP.
	listener, err := s.connect(1, "cam", nil, func(c *wire.Claims, _ *agent.Config) { c.Send = []string{"topic:none"} }).Listen(nil)
	rig.Check(t, err)
	near, err := s.connect(0, "viewer", nil).Dial(s.Ctx, "cam")
	rig.Check(t, err)
	far, err := listener.Accept(s.Ctx)
	rig.Check(t, err)
	out, err := far.OpenStream(s.Ctx)
	rig.Check(t, err)
	go func() { _, _ = out.Write(make([]byte, 1<<20)) }() // the reader tells
	in, err := near.AcceptStream(s.Ctx)
	rig.Check(t, err)
	_, err = io.ReadFull(in, make([]byte, 1<<20))
	rig.Check(t, err)
	if far.Name() != "viewer" || s.published(1) < 1<<20 {
		t.Errorf("%s was sent %d bytes through NATS", far.Name(), s.published(1))
	}
}
