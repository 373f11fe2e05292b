package mesh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestNotificationsKeepTheirOrderThroughCutsFromNATS(t *testing.T) {
	s := newSite(t)
	handler, got := collect()
	s.connect(1, "b", handler)
	a := s.connect(0, "a", nil)
	const n = 50_000
	sent := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < n && err == nil; i++ {
			err = a.Notify(s.ctx, "b", agent.Text(strconv.Itoa(i)))
		}
		sent <- err
	}()
	for i := range n {
		if m := rig.Next(t, got); m.Text() != strconv.Itoa(i) || m.From != "a" || m.To != "b" {
			t.Fatalf("message %d is %+v", i, m)
		}
		if i%20_000 == 100 {
			s.members[i/20_000%2].line.Cut()
		}
	}
	rig.Check(t, <-sent)
}

func TestLocalTrafficStaysLocalAndATopicCrossesOnce(t *testing.T) {
	s := newSite(t)
	a, body := s.connect(0, "a", nil), string(make([]byte, 512<<10))
	s.connect(0, "b", echo)
	near := s.subscribe(a, "topic:t", agent.SubscribeOptions{})
	s.subscribe(s.connect(2, "picky", nil), "topic:t", agent.SubscribeOptions{Selector: "rare"})
	_, err := a.Request(s.ctx, "b", agent.Text(body))
	rig.Check(t, errors.Join(err, a.Notify(s.ctx, "b", agent.Text(body)), a.Notify(s.ctx, "topic:t", agent.Text(body))))
	s.expect(near, body)

	var far []*agent.Subscription
	for i := range 5 {
		far = append(far, s.subscribe(s.connect(1, fmt.Sprint("far", i), nil), "topic:t", agent.SubscribeOptions{}))
	}
	rig.Check(t, a.Notify(s.ctx, "topic:t", agent.Text(body)))
	for _, sub := range far {
		s.expect(sub, body)
	}
	if copies := s.published(0) / uint64(len(body)); copies != 1 {
		t.Errorf("%d copies went through NATS, want one", copies)
	}
}

func TestASlowReceiverHoldsUpOnlyItsOwnSenders(t *testing.T) {
	s := newSite(t)
	blocked, _ := collect()
	stuck := s.connect(1, "stuck", blocked)
	handler, got := collect()
	s.connect(1, "well", handler)
	a, m := s.connect(0, "a", nil), &agent.Message{Body: make([]byte, 8<<10)}
	held := func() int { return int(s.metric(1, "mooring_gateway_backlog_bytes", "")) }
	for sent := 0; ; sent++ {
		ctx, cancel := context.WithTimeout(s.ctx, 300*time.Millisecond)
		err := a.Notify(ctx, "stuck", m)
		cancel()
		if err != nil && held() >= s.settings.Window/2 {
			break
		} else if sent > 1000 {
			t.Fatal("8 MiB went to an Agent that takes nothing")
		}
	}
	if held() > s.settings.Window+9<<10 {
		t.Errorf("the gateway holds %d bytes, more than the sender's window", held())
	}
	for range 200 {
		rig.Check(t, a.Notify(s.ctx, "well", m))
		rig.Next(t, got)
	}
	stuck.Close()
	rig.Check(t, a.Notify(s.ctx, "stuck", m)) // the credit comes back with the link's end
}

func TestRequestsFailAsOnOneGateway(t *testing.T) {
	s := newSite(t)
	line, entered := rig.NewLine(t, s.members[1].address), make(chan bool)
	s.connect(1, "a.>", func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
		switch m.Type {
		case "fail":
			return nil, errors.New("no film")
		case "hang":
			entered <- true
			<-ctx.Done()
		}
		return m, nil
	}, func(_ *wire.Claims, c *agent.Config) { c.Gateways = []string{line.Addr()} })
	a := s.connect(0, "a", nil)
	if reply, err := a.Request(s.ctx, "a.>", &agent.Message{Body: make([]byte, 1<<20)}); err != nil || len(reply.Body) != 1<<20 || reply.From != "a.>" {
		t.Fatalf("the largest body: %v", err)
	}
	for to, want := range map[string]error{"a.>": agent.ErrHandler, "a.b": agent.ErrNobody, "queue:q": agent.ErrNobody, "mooring/kv": agent.ErrNobody} {
		_, err := a.Request(s.ctx, to, &agent.Message{Type: "fail"})
		s.expectErr(err, want)
	}
	_, err := s.connect(2, "meek", nil, func(c *wire.Claims, _ *agent.Config) { c.Send = []string{"a"} }).Request(s.ctx, "a.>", nil)
	s.expectErr(err, agent.ErrForbidden)

	go func() {
		<-entered
		line.Cut()
	}()
	_, err = a.Request(s.ctx, "a.>", &agent.Message{Type: "hang"})
	s.expectErr(err, agent.ErrLeft)
}

