package messaging

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
)

func TestNotificationsArriveInOrderUnderFlowControl(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Gateway.Window = 4 << 10 })
		handler, got := testbed.Collect()
		d.Connect("b", handler)
		a := d.Connect("a", nil)
		const n = 30_000 // several times every window on the way
		sent := make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < n && err == nil; i++ {
				err = a.Notify(d.Ctx, "b", agent.Text(strconv.Itoa(i)))
			}
			sent <- err
		}()
		for i := range n {
			if m := rig.Next(t, got); m.Text() != strconv.Itoa(i) || m.From != "a" || m.To != "b" {
				t.Fatalf("message %d is %+v", i, m)
			}
		}
		rig.Check(t, <-sent)
	})
}

func TestEachFailureOfARequestHasItsOwnError(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		proxy, entered := rig.NewProxy(t, d.Gateways[0]), make(chan bool, 2)
		finished := make(chan struct{})
		defer close(finished)
		d.Connect("b", nil, testbed.Via(proxy), func(c *agent.Config) {
			c.Handlers = map[string]agent.Handler{
				"echo":  testbed.Echo,
				"fail":  func(context.Context, *agent.Message) (*agent.Message, error) { return nil, errors.New("no film") },
				"panic": func(context.Context, *agent.Message) (*agent.Message, error) { panic("lens cap") },
				"huge": func(context.Context, *agent.Message) (*agent.Message, error) {
					return &agent.Message{Body: make([]byte, 2<<20)}, nil
				},
				"hang": func(ctx context.Context, _ *agent.Message) (*agent.Message, error) {
					entered <- true
					<-ctx.Done()
					<-finished // No reply may race with the caller's own deadline.
					return nil, ctx.Err()
				},
			}
		})
		a := d.Connect("a", nil)
		for _, c := range []struct {
			to, kind string
			want     error
			text     string
		}{
			{"ghost", "echo", agent.ErrNobody, "not connected"},
			{"queue:idle", "echo", agent.ErrNobody, "no consumer"},
			{"topic:t", "echo", agent.ErrInvalid, "topic"},
			{"b\n", "echo", agent.ErrInvalid, "control"},
			{"b", "fail", agent.ErrHandler, "no film"},
			{"b", "panic", agent.ErrHandler, "lens cap"},
			{"b", "other", agent.ErrHandler, `no handler for type "other"`},
			{"b", "huge", agent.ErrHandler, "limit 1048576"},
		} {
			if _, err := a.Request(d.Ctx, c.to, &agent.Message{Type: c.kind}); !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.text) {
				t.Errorf("%s to %q: %v, want %v and %q", c.kind, c.to, err, c.want, c.text)
			}
		}
		_, err := a.Request(d.Ctx, "b", &agent.Message{Body: make([]byte, 1<<20+1)})
		d.ExpectError(err, agent.ErrTooLarge)
		reply, err := a.Request(d.Ctx, "b", &agent.Message{Type: "echo", Body: make([]byte, 1<<20)})
		if err != nil || len(reply.Body) != 1<<20 || reply.From != "b" {
			t.Fatalf("the largest body: %v", err)
		}

		go func() {
			<-entered
			proxy.Cut()
		}()
		_, err = a.Request(d.Ctx, "b", &agent.Message{Type: "hang"})
		d.ExpectError(err, agent.ErrLeft)

		rig.Eventually(t, "b is back", func() bool { _, err := a.Request(d.Ctx, "b", &agent.Message{Type: "echo"}); return err == nil })
		// This caller hears nothing, so the gateway's own timeout cannot race with its deadline either.
		stalled := rig.NewProxy(t, d.Gateways[0])
		caller := d.Connect("caller", nil, testbed.Via(stalled))
		stalled.Stall()
		defer stalled.Cut()
		short, cancel := context.WithTimeout(d.Ctx, 50*time.Millisecond)
		defer cancel()
		_, err = caller.Request(short, "b", &agent.Message{Type: "hang"})
		d.ExpectError(err, agent.ErrTimeout)
		d.ExpectError(err, context.DeadlineExceeded)
	})
}

func TestHandlersThatCallBackDoNotDeadlockAFullPool(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		agents := make(map[string]*agent.Agent)
		bounce := func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
			if len(m.Body) == 0 {
				return agent.Text("bottom"), nil
			}
			return agents[m.To].Request(ctx, m.From, &agent.Message{Body: m.Body[1:]})
		}
		for _, name := range []string{"a", "b"} {
			agents[name] = d.Connect(name, bounce, func(c *agent.Config) { c.Workers = 1 })
		}
		var callers sync.WaitGroup
		for range 200 {
			callers.Go(func() {
				if reply, err := agents["a"].Request(d.Ctx, "b", agent.Text("12345")); err != nil || reply.Text() != "bottom" {
					t.Errorf("reply %v, error %v", reply, err)
				}
			})
		}
		callers.Wait()
	})
}

func TestACallBackOvertakesAFullWindowOfNotifications(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		var a, b *agent.Agent
		var handled atomic.Int64
		a = d.Connect("a", func(ctx context.Context, _ *agent.Message) (*agent.Message, error) { return a.Request(ctx, "b", nil) })
		b = d.Connect("b", func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
			if m.IsRequest() {
				return nil, nil
			}
			_, err := b.Request(ctx, "a", nil)
			if err == nil {
				handled.Add(1)
			}
			return nil, err
		})
		for range 100 {
			rig.Check(t, a.Notify(d.Ctx, "b", &agent.Message{Body: make([]byte, 100<<10)}))
		}
		rig.Eventually(t, "all were handled", func() bool { return handled.Load() == 100 })
	})
}

