package messaging

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// declaring makes a fixture's gateways start with these declarations.
func declaring(declared ...queue.Declared) func(*fixture) {
	return func(d *fixture) { d.Settings.Queues.Declare = declared }
}

// cameras returns topics that lie in every partition.
func cameras(count int) (topics []string) {
	for i := range count {
		topics = append(topics, fmt.Sprintf("topic:fleet/cam-%d/gps", i))
	}
	return topics
}

// receiveAll receives so many messages, and returns their bodies by destination.
func (d *fixture) receiveAll(sub *agent.Subscription, count int) map[string][]string {
	d.Helper()
	bodies := make(map[string][]string)
	for range count {
		m := d.Receive(sub)
		bodies[m.To] = append(bodies[m.To], m.Text())
	}
	return bodies
}

func TestPatterns(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		admin, camera := d.ConnectAs(testbed.Admin("admin"), nil), d.Connect("camera", nil)

		t.Run("a live pattern gets each matching message once", func(*testing.T) {
			sub := d.Subscribe(d.Connect("live", nil), "topic:fleet/*/gps", agent.SubscribeOptions{
				Topics: []string{"topic:fleet/cam-1/*", "topic:fleet/cam-1/gps", "topic:end"},
			})
			for _, topic := range []string{"topic:fleet/gps", "topic:fleet/cam-1/gps", "topic:fleet/cam-2/gps/x", "topic:fleet/cam-2/gps", "topic:end"} {
				d.Check(camera.Notify(d.Ctx, topic, agent.Text(topic)))
			}
			d.Expect(sub, "topic:fleet/cam-1/gps", "topic:fleet/cam-2/gps", "topic:end")
			d.SendText(camera, "topic:fleet/cam-1/gps", "stored")
			if m := d.Expect(sub, "stored"); m.To != "topic:fleet/cam-1/gps" {
				d.Errorf("it is addressed to %q", m.To)
			}
			d.Check(sub.Close(d.Ctx))
			if n := d.metric("mooring_gateway_patterns", ""); n != 0 {
				d.Errorf("%v patterns are left", n)
			}
		})

		t.Run("a pattern stays within the grants and off the servers' topics", func(*testing.T) {
			tenant := d.ConnectAs(&wire.Claims{Name: "tenant", Receive: []string{"topic:acme/*", "topic:presence"}}, nil)
			live := d.Subscribe(tenant, "topic:*", agent.SubscribeOptions{})
			durable := d.Subscribe(tenant, "topic:*", agent.SubscribeOptions{Durable: "all"})
			everything := d.Subscribe(admin, "topic:*", agent.SubscribeOptions{})
			presence := d.Subscribe(admin, "topic:pres*", agent.SubscribeOptions{Selector: "terminal = 'newcomer'"})
			d.Connect("newcomer", nil)
			d.Receive(presence)
			d.SendText(camera, "topic:mooring/events", "reserved")
			d.SendText(camera, camera.TemporaryTopic(), "temporary")
			d.SendText(camera, "topic:rival/1", "secret")
			d.Expect(everything, "secret")
			d.SendText(camera, "topic:acme/1", "own")
			d.Expect(live, "own")
			d.Expect(durable, "own")
			_, err := tenant.Subscribe(d.Ctx, "topic:rival/*", agent.SubscribeOptions{})
			d.ExpectError(err, agent.ErrForbidden)
			d.Check(errors.Join(durable.Close(d.Ctx), tenant.Unsubscribe(d.Ctx, "all"), everything.Close(d.Ctx)))
		})

		t.Run("what a narrower token may not read becomes a dead letter", func(*testing.T) {
			wide := d.Connect("reader", nil)
			d.Check(d.Subscribe(wide, "topic:site/*", agent.SubscribeOptions{Durable: "d"}).Close(d.Ctx))
			wide.Close()
			d.SendText(camera, "topic:site/a", "no longer allowed")
			d.SendText(camera, "topic:site/b", "allowed")
			narrow := d.ConnectAs(&wire.Claims{Name: "reader", Receive: []string{"topic:site/b"}}, nil)
			d.Expect(d.Subscribe(narrow, "topic:site/*", agent.SubscribeOptions{Durable: "d"}), "allowed")
			if dead := d.Browse(admin, "queue:dead-letters", ""); len(dead) != 1 || dead[0].DeadLetter.Cause != wire.CauseForbidden {
				d.Errorf("the dead letters are %v", dead)
			}
		})

		t.Run("bad patterns and options are refused", func(*testing.T) {
			for to, options := range map[string]agent.SubscribeOptions{
				"queue:jobs*":        {},
				"topic:a/~*":         {},
				"topic:**mqtt:a/#/b": {},
				"topic:" + string(slices.Repeat([]byte("*a"), 33)): {},
				"queue:jobs":      {Topics: []string{"topic:a"}},
				"queue:retained":  {Retained: true},
				"topic:exclusive": {Exclusive: true},
				"topic:expiring":  {Expiry: time.Hour},
				"topic:ordered":   {Ordered: true},
			} {
				_, err := camera.Subscribe(d.Ctx, to, options)
				d.ExpectError(err, agent.ErrInvalid)
			}
			d.ExpectError(d.TrySend(camera, "topic:fleet/*", nil), agent.ErrInvalid)
		})
	})
}

