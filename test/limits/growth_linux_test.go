package limits

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
)

// BenchmarkGrowth does each kind of work at a usual size and at ten times that, each time on a new
// server. Its figures are for one unit of size, so they stay level where cost follows the work.
func BenchmarkGrowth(b *testing.B) {
	for _, c := range []struct {
		what          string
		usual, rounds int
		work          func(d *testbed.Deployment, n int)
	}{
		{"body-KiB", 100, 100, passBody},
		{"properties", 200, 200, passProperties},
		{"selector-terms", 1000, 50, useSelector},
		{"subscriptions", 400, 1, useSubscriptions},
		{"subscribers", 4000, 1, func(d *testbed.Deployment, n int) { followTopic(d, n, 1, "") }},
		{"groups", 400, 1, func(d *testbed.Deployment, n int) { followTopic(d, n, 50, "group") }},
		{"consumers", 400, 1, compete},
		{"callers", 2000, 5, callAtOnce},
		{"backlog", 50_000, 1, holdBacklog},
		{"transaction-steps", 1000, 10, func(d *testbed.Deployment, n int) { d.Check(commit(d, d.Admin, "queue:q", n, agent.Text(text(100)))) }},
		{"queues", 10_000, 1, makeAndListQueues},
		{"unregistered-links", 400, 1, holdSilentConnections},
		{"logins", 500, 1, logInMany},
	} {
		for _, n := range []int{c.usual, 10 * c.usual} {
			b.Run(fmt.Sprint(c.what, "/", n), func(b *testing.B) {
				var server, client, allocated, units float64
				for b.Loop() {
					d := start(b, "--queues.quota.queues=1000000")
					count := func(sign float64) {
						allocated += sign * d.Metric("go_memstats_alloc_bytes_total")
						server, client = server+sign*serverTime(d).Seconds(), client+sign*processTime(b, os.Getpid()).Seconds()
					}
					count(-1)
					for range c.rounds {
						c.work(d, n)
					}
					count(+1)
					units += float64(n * c.rounds)
					d.Up.Stop(os.Kill)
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
func passOn(d *testbed.Deployment, m *agent.Message, selector string) {
	sub, err := d.Admin.Subscribe(d.Ctx, "queue:q", agent.SubscribeOptions{Selector: selector})
	d.Check(err)
	d.Check(d.TrySend(d.Admin, "queue:q", m))
	_, err = sub.Receive(d.Ctx)
	d.Check(err)
	d.Check(sub.Close(d.Ctx))
}

func passProperties(d *testbed.Deployment, n int) {
	m := &agent.Message{Properties: make(map[string]any)}
	for i := range n {
		m.Properties[fmt.Sprint("p", i)] = i
	}
	passOn(d, m, "p1 = 1")
}

func useSelector(d *testbed.Deployment, n int) {
	passOn(d, &agent.Message{Properties: map[string]any{"speed": 1}}, strings.Repeat("speed > 80 OR ", n-1)+"speed = 1")
}

// useSubscriptions has one Agent wait on n queues at once, and take a message from each in turn.
func useSubscriptions(d *testbed.Deployment, n int) {
	taken := make(chan error)
	for i := range n {
		sub, err := d.Admin.Subscribe(d.Ctx, numbered(i), agent.SubscribeOptions{})
		d.Check(err)
		go func() {
			_, err := sub.Receive(d.Ctx)
			taken <- err
		}()
	}
	for i := range n {
		d.Check(d.TrySend(d.Admin, numbered(i), nil))
		d.Check(<-taken)
	}
}

// followTopic has n subscriptions of ten Agents join one topic, get its messages, and leave.
func followTopic(d *testbed.Deployment, n, messages int, group string) {
	var agents []*agent.Agent
	var got sync.WaitGroup
	got.Add(n * messages)
	for i := range n {
		if i < 10 {
			agents = append(agents, newAgent(d))
		}
		options := agent.SubscribeOptions{Handler: func(context.Context, *agent.Message) (*agent.Message, error) {
			got.Done()
			return nil, nil
		}}
		if group != "" {
			options.Group = fmt.Sprint(group, i)
		}
		_, err := agents[i%10].Subscribe(d.Ctx, "topic:t", options)
		d.Check(err)
	}
	for range messages {
		d.Check(d.Admin.Notify(d.Ctx, "topic:t", nil))
	}
	got.Wait()
	for _, a := range agents {
		a.Close()
	}
}

func makeAndListQueues(d *testbed.Deployment, n int) {
	d.Check(makeQueues(d, d.Admin, n, numbered))
	expectListed(d, n)
}

func holdSilentConnections(d *testbed.Deployment, n int) {
	hangUp := dialMany(d, "gateway", n)
	newAgent(d) // which is accepted after them
	hangUp()
	expectIdle(d)
}

// logInMany takes n terminals, one after another, through locating, login and their NAT tests.
func logInMany(d *testbed.Deployment, n int) {
	for i := range n {
		rig.Next(d, logIn(d, fmt.Sprint("terminal-", i)))
	}
}

// callAtOnce has n goroutines of one Agent each make a request.
func callAtOnce(d *testbed.Deployment, n int) {
	answered := make(chan error)
	for range n {
		go func() {
			_, err := d.Admin.Request(d.Ctx, "echo", nil)
			answered <- err
		}()
	}
	for range n {
		d.Check(<-answered)
	}
}

// compete has n consumers share n messages of one queue, and leave.
func compete(d *testbed.Deployment, n int) {
	a, taken := newAgent(d), make(chan struct{}, n)
	defer a.Close()
	for range n {
		_, err := a.Subscribe(d.Ctx, "queue:q", agent.SubscribeOptions{Handler: func(context.Context, *agent.Message) (*agent.Message, error) {
			taken <- struct{}{}
			return nil, nil
		}})
		d.Check(err)
	}
	for range n {
		d.Check(d.TrySend(d.Admin, "queue:q", nil))
		<-taken
	}
}

// holdBacklog fills a queue with n messages, and then drains it.
func holdBacklog(d *testbed.Deployment, n int) {
	for range n / 1000 {
		d.Check(commit(d, d.Admin, "queue:q", 1000, agent.Text(text(100))))
	}
	sub, err := d.Admin.Subscribe(d.Ctx, "queue:q", agent.SubscribeOptions{Ack: agent.DupsOK, Prefetch: 1024})
	d.Check(err)
	for range n {
		_, err := sub.Receive(d.Ctx)
		d.Check(err)
	}
}

func passBody(d *testbed.Deployment, kib int) {
	passOn(d, &agent.Message{Body: make([]byte, kib<<10)}, "")
}
