package limits

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

// BenchmarkGrowth does each kind of work at a usual size and at ten times that, each time on a new
// server. Its figures are for one unit of size, so they stay level where cost follows the work.
func BenchmarkGrowth(b *testing.B) {
	for _, c := range []struct {
		what          string
		usual, rounds int
		work          func(s *site, n int)
	}{
		{"body-KiB", 100, 100, passBody},
		{"properties", 200, 200, passProperties},
		{"selector-terms", 1000, 50, useSelector},
		{"subscriptions", 400, 1, useSubscriptions},
		{"subscribers", 4000, 1, func(s *site, n int) { followTopic(s, n, 1, "") }},
		{"groups", 400, 1, func(s *site, n int) { followTopic(s, n, 50, "group") }},
		{"consumers", 400, 1, compete},
		{"callers", 2000, 5, callAtOnce},
		{"backlog", 50_000, 1, holdBacklog},
		{"transaction-steps", 1000, 10, func(s *site, n int) { s.check(s.commit(s.asker, "queue:q", n, agent.Text(text(100)))) }},
		{"queues", 10_000, 1, makeAndListQueues},
		{"unregistered-links", 400, 1, holdSilentLinks},
		{"logins", 500, 1, logIn},
	} {
		for _, n := range []int{c.usual, 10 * c.usual} {
			b.Run(fmt.Sprint(c.what, "/", n), func(b *testing.B) {
				var server, client, allocated, units float64
				for b.Loop() {
					s := newSite(b, "--queues.quota.queues=1000000")
					count := func(sign float64) {
						allocated += sign * s.Metric("go_memstats_alloc_bytes_total")
						server, client = server+sign*s.cpu().Seconds(), client+sign*processTime(b, os.Getpid()).Seconds()
					}
					count(-1)
					for range c.rounds {
						c.work(s, n)
					}
					count(+1)
					units += float64(n * c.rounds)
					s.Stop(os.Kill)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(server*1e6/units, "server-µs")
				b.ReportMetric(client*1e6/units, "client-µs")
				b.ReportMetric(allocated/units, "server-B")
			})
		}
	}
}

// passOn sends a message through a queue, to a new consumer with a selector.
func passOn(s *site, m *agent.Message, selector string) {
	sub, err := s.asker.Subscribe(s.ctx, "queue:q", agent.SubscribeOptions{Selector: selector})
	s.check(err)
	s.check(s.send(s.asker, "queue:q", m))
	_, err = sub.Receive(s.ctx)
	s.check(err)
	s.check(sub.Close(s.ctx))
}

func passProperties(s *site, n int) {
	m := &agent.Message{Properties: make(map[string]any)}
	for i := range n {
		m.Properties[fmt.Sprint("p", i)] = i
	}
	passOn(s, m, "p1 = 1")
}

func useSelector(s *site, n int) {
	passOn(s, &agent.Message{Properties: map[string]any{"speed": 1}}, strings.Repeat("speed > 80 OR ", n-1)+"speed = 1")
}

// useSubscriptions has one Agent wait on n queues at once, and take a message from each in turn.
func useSubscriptions(s *site, n int) {
	taken := make(chan error)
	for i := range n {
		sub, err := s.asker.Subscribe(s.ctx, numbered(i), agent.SubscribeOptions{})
		s.check(err)
		go func() {
			_, err := sub.Receive(s.ctx)
			taken <- err
		}()
	}
	for i := range n {
		s.check(s.send(s.asker, numbered(i), nil))
		s.check(<-taken)
	}
}

// followTopic has n subscriptions of ten Agents join one topic, get its messages, and leave.
func followTopic(s *site, n, messages int, group string) {
	var agents []*agent.Agent
	var got sync.WaitGroup
	got.Add(n * messages)
	for i := range n {
		if i < 10 {
			agents = append(agents, s.agent())
		}
		options := agent.SubscribeOptions{Handler: func(context.Context, *agent.Message) (*agent.Message, error) {
			got.Done()
			return nil, nil
		}}
		if group != "" {
			options.Group = fmt.Sprint(group, i)
		}
		_, err := agents[i%10].Subscribe(s.ctx, "topic:t", options)
		s.check(err)
	}
	for range messages {
		s.check(s.asker.Notify(s.ctx, "topic:t", nil))
	}
	got.Wait()
	for _, a := range agents {
		a.Close()
	}
}

func makeAndListQueues(s *site, n int) {
	s.check(s.makeQueues(s.asker, n, numbered))
	s.expectListed(n)
}

func holdSilentLinks(s *site, n int) {
	hangUp := s.dialMany("gateway", n)
	s.agent() // which is accepted after them
	hangUp()
	s.expectCalm()
}

// logIn takes n terminals, one after another, through locating, login and their NAT tests.
func logIn(s *site, n int) {
	for i := range n {
		rig.Next(s, s.logIn(fmt.Sprint("terminal-", i)))
	}
}

// callAtOnce has n goroutines of one Agent each make a request.
func callAtOnce(s *site, n int) {
	answered := make(chan error)
	for range n {
		go func() {
			_, err := s.asker.Request(s.ctx, "echo", nil)
			answered <- err
		}()
	}
	for range n {
		s.check(<-answered)
	}
}

// compete has n consumers share n messages of one queue, and leave.
func compete(s *site, n int) {
	a, taken := s.agent(), make(chan struct{}, n)
	defer a.Close()
	for range n {
		_, err := a.Subscribe(s.ctx, "queue:q", agent.SubscribeOptions{Handler: func(context.Context, *agent.Message) (*agent.Message, error) {
			taken <- struct{}{}
			return nil, nil
		}})
		s.check(err)
	}
	for range n {
		s.check(s.send(s.asker, "queue:q", nil))
		<-taken
	}
}

// holdBacklog fills a queue with n messages, and then drains it.
func holdBacklog(s *site, n int) {
	for range n / 1000 {
		s.check(s.commit(s.asker, "queue:q", 1000, agent.Text(text(100))))
	}
	sub, err := s.asker.Subscribe(s.ctx, "queue:q", agent.SubscribeOptions{Ack: agent.DupsOK, Prefetch: 1024})
	s.check(err)
	for range n {
		_, err := sub.Receive(s.ctx)
		s.check(err)
	}
}

func passBody(s *site, kib int) { passOn(s, &agent.Message{Body: make([]byte, kib<<10)}, "") }
