package messaging

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
)

func grouped(group, body string) *agent.Message {
	return &agent.Message{Group: group, Body: []byte(body)}
}

func TestSettingsSentToAnOfflineDoorEndOnTheLast(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		d.Connect("door", nil).Close()
		for i, version := range []string{"v1", "v2", "v3"} { // Another sender must not open another lane for the group.
			d.Send(d.Connect(fmt.Sprint("backend-", i), nil), "door", grouped("settings", version))
		}
		handled, failures := make(chan string, 10), 2
		d.Connect("door", func(_ context.Context, m *agent.Message) (*agent.Message, error) {
			handled <- m.Text()
			failures--
			if failures >= 0 {
				return nil, errors.New("the flash is busy")
			}
			return nil, nil
		})
		for _, want := range []string{"v1", "v1", "v1", "v2", "v3"} {
			if got := rig.Next(t, handled); got != want {
				t.Fatalf("the door handles %s, want %s", got, want)
			}
		}
	})
}

// Four workers fail now and then, and are replaced now and then.
func TestEachGroupIsHandledInOrderByOneWorkerAtATime(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Queues.Tries = 1000 })
		const vehicles, steps = 20, 50
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(1, 2))
		next, busy, workers := make(map[string]int), make(map[string]bool), make(map[string]bool)
		progress := make(chan struct{}, vehicles*steps)
		handle := func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
			mu.Lock()
			step, fails := rig.Must(strconv.Atoi(m.Text())), random.IntN(10) == 0
			if busy[m.Group] || step != next[m.Group] {
				t.Errorf("%s gets step %d, want %d; another handler has it: %v", m.Group, step, next[m.Group], busy[m.Group])
			}
			busy[m.Group] = true
			workers[agent.FromContext(ctx).Name()] = true
			mu.Unlock()
			_, _ = agent.FromContext(ctx).Request(ctx, "nobody", nil) // a round trip, during which other handlers run
			mu.Lock()
			defer mu.Unlock()
			busy[m.Group] = false
			if fails {
				return nil, errors.New("try again")
			}
			next[m.Group]++
			progress <- struct{}{}
			return nil, nil
		}
		hire := func(concurrency int) *agent.Agent {
			worker := d.ConnectAs(testbed.Shared("worker"), nil)
			d.Subscribe(worker, "queue:trips", agent.SubscribeOptions{Handler: handle, Concurrency: concurrency, Prefetch: 16})
			return worker
		}
		pool := []*agent.Agent{hire(0), hire(0), hire(4), hire(4)}
		producer := d.Connect("producer", nil)
		for step := range steps {
			for vehicle := range vehicles {
				m := grouped(fmt.Sprint("car-", vehicle), strconv.Itoa(step))
				m.Priority = new(step % 10)
				rig.Must(producer.Send(d.Ctx, "queue:trips", m))
			}
		}
		for done := range vehicles * steps {
			rig.Next(t, progress)
			if done%250 == 100 {
				d.Check(pool[0].Drain(d.Ctx))
				pool = append(pool[1:], hire(done%3))
			}
		}
		rig.Eventually(t, "no group is left", func() bool { return d.metric("mooring_queue_groups", "") == 0 })
		if len(workers) < 4 {
			t.Errorf("only %d workers had a share", len(workers))
		}
	})
}

