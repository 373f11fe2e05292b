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
	"github.com/mooring/mooring/pkg/agent"
)

func TestNotificationsArriveInOrderUnderFlowControl(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t, func(s *site) { s.settings.Window = 4 << 10 })
		handler, got := collect()
		s.connect("b", handler)
		a := s.connect("a", nil)
		const n = 30_000 // several times every window on the way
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
		}
		rig.Check(t, <-sent)
	})
}

func TestEachFailureOfARequestHasItsOwnError(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		line, entered := rig.NewLine(t, s.address), make(chan bool, 2)
		s.connect("b", nil, via(line), func(c *agent.Config) {
			c.Handlers = map[string]agent.Handler{
				"echo":  echo,
				"fail":  func(context.Context, *agent.Message) (*agent.Message, error) { return nil, errors.New("no film") },
				"panic": func(context.Context, *agent.Message) (*agent.Message, error) { panic("lens cap") },
				"huge": func(context.Context, *agent.Message) (*agent.Message, error) {
					return &agent.Message{Body: make([]byte, 2<<20)}, nil
				},
				"hang": func(ctx context.Context, _ *agent.Message) (*agent.Message, error) {
					entered <- true
					<-ctx.Done()
					time.Sleep(100 * time.Millisecond) // its caller's own deadline comes first
					return nil, ctx.Err()
				},
			}
		})
		a := s.connect("a", nil)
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
			if _, err := a.Request(s.ctx, c.to, &agent.Message{Type: c.kind}); !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.text) {
				t.Errorf("%s to %q: %v, want %v and %q", c.kind, c.to, err, c.want, c.text)
			}
		}
		_, err := a.Request(s.ctx, "b", &agent.Message{Body: make([]byte, 1<<20+1)})
		s.expectErr(err, agent.ErrTooLarge)
		reply, err := a.Request(s.ctx, "b", &agent.Message{Type: "echo", Body: make([]byte, 1<<20)})
		if err != nil || len(reply.Body) != 1<<20 || reply.From != "b" {
			t.Fatalf("the largest body: %v", err)
		}

		go func() {
			<-entered
			line.Cut()
		}()
		_, err = a.Request(s.ctx, "b", &agent.Message{Type: "hang"})
		s.expectErr(err, agent.ErrLeft)

		rig.Eventually(t, "b is back", func() bool { _, err := a.Request(s.ctx, "b", &agent.Message{Type: "echo"}); return err == nil })
		short, cancel := context.WithTimeout(s.ctx, 50*time.Millisecond)
		defer cancel()
		_, err = a.Request(short, "b", &agent.Message{Type: "hang"})
		s.expectErr(err, agent.ErrTimeout)
		s.expectErr(err, context.DeadlineExceeded)
	})
}

func TestHandlersThatCallBackDoNotDeadlockAFullPool(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		agents := make(map[string]*agent.Agent)
		bounce := func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
			if len(m.Body) == 0 {
				return agent.Text("bottom"), nil
			}
			return agents[m.To].Request(ctx, m.From, &agent.Message{Body: m.Body[1:]})
		}
		for _, name := range []string{"a", "b"} {
			agents[name] = s.connect(name, bounce, func(c *agent.Config) { c.Workers = 1 })
		}
		var callers sync.WaitGroup
		for range 200 {
			callers.Go(func() {
				if reply, err := agents["a"].Request(s.ctx, "b", agent.Text("12345")); err != nil || reply.Text() != "bottom" {
					t.Errorf("reply %v, error %v", reply, err)
				}
			})
		}
		callers.Wait()
	})
}

func TestACallBackOvertakesAFullWindowOfNotifications(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		var a, b *agent.Agent
		var handled atomic.Int64
		a = s.connect("a", func(ctx context.Context, _ *agent.Message) (*agent.Message, error) { return a.Request(ctx, "b", nil) })
		b = s.connect("b", func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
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
			rig.Check(t, a.Notify(s.ctx, "b", &agent.Message{Body: make([]byte, 100<<10)}))
		}
		rig.Eventually(t, "all were handled", func() bool { return handled.Load() == 100 })
	})
}

// flood notifies a destination until its credit is used up.
func (s *site) flood(a *agent.Agent, to string) {
	for sent := 0; ; sent++ {
		ctx, cancel := context.WithTimeout(s.ctx, 300*time.Millisecond)
		err := a.Notify(ctx, to, &agent.Message{Body: make([]byte, 8<<10)})
		cancel()
		if errors.Is(err, agent.ErrTimeout) && s.metric("mooring_gateway_backlog_bytes", "") >= float64(s.settings.Window*3/4) {
			return
		}
		if sent > 1000 {
			s.Fatalf("8 MiB went to an Agent that takes nothing (%v)", err)
		}
	}
}