func TestTurnsAreTakenOverAllGateways(t *testing.T) {
	s := newSite(t)
	var workers []*agent.Agent
	for _, on := range []int{0, 1, 1, 2} {
		w := s.connect(on, "shared", echo)
		s.subscribe(w, "queue:work", agent.SubscribeOptions{Handler: echo})
		workers = append(workers, w)
	}
	a := s.connect(0, "a", nil)
	for len(workers) > 0 {
		for _, to := range []string{"shared", "queue:work"} {
			served := make(map[string]int)
			for range 5 * len(workers) {
				reply, err := a.Request(s.ctx, to, nil)
				rig.Check(t, err)
				served[reply.From]++
			}
			for _, w := range workers {
				if served[w.Name()] != 5 {
					t.Errorf("%s was served by %v", to, served)
				}
			}
		}
		rig.Check(t, workers[0].Drain(s.ctx))
		workers = workers[1:]
		rig.Eventually(t, "it has left", func() bool { return s.metric(0, "mooring_mesh_names", "") == float64(1+len(workers)) })
	}
}

func TestTopicsFilterShareAndLeaveOutTheirPublisher(t *testing.T) {
	s := newSite(t)
	a, b := s.connect(0, "a", nil), s.connect(1, "b", nil)
	fast := s.subscribe(b, "topic:t", agent.SubscribeOptions{Selector: "speed > 80"})
	others := s.subscribe(a, "topic:t", agent.SubscribeOptions{NoLocal: true})
	first := s.subscribe(s.connect(1, "shared", nil), "topic:t", agent.SubscribeOptions{Group: "g"})
	second := s.subscribe(s.connect(2, "shared", nil), "topic:t", agent.SubscribeOptions{Group: "g"})
	speed := func(n int) *agent.Message {
		return &agent.Message{Body: []byte(strconv.Itoa(n)), Properties: map[string]any{"speed": n}}
	}
	for _, n := range []int{50, 90, 60, 100} {
		rig.Check(t, a.Notify(s.ctx, "topic:t", speed(n)))
	}
	s.expect(fast, "90", "100")
	s.expect(second, "50", "60")
	s.expect(first, "90", "100")

	_, err := b.Send(s.ctx, "topic:t", speed(70))
	rig.Check(t, err)
	if m, err := others.Receive(s.ctx); err != nil || m.Text() != "70" || m.ID == "" || m.From != "b" {
		t.Errorf("the live copy of a sent message is %+v (%v)", m, err)
	}
}

func TestTheNewestConnectionWinsOnAnyGateway(t *testing.T) {
	s := newSite(t)
	old := s.connect(0, "cam", nil)
	var callers []*agent.Agent
	for on := range 3 {
		callers = append(callers, s.connect(on, fmt.Sprint("mooring/caller", on), nil, server))
	}
	for i := range 12 {
		successor := s.connect((i+1)%3, "cam", echo)
		for _, a := range callers { // it can be reached as soon as it has its Welcome
			_, err := a.Request(s.ctx, "cam", nil)
			rig.Check(t, err)
		}
		rig.Next(t, old.Done())
		s.expectErr(old.Status().Err, agent.ErrReplaced)
		old = successor
	}
	old.Close()
	s.expectEvents("cam 1 true", "cam 2 false")
}