func TestADurablePatternGetsEveryMessageOnceAndInOrder(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		options := agent.SubscribeOptions{Durable: "gps", Topics: []string{"topic:fleet/cam-1*"}}
		backend, camera := d.Connect("backend", nil), d.Connect("camera", nil)
		d.Check(d.Subscribe(backend, "topic:fleet/*/gps", options).Close(d.Ctx))
		topics, steps := cameras(40), []string{"1", "2", "3"}
		var receipts []*agent.Receipt
		for _, step := range steps[:2] {
			for _, topic := range topics {
				receipts = append(receipts, rig.Must(camera.Send(d.Ctx, topic, agent.Text(step))))
			}
		}
		for _, receipt := range receipts {
			d.Check(receipt.Wait(d.Ctx))
		}
		if q := d.Queue(d.ConnectAs(testbed.Admin("admin"), nil), "durable:backend:gps"); q.Messages != 80 || len(q.Topics) != 2 {
			t.Fatalf("once all receipts have come, the subscription is %v", q)
		}

		d.restart()
		tx := camera.Begin()
		for _, topic := range topics {
			d.Check(tx.Send(topic, agent.Text(steps[2])))
		}
		d.Check(tx.Commit(d.Ctx))
		sub := d.Subscribe(backend, "topic:fleet/*/gps", options)
		for topic, bodies := range d.receiveAll(sub, len(topics)*len(steps)) {
			if !slices.Equal(bodies, steps) {
				t.Errorf("%s gave %q", topic, bodies)
			}
		}

		// A subscription that changes between a pattern and one topic moves to another partition.
		d.Check(sub.Close(d.Ctx))
		d.SendText(camera, topics[7], "kept")
		d.Check(d.Subscribe(backend, topics[0], agent.SubscribeOptions{Durable: "gps", Ack: agent.ClientAck}).Close(d.Ctx))
		for _, topic := range topics {
			d.SendText(camera, topic, topic)
		}
		d.ExpectStored(d.ConnectAs(testbed.Admin("admin"), nil), "durable:backend:gps", "kept", topics[0])
	})
}

func TestAFullDurablePatternRefusesPublishersExceptOnLossyTopics(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, declaring(queue.Declared{Name: "topic:fleet/noise/*", DropOldest: true}), func(d *fixture) { d.Settings.Queues.MaxMessages = 10 })
		backend, camera := d.Connect("backend", nil), d.Connect("camera", nil)
		options := agent.SubscribeOptions{Durable: "all"}
		d.Check(d.Subscribe(backend, "topic:fleet/*", options).Close(d.Ctx))
		topics := cameras(40)
		stored := 0
		for _, topic := range topics {
			if err := d.TrySend(camera, topic, nil); err == nil {
				stored++
			} else {
				d.ExpectError(err, agent.ErrQueueFull)
			}
		}
		if stored < 10 || stored > 20 || on == embedded && stored != 10 {
			t.Errorf("%d were stored in a subscription for 10", stored)
		}
		for i := range 8 {
			d.SendText(camera, fmt.Sprint("topic:fleet/noise/", i), "missed")
		}
		sub := d.Subscribe(backend, "topic:fleet/*", options)
		if m := d.Receive(sub); m.Missed != 8 {
			t.Errorf("it is told of %d missed messages, want 8", m.Missed)
		}
		d.receiveAll(sub, stored-1)
		rig.Eventually(t, "it takes messages again", func() bool { return d.TrySend(camera, topics[0], agent.Text("again")) == nil })
		d.Expect(sub, "again")
	})
}