func TestAnAgentThatStopsReadingHoldsUpNoOtherDestination(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		line := rig.NewLine(t, s.address)
		s.connect("stuck", echo, via(line))
		handler, got := collect()
		s.connect("well", handler)
		a := s.connect("a", nil)
		line.Stall()
		s.flood(a, "stuck")
		if held := s.metric("mooring_gateway_backlog_bytes", ""); held > float64(s.settings.Window+9<<10) {
			t.Errorf("the gateway holds %v bytes, more than the sender's window", held)
		}
		for range 200 {
			rig.Check(t, a.Notify(s.ctx, "well", &agent.Message{Body: make([]byte, 8<<10)}))
			rig.Next(t, got)
		}
		s.send(a, "stuck", "mail is still kept")

		line.Cut()
		rig.Check(t, a.Notify(s.ctx, "stuck", nil)) // the credit comes back with the link's end
		rig.Eventually(t, "the backlog is freed", func() bool { return s.metric("mooring_gateway_backlog_bytes", "") == 0 })
	})
}

func TestRepliesAndControlFramesPassAFullDataQueue(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		blocked, _ := collect()
		full := s.connect("full", blocked)
		a := s.connect("a", echo)
		s.flood(a, "full")
		_, err := full.Request(s.ctx, "a", nil)
		rig.Check(t, err)
		s.send(full, "queue:q", "x")
		s.expect(s.subscribe(full, "queue:q", agent.SubscribeOptions{}), "x")
	})
}

func TestASlowSubscriberLosesMessagesAndHoldsUpNobody(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t, func(s *site) { s.settings.LinkBacklog = 1 << 20 })
		s.subscribe(s.connect("slow", nil), "topic:t", agent.SubscribeOptions{})
		quick := s.subscribe(s.connect("quick", nil), "topic:t", agent.SubscribeOptions{})
		a := s.connect("a", nil)
		for i := range 100 {
			body := fmt.Sprintf("%065536d", i)
			rig.Check(t, a.Notify(s.ctx, "topic:t", agent.Text(body)))
			s.expect(quick, body)
		}
		rig.Eventually(t, "all are dropped but a window and a backlog of 16 each", func() bool { // the last may still be on its way to another gateway
			return s.metric("mooring_gateway_dropped_total", "slow") == 100-16-16
		})
	})
}

func TestTopicsFilterShareAndLeaveOutTheirPublisher(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		a, b := s.connect("a", nil), s.connect("b", nil)
		fast := s.subscribe(b, "topic:t", agent.SubscribeOptions{Selector: "speed > 80"})
		others := s.subscribe(a, "topic:t", agent.SubscribeOptions{NoLocal: true})
		var group []*agent.Subscription
		for range 2 {
			group = append(group, s.subscribe(s.connect("shared", nil), "topic:t", agent.SubscribeOptions{Group: "g"}))
		}
		speed := func(n int) *agent.Message {
			return &agent.Message{Body: []byte(strconv.Itoa(n)), Properties: map[string]any{"speed": n}}
		}
		rig.Check(t, a.Notify(s.ctx, "topic:t", speed(50)))
		rig.Check(t, a.Notify(s.ctx, "topic:t", speed(90)))
		s.expect(fast, "90")
		rig.Check(t, s.trySend(b, "topic:t", speed(60)))
		rig.Check(t, s.trySend(b, "topic:t", speed(100)))
		if m := s.expect(fast, "100"); m.ID == "" || m.Time.IsZero() || m.To != "topic:t" {
			t.Errorf("the live copy of a sent message is %+v", m)
		}
		s.expect(others, "60", "100")
		s.expect(group[1], "50", "60")
		s.expect(group[0], "90", "100")
	})
}

func TestRequestsToAQueueSpreadOverItsWorkers(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		for _, name := range []string{"w1", "w2", "w3"} {
			s.subscribe(s.connect(name, nil), "queue:work", agent.SubscribeOptions{Handler: echo})
		}
		manual := s.subscribe(s.connect("w4", nil), "queue:work", agent.SubscribeOptions{})
		go func() {
			for m, err := manual.Receive(s.ctx); err == nil; m, err = manual.Receive(s.ctx) {
				_ = m.Reply(s.ctx, nil)
			}
		}()
		a, served := s.connect("a", nil), make(map[string]int)
		for range 40 {
			reply, err := a.Request(s.ctx, "queue:work", nil)
			rig.Check(t, err)
			served[reply.From]++
		}
		if fmt.Sprint(served) != "map[w1:10 w2:10 w3:10 w4:10]" {
			t.Errorf("served: %v", served)
		}
	})
}