// flood notifies a destination until its credit is used up.
func (d *fixture) flood(a *agent.Agent, to string) {
	for sent := 0; ; sent++ {
		ctx, cancel := context.WithTimeout(d.Ctx, 300*time.Millisecond)
		err := a.Notify(ctx, to, &agent.Message{Body: make([]byte, 8<<10)})
		cancel()
		if errors.Is(err, agent.ErrTimeout) && d.metric("mooring_gateway_backlog_bytes", "") >= float64(d.Settings.Gateway.Window*3/4) {
			return
		}
		if sent > 1000 {
			d.Fatalf("8 MiB went to an Agent that takes nothing (%v)", err)
		}
	}
}

func TestAnAgentThatStopsReadingHoldsUpNoOtherDestination(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		proxy := rig.NewProxy(t, d.Gateways[0])
		d.Connect("stuck", testbed.Echo, testbed.Via(proxy))
		handler, got := testbed.Collect()
		d.Connect("well", handler)
		a := d.Connect("a", nil)
		proxy.Stall()
		d.flood(a, "stuck")
		if held := d.metric("mooring_gateway_backlog_bytes", ""); held > float64(d.Settings.Gateway.Window+9<<10) {
			t.Errorf("the gateway holds %v bytes, more than the sender's window", held)
		}
		for range 200 {
			rig.Check(t, a.Notify(d.Ctx, "well", &agent.Message{Body: make([]byte, 8<<10)}))
			rig.Next(t, got)
		}
		d.SendText(a, "stuck", "mail is still kept")

		proxy.Cut()
		rig.Check(t, a.Notify(d.Ctx, "stuck", nil)) // the credit comes back with the connection's end
		rig.Eventually(t, "the backlog is freed", func() bool { return d.metric("mooring_gateway_backlog_bytes", "") == 0 })
	})
}

func TestRepliesAndControlFramesPassAFullDataQueue(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		blocked, _ := testbed.Collect()
		full := d.Connect("full", blocked)
		a := d.Connect("a", testbed.Echo)
		d.flood(a, "full")
		_, err := full.Request(d.Ctx, "a", nil)
		rig.Check(t, err)
		d.SendText(full, "queue:q", "x")
		d.Expect(d.Subscribe(full, "queue:q", agent.SubscribeOptions{}), "x")
	})
}

func TestASlowSubscriberLosesMessagesAndHoldsUpNobody(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Gateway.LinkBacklog = 1 << 20 })
		d.Subscribe(d.Connect("slow", nil), "topic:t", agent.SubscribeOptions{})
		quick := d.Subscribe(d.Connect("quick", nil), "topic:t", agent.SubscribeOptions{})
		a := d.Connect("a", nil)
		for i := range 100 {
			body := fmt.Sprintf("%065536d", i)
			rig.Check(t, a.Notify(d.Ctx, "topic:t", agent.Text(body)))
			d.Expect(quick, body)
		}
		rig.Eventually(t, "all are dropped but a window and a backlog of 16 each", func() bool { // the last may still be on its way to another gateway
			return d.metric("mooring_gateway_dropped_total", "slow") == 100-16-16
		})
	})
}

func TestTopicsFilterShareAndLeaveOutTheirPublisher(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a, b := d.Connect("a", nil), d.Connect("b", nil)
		fast := d.Subscribe(b, "topic:t", agent.SubscribeOptions{Selector: "speed > 80"})
		others := d.Subscribe(a, "topic:t", agent.SubscribeOptions{NoLocal: true})
		var group []*agent.Subscription
		for range 2 {
			group = append(group, d.Subscribe(d.ConnectAs(testbed.Shared("shared"), nil), "topic:t", agent.SubscribeOptions{Group: "g"}))
		}
		speed := func(n int) *agent.Message {
			return &agent.Message{Body: []byte(strconv.Itoa(n)), Properties: map[string]any{"speed": n}}
		}
		rig.Check(t, a.Notify(d.Ctx, "topic:t", speed(50)))
		rig.Check(t, a.Notify(d.Ctx, "topic:t", speed(90)))
		d.Expect(fast, "90")
		rig.Check(t, d.TrySend(b, "topic:t", speed(60)))
		rig.Check(t, d.TrySend(b, "topic:t", speed(100)))
		if m := d.Expect(fast, "100"); m.ID == "" || m.Time.IsZero() || m.To != "topic:t" {
			t.Errorf("the live copy of a sent message is %+v", m)
		}
		d.Expect(others, "60", "100")
		d.Expect(group[1], "50", "60")
		d.Expect(group[0], "90", "100")
	})
}

func TestRequestsToAQueueSpreadOverItsWorkers(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		for _, name := range []string{"w1", "w2", "w3"} {
			d.Subscribe(d.Connect(name, nil), "queue:work", agent.SubscribeOptions{Handler: testbed.Echo})
		}
		manual := d.Subscribe(d.Connect("w4", nil), "queue:work", agent.SubscribeOptions{})
		go func() {
			for m, err := manual.Receive(d.Ctx); err == nil; m, err = manual.Receive(d.Ctx) {
				_ = m.Reply(d.Ctx, nil)
			}
		}()
		a, served := d.Connect("a", nil), make(map[string]int)
		for range 40 {
			reply, err := a.Request(d.Ctx, "queue:work", nil)
			rig.Check(t, err)
			served[reply.From]++
		}
		if fmt.Sprint(served) != "map[w1:10 w2:10 w3:10 w4:10]" {
			t.Errorf("served: %v", served)
		}
	})
}