func TestPatternsCountAgainstTheQuotaAndCanBeDeclared(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		declared := queue.Declared{Name: "durable:backend:gps", Topic: "topic:fleet/*/gps"}
		d := on.start(t, declaring(declared), func(d *fixture) { d.Settings.Queues.Quota.Subscriptions = 3 })
		camera := d.Connect("camera", nil)
		for _, topic := range cameras(12) {
			d.SendText(camera, topic, "here")
		}
		if got := d.receiveAll(d.Subscribe(d.Connect("backend", nil), declared.Topic, agent.SubscribeOptions{Durable: "gps"}), 12); len(got) != 12 {
			t.Errorf("it got %v", got)
		}
		_, err := camera.Subscribe(d.Ctx, "topic:a*", agent.SubscribeOptions{Durable: "d", Topics: cameras(3)})
		d.ExpectErrorText(err, "queues.quota.subscriptions")
		d.Subscribe(camera, "topic:a*", agent.SubscribeOptions{Durable: "d", Topics: cameras(2)})
	})
}

func TestASubscriptionExpiresOnceItIsUnused(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		admin, a := d.ConnectAs(testbed.Admin("admin"), nil), d.Connect("a", nil)
		used := d.Subscribe(a, "topic:t/*", agent.SubscribeOptions{Durable: "used", Expiry: time.Millisecond})
		unused := d.Subscribe(a, "topic:t/*", agent.SubscribeOptions{Durable: "unused", Expiry: 50 * time.Millisecond})
		d.Check(unused.Close(d.Ctx))
		rig.Eventually(t, "it is gone", func() bool { return d.Queue(admin, "durable:a:unused") == nil })
		d.SendText(a, "topic:t/1", "still here")
		d.Expect(used, "still here")
		if n := d.metric("mooring_queue_expired_subscriptions_total", ""); n < 1 {
			t.Errorf("%v are counted", n)
		}
	})
}

func TestADurablePatternIsFullOfMessagesThatAreNotReadyToo(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Queues.MaxMessages = 10 })
		a := d.ConnectAs(testbed.Admin("admin"), nil)
		for kind, m := range map[string]*agent.Message{"grouped": {Group: "g"}, "delayed": {Delay: time.Hour}} {
			d.Check(d.Subscribe(a, "topic:"+kind+"/*", agent.SubscribeOptions{Durable: kind}).Close(d.Ctx))
			rig.Eventually(t, "every partition refuses", func() bool {
				return !slices.ContainsFunc(d.spread("topic:"+kind+"/"), func(topic string) bool {
					return !errors.Is(d.TrySend(a, topic, m), agent.ErrQueueFull)
				})
			})
		}
	})
}

func TestANarrowerTokenCannotReadAPatternsBacklogByNamingOneTopic(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		camera, wide := d.Connect("camera", nil), d.Connect("reader", nil)
		d.Check(d.Subscribe(wide, "topic:site/*", agent.SubscribeOptions{Durable: "d"}).Close(d.Ctx))
		wide.Close()
		d.SendText(camera, "topic:site/a", "secret")
		d.SendText(camera, "topic:site/b", "allowed")
		narrow := d.ConnectAs(&wire.Claims{Name: "reader", Receive: []string{"topic:site/b"}}, nil)
		d.Expect(d.Subscribe(narrow, "topic:site/b", agent.SubscribeOptions{Durable: "d"}), "allowed")
	})
}