func TestAGroupCanBeSettledInOneTransactionAndSurvivesItsConsumersDeath(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		producer := d.Connect("producer", nil)
		for _, body := range []string{"1", "2", "3", "4"} {
			d.Send(producer, "queue:q", grouped("g", body))
		}
		manual := agent.SubscribeOptions{Ack: agent.ClientAck}
		proxy := rig.NewProxy(t, d.Gateways[0])
		worker := d.Connect("worker", nil, testbed.Via(proxy))
		sub := d.Subscribe(worker, "queue:q", manual)
		tx := worker.Begin()
		d.Check(errors.Join(tx.Ack(d.Expect(sub, "1")), tx.Ack(d.Expect(sub, "2")), tx.Commit(d.Ctx)))
		d.Expect(sub, "3", "4")

		proxy.SetDown(true)
		d.restart()
		other := d.Subscribe(d.Connect("other", nil), "queue:q", manual)
		d.Send(producer, "queue:q", grouped("g", "5"))
		d.SendText(producer, "queue:q", "in no group")
		d.Expect(other, "in no group") // The worker is in its grace period, and keeps the group.

		// The terminal restarts, which ends the grace period.
		d.Check(d.Subscribe(d.Connect("worker", nil), "queue:q", agent.SubscribeOptions{Selector: "FALSE"}).Close(d.Ctx))
		d.Expect(other, "3!", "4!", "5")
	})
}

func TestAnExclusiveConsumerHasStandbys(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		admin := d.ConnectAs(testbed.Admin("admin"), nil)
		subscribe := func(name string, exclusive bool) *agent.Subscription {
			return d.Subscribe(d.Connect(name, nil), "queue:q", agent.SubscribeOptions{Exclusive: exclusive, Ack: agent.ClientAck})
		}
		plain, first, second := subscribe("plain", false), subscribe("first", true), subscribe("second", true)
		d.SendText(admin, "queue:q", "1", "2")
		for _, group := range []string{"a", "b", "c"} {
			d.Send(admin, "queue:q", grouped(group, group))
		}
		d.Check(d.Expect(first, "1").Ack(d.Ctx))
		d.Expect(first, "2", "a", "b", "c")
		if q := d.Queue(admin, "queue:q"); q.Exclusive[:6] != "first/" || q.Groups != 3 {
			t.Errorf("the queue is %v", q)
		}
		d.Check(first.Close(d.Ctx))
		d.Expect(second, "2!", "a!", "b!", "c!")
		d.Check(errors.Join(second.Ack(d.Ctx), second.Close(d.Ctx)))
		d.SendText(admin, "queue:q", "3")
		d.Expect(plain, "3")
	})
}

func TestLiveSubscribersCanShareATopicByKey(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		seen := make(chan string, 100)
		for range 3 {
			note := func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
				seen <- m.Group + " " + agent.FromContext(ctx).Name()
				return nil, nil
			}
			d.Subscribe(d.ConnectAs(testbed.Shared("worker"), nil), "topic:t*", agent.SubscribeOptions{Group: "g", Ordered: true, Handler: note})
		}
		producer := d.Connect("producer", nil)
		var pairs []string
		for i := range 50 {
			d.Check(producer.Notify(d.Ctx, "topic:t", grouped(strconv.Itoa(i%5), "")))
			pairs = append(pairs, rig.Next(t, seen))
		}
		slices.Sort(pairs)
		pairs = slices.Compact(pairs)
		if len(pairs) != 5 {
			t.Errorf("five keys went to workers as %q", pairs)
		}
	})
}

// The second message arrives at some moment around the commit that is refused.
func TestAGroupKeepsItsOrderAfterARefusedCommit(t *testing.T) {
	d := embedded.start(t, declaring(queue.Declared{Name: "queue:full", MaxMessages: 1}))
	producer, worker := d.Connect("producer", nil), d.Connect("worker", nil)
	d.SendText(producer, "queue:full", "x")
	for i := range 20 {
		jobs := fmt.Sprint("queue:jobs-", i)
		sub := d.Subscribe(worker, jobs, byClient)
		d.Send(producer, jobs, grouped("g", "1"))
		tx := worker.Begin()
		d.Check(errors.Join(tx.Ack(d.Receive(sub)), tx.Send("queue:full", nil)))
		rig.Must(worker.Send(d.Ctx, jobs, grouped("g", "2")))
		d.ExpectError(tx.Commit(d.Ctx), agent.ErrQueueFull)
		d.Expect(sub, "1!")
	}
}