func TestAGatewayWithoutNATSServesItsOwnAndHeals(t *testing.T) {
	s := newSite(t)
	hang, entered := make(chan bool), make(chan bool, 1)
	s.connect(0, "near", echo)
	s.connect(0, "hanging", func(context.Context, *agent.Message) (*agent.Message, error) {
		entered <- true
		<-hang
		return nil, nil
	})
	defer close(hang)
	a, b, stale := s.connect(0, "a", nil), s.connect(1, "b", nil), s.connect(0, "cam", nil)
	news := s.subscribe(a, "topic:news", agent.SubscribeOptions{})
	asked := make(chan error)
	go func() { _, err := b.Request(s.ctx, "hanging", nil); asked <- err }()
	<-entered

	s.members[0].line.SetDown(true)
	_, err := a.Request(s.ctx, "near", nil)
	rig.Check(t, err)
	s.connect(2, "cam", echo)
	for range 100 { // more than a window, which the loss gives back
		rig.Check(t, b.Notify(s.ctx, "near", &agent.Message{Body: make([]byte, 8<<10)}))
	}
	s.expectErr(rig.Next(t, asked), agent.ErrLeft)
	s.awaitRemotes(0, 1, 1)
	_, err = b.Request(s.ctx, "near", nil)
	s.expectErr(err, agent.ErrNobody)
	s.connect(0, "newcomer", echo)

	s.members[0].line.SetDown(false)
	rig.Next(t, stale.Done())
	s.expectErr(stale.Status().Err, agent.ErrReplaced)
	for from, to := range map[*agent.Agent]string{a: "cam", b: "newcomer"} {
		rig.Eventually(t, to+" answers", func() bool { _, err := from.Request(s.ctx, to, nil); return err == nil })
	}
	rig.Check(t, b.Notify(s.ctx, "topic:news", agent.Text("healed")))
	s.expect(news, "healed")
}

func TestADrainingGatewayFinishesRequestsAndItsAgentsMove(t *testing.T) {
	s := newSite(t)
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
	go func() { _, err := a.Request(s.ctx, "b", &agent.Message{Type: "slow"}); replied <- err }()
	<-entered
	go s.members[0].stop()
	rig.Eventually(t, "it drains", func() bool { return s.members[0].broker.Ready() != nil })
	close(proceed)
	rig.Check(t, rig.Next(t, replied))
	s.awaitRemotes(0, 1, 1)
	rig.Eventually(t, "a has moved", func() bool { _, err := a.Request(s.ctx, "b", nil); return err == nil })
	if lost := s.metric(1, "mooring_mesh_peers_lost_total", ""); lost > 0 {
		t.Error("its goodbye was not heard")
	}
}

func TestAnAgentTriesOthersBeforeTheGatewayThatItLost(t *testing.T) {
	s := newSite(t)
	line := rig.NewLine(t, s.members[0].address)
	a := s.connect(0, "a", nil, func(_ *wire.Claims, c *agent.Config) { c.Gateways = []string{line.Addr(), s.members[1].address} })
	line.Cut()
	rig.Eventually(t, "a has moved", func() bool { return a.Status().Gateway == s.members[1].address })
}

func TestPeersConnectThroughTheRelayOfTwoGateways(t *testing.T) {
	s := newSite(t)
	// It has no grant for its caller, and no UDP.
	listener, err := s.connect(1, "cam", nil, func(c *wire.Claims, _ *agent.Config) { c.Send = []string{"topic:none"} }).Listen(nil)
	rig.Check(t, err)
	near, err := s.connect(0, "viewer", nil).Dial(s.ctx, "cam")
	rig.Check(t, err)
	far, err := listener.Accept(s.ctx)
	rig.Check(t, err)
	out, err := far.OpenStream(s.ctx)
	rig.Check(t, err)
	go func() { _, _ = out.Write(make([]byte, 1<<20)) }() // the reader tells
	in, err := near.AcceptStream(s.ctx)
	rig.Check(t, err)
	_, err = io.ReadFull(in, make([]byte, 1<<20))
	rig.Check(t, err)
	if far.Name() != "viewer" || s.published(1) < 1<<20 {
		t.Errorf("%s was sent %d bytes through NATS", far.Name(), s.published(1))
	}
}