func TestARefusedChangeOfTopicsLeavesTheSubscriptionAsItWas(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Queues.Quota.Subscriptions = 8 })
		a := d.ConnectAs(testbed.Admin("admin"), nil)
		for _, topic := range d.spread("topic:t") {
			d.Check(d.Subscribe(a, topic, agent.SubscribeOptions{Durable: "d"}).Close(d.Ctx))
			_, err := a.Subscribe(d.Ctx, "topic:"+strings.Repeat("*x", 12), agent.SubscribeOptions{Durable: "d"})
			d.ExpectErrorText(err, "counting each topic and wildcard")
			d.SendText(a, topic, "kept")
			d.ExpectStored(a, "durable:admin:d", "kept")
			d.Check(a.Unsubscribe(d.Ctx, "d"))
		}
	})
}

func TestAMessageTooLargeForAPatternDoesNotPushOutItsBacklog(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Queues.MaxBytes = 10_000 })
		a := d.ConnectAs(testbed.Admin("admin"), nil)
		d.Check(d.Subscribe(a, "topic:t*", agent.SubscribeOptions{Durable: "d", DropOldest: true}).Close(d.Ctx))
		d.SendText(a, "topic:t", "small")
		for _, topic := range d.spread("topic:t") {
			_ = d.TrySend(a, topic, &agent.Message{Body: make([]byte, 20_000)}) // Only the subscription's own partition refuses it.
		}
		d.ExpectStored(a, "durable:admin:d", "small")
	})
}

func TestAPatternWithAShortExpiryGetsAllThatFollowsItsSubscribe(t *testing.T) {
	d := clustered.start(t)
	a := d.ConnectAs(testbed.Admin("admin"), nil)
	for i := range 20 {
		prefix, durable := fmt.Sprint("topic:r", i, "/"), fmt.Sprint("d", i)
		d.Subscribe(a, prefix+"*", agent.SubscribeOptions{Durable: durable, Expiry: time.Millisecond, Ack: agent.ClientAck})
		var receipts []*agent.Receipt
		for _, topic := range d.spread(prefix) {
			receipts = append(receipts, rig.Must(a.Send(d.Ctx, topic, agent.Text("x"))))
		}
		for _, receipt := range receipts {
			d.Check(receipt.Wait(d.Ctx))
		}
		d.ExpectStored(a, "durable:admin:"+durable, "x", "x", "x")
	}
}

func TestASubscriptionAtItsQuotaCanChangeItsTopics(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Queues.Quota.Subscriptions = 3 })
		a := d.ConnectAs(testbed.Admin("admin"), nil)
		subscribe := func(durable string, topics ...string) error {
			sub, err := a.Subscribe(d.Ctx, topics[0], agent.SubscribeOptions{Durable: durable, Topics: topics[1:], Ack: agent.ClientAck})
			if err != nil {
				return err
			}
			return sub.Close(d.Ctx)
		}
		d.Check(subscribe("other", "topic:x", "topic:y"))
		for i, topic := range d.spread("topic:t") {
			d.Check(subscribe("d", topic))
			d.SendText(a, topic, "kept")
			rig.Eventually(t, "every partition knows that the quota is used up", func() bool {
				return !slices.ContainsFunc(d.spread("topic:more"), func(topic string) bool {
					return subscribe("more", topic) == nil && a.Unsubscribe(d.Ctx, "more") == nil
				})
			})
			d.ExpectStored(a, "durable:admin:d", slices.Repeat([]string{"kept"}, i+1)...)
		}
	})
}

func TestACalledOffMessageLeavesASubscriptionThatHasChangedItsTopic(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a := d.ConnectAs(testbed.Admin("admin"), nil)
		topics := d.spread("topic:t")
		d.Check(d.Subscribe(a, topics[0], agent.SubscribeOptions{Durable: "d"}).Close(d.Ctx))
		id := d.Send(a, topics[0], &agent.Message{Delay: time.Hour})
		d.Check(d.Subscribe(a, topics[1], agent.SubscribeOptions{Durable: "d"}).Close(d.Ctx))
		d.Check(a.Remove(d.Ctx, topics[0], id))
		if q := d.Queue(a, "durable:admin:d"); q.Messages != 0 {
			t.Errorf("the copy is left: %v", q)
		}
	})
}
