package messaging

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func retained(body string) *agent.Message { return &agent.Message{Body: []byte(body), Retain: true} }

// expectRetained checks the retained values that a pattern matches, in any order.
func (d *fixture) expectRetained(a *agent.Agent, pattern string, want ...string) {
	d.Helper()
	if got := slices.Sorted(slices.Values(d.Bodies(a, pattern, ""))); !slices.Equal(got, want) {
		d.Fatalf("%s has the values %q, want %q", pattern, got, want)
	}
}

func TestRetainedValues(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		admin, door := d.ConnectAs(testbed.Admin("admin"), nil), d.Connect("door", nil)
		d.Send(door, "topic:doors/1", retained("closed"))
		d.Send(door, "topic:doors/1", retained("open"))
		d.SendText(door, "topic:doors/1", "not retained")
		d.Check(door.Notify(d.Ctx, "topic:doors/10", retained("jammed")))
		d.Send(door, "topic:doors/2", retained("cleared"))
		d.Send(door, "topic:doors/2", retained(""))
		d.Send(door, "topic:doors/3", &agent.Message{Body: []byte("expired"), Retain: true, TTL: time.Millisecond})
		d.Send(door, "topic:gates/1", retained("shut"))
		rig.Eventually(t, "three values are left", func() bool { return d.metric("mooring_queue_retained", "") == 3 })

		d.restart()
		d.expectRetained(door, "topic:doors/1", "open")
		d.expectRetained(door, "topic:*", "jammed", "open", "shut")
		d.expectRetained(d.ConnectAs(&wire.Claims{Name: "guard", Receive: []string{"topic:gates/*"}}, nil), "topic:*", "shut")

		sub := d.Subscribe(admin, "topic:gates/*", agent.SubscribeOptions{Retained: true})
		first := d.Expect(sub, "shut")
		d.Send(door, "topic:gates/1", retained("ajar"))
		second := d.Expect(sub, "ajar")
		if !first.Retained || first.From != "door" || first.To != "topic:gates/1" || second.Retained || second.Version <= first.Version {
			t.Errorf("it got %+v and then %+v", first, second)
		}

		durable := d.Subscribe(door, "topic:doors/1", agent.SubscribeOptions{Retained: true, Durable: "d"})
		d.SendText(door, "topic:doors/1", "queued")
		d.Expect(durable, "open", "queued")

		_, err := door.Purge(d.Ctx, "topic:*")
		d.ExpectError(err, agent.ErrForbidden)
		if n, err := admin.Purge(d.Ctx, "topic:*/1"); n != 2 || err != nil {
			t.Errorf("a purge clears %d: %v", n, err)
		}
		d.Expect(sub, "")
		d.expectRetained(door, "topic:*", "jammed")

		d.ExpectError(d.TrySend(door, "queue:q", retained("x")), agent.ErrInvalid)
		d.ExpectError(d.TrySend(door, "topic:t", &agent.Message{Retain: true, Delay: time.Hour}), agent.ErrInvalid)
	})
}

func TestRetainedValuesHaveLimitsButCanAlwaysBeReplaced(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) {
			d.Settings.Queues.MaxRetained = 3
			d.Settings.Queues.Quota.Retained = 2
			d.Settings.Queues.Quota.RetainedBytes = 100
		})
		a, b := d.Connect("a", nil), d.Connect("b", nil)
		// A cluster counts with figures that are a beat old, so it may let some more in.
		refusedFor := func(who *agent.Agent, setting string) {
			rig.Eventually(t, "it is refused for "+setting, func() bool {
				err := d.TrySend(who, "topic:extra", retained("x"))
				if err == nil {
					d.Send(who, "topic:extra", retained(""))
				}
				return errors.Is(err, agent.ErrQueueFull) && strings.Contains(err.Error(), setting)
			})
		}
		d.ExpectErrorText(d.TrySend(a, "topic:1", retained(strings.Repeat("x", 101))), "queues.quota.retained-bytes")
		d.Send(a, "topic:1", retained("1"))
		d.Send(a, "topic:2", retained("2"))
		refusedFor(a, "queues.quota.retained")
		rig.Eventually(t, "another name has room", func() bool { return d.TrySend(b, "topic:3", retained("3")) == nil })
		refusedFor(b, "queues.max-retained")
		d.Send(a, "topic:1", retained("one"))
		d.expectRetained(a, "topic:*", "2", "3", "one")
	})
}

// Subscribers start while all values are changing, and one falls so far behind that it loses messages.
func TestASubscriberNeverEndsOnAStaleValue(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Gateway.LinkBacklog = 1 << 20 })
		const rounds = 30
		topics, padding := cameras(100), strings.Repeat(" ", 1000)
		camera := d.Connect("camera", nil)
		var subs []*agent.Subscription
		var receipts []*agent.Receipt
		for round := range rounds + 1 {
			for _, topic := range topics {
				receipts = append(receipts, rig.Must(camera.Send(d.Ctx, topic, retained(strconv.Itoa(round)+padding))))
			}
			if round%10 == 0 {
				subs = append(subs, d.Subscribe(d.Connect(fmt.Sprint("reader-", round), nil), "topic:fleet/*", agent.SubscribeOptions{Retained: true}))
			}
		}
		for _, receipt := range receipts {
			d.Check(receipt.Wait(d.Ctx))
		}
		for _, sub := range subs {
			latest := make(map[string]bool)
			note := func(m *agent.Message) {
				delete(latest, m.To)
				if strings.TrimSpace(m.Text()) == strconv.Itoa(rounds) {
					latest[m.To] = true
				}
			}
			for len(latest) < len(topics) {
				note(d.Receive(sub))
			}
			// Whatever is still on its way comes before this.
			d.SendText(camera, "topic:fleet/end", "end")
			for m := d.Receive(sub); m.Text() != "end"; m = d.Receive(sub) {
				note(m)
			}
			d.Check(sub.Close(d.Ctx))
			if len(latest) < len(topics) && on == embedded { // In a cluster, the end may overtake other partitions' messages.
				t.Errorf("only %d of %d topics end on their latest value", len(latest), len(topics))
			}
		}
		if d.metric("mooring_gateway_dropped_total", "slow") == 0 || d.metric("mooring_gateway_retained_rereads_total", "") == 0 {
			t.Error("no subscriber lost a message, so the test has shown little")
		}
	})
}

func TestASubscriberThatLosesTheEndOfAValueStillLearnsOfIt(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Gateway.LinkBacklog = 1 << 20 })
		door := d.Connect("door", nil)
		d.Send(door, "topic:doors/cleared", retained("open"))
		d.Send(door, "topic:doors/expired", retained("open"))
		sub := d.Subscribe(d.Connect("reader", nil), "topic:doors/*", agent.SubscribeOptions{Retained: true})
		state := make(map[string]string)
		note := func() {
			if m := d.Receive(sub); m.Version != 0 {
				state[m.To] = m.Text()
			}
		}
		note()
		note()
		rig.Eventually(t, "the reader is so far behind that it loses messages", func() bool {
			for range 100 {
				d.Check(door.Notify(d.Ctx, "topic:doors/noise", agent.Text(strings.Repeat("x", 10))))
				d.Check(door.Notify(d.Ctx, "topic:doors/noise", agent.Text(strings.Repeat("x", 10_000))))
			}
			return d.metric("mooring_gateway_dropped_total", "slow") > 2000
		})
		d.Send(door, "topic:doors/cleared", retained(""))
		d.Send(door, "topic:doors/expired", &agent.Message{Body: []byte("ajar"), Retain: true, TTL: time.Millisecond})
		rig.Eventually(t, "both values have gone", func() bool { return d.metric("mooring_queue_retained", "") == 0 })
		for state["topic:doors/cleared"] != "" || state["topic:doors/expired"] != "" {
			note()
		}
		d.expectRetained(door, "topic:*")
	})
}

// The subscriber has no credit while a reread waits. Of two values, the older is held for it and the newer is dropped.
func TestAHeldValueDoesNotFollowTheNewerOneThatARereadFinds(t *testing.T) {
	d := embedded.start(t, func(d *fixture) { d.Settings.Gateway.LinkBacklog = 1 << 20 })
	door := d.Connect("door", nil)
	large := func(text string) *agent.Message { return retained(text + strings.Repeat(" ", 1<<20-len(text))) }
	sub := d.Subscribe(d.Connect("reader", nil), "topic:*", agent.SubscribeOptions{Retained: true})
	d.Send(door, "topic:other", large("takes the credit"))
	d.Send(door, "topic:other", large("is held"))
	d.Send(door, "topic:other", retained("is dropped"))
	d.Receive(sub)
	rig.Eventually(t, "a reread starts", func() bool { return d.metric("mooring_gateway_retained_rereads_total", "") > 0 })
	d.Send(door, "topic:door", large("old"))
	d.Send(door, "topic:door", retained("new"))
	for m := d.Receive(sub); m.Text() != "new"; {
		m = d.Receive(sub)
	}
	d.SendText(door, "topic:end", "end")
	for m := d.Receive(sub); m.To != "topic:end"; m = d.Receive(sub) {
		if strings.HasPrefix(m.Text(), "old") {
			t.Fatal("the old value follows the new one")
		}
	}
}

func TestPurgingATopicAlsoDropsItsDelayedMessages(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		admin := d.ConnectAs(testbed.Admin("admin"), nil)
		d.Send(admin, "topic:t", retained("value"))
		d.Send(admin, "topic:t", &agent.Message{Delay: time.Hour})
		for _, want := range []int{2, 0} {
			if n, err := admin.Purge(d.Ctx, "topic:t"); n != want || err != nil {
				t.Errorf("it purges %d, want %d: %v", n, want, err)
			}
		}
	})
}

func TestFollowConvergesThroughFailuresAndReconnections(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		const topic = "topic:doors/7/settings"
		backend := d.Connect("backend", nil)
		proxy := rig.NewProxy(t, d.Gateways[0])
		door := d.Connect("door", nil, testbed.Via(proxy))
		applied, results, ended := make(chan string), make(chan error), make(chan error, 1)
		go func() {
			ended <- door.Follow(d.Ctx, topic, func(_ context.Context, m *agent.Message) error {
				applied <- m.Text()
				return <-results
			})
		}()
		expect := func(want string) {
			t.Helper()
			if got := rig.Next(t, applied); got != want {
				t.Fatalf("it applies %q, want %q", got, want)
			}
		}
		expect("")
		results <- nil
		d.Send(backend, topic, retained("v1"))
		expect("v1")
		results <- errors.New("the flash is busy")
		expect("v1")
		results <- nil

		proxy.SetDown(true)
		d.Send(backend, topic, retained("v2"))
		d.Send(backend, topic, retained("v3"))
		proxy.SetDown(false)
		expect("v3")
		results <- nil

		d.restart() // The value is read again, but has not changed.
		d.SendText(backend, topic, "not a value")
		proxy.SetDown(true)
		d.Send(backend, topic, retained(""))
		proxy.SetDown(false)
		expect("")
		results <- nil

		door.Close()
		d.ExpectError(rig.Next(t, ended), agent.ErrClosed)
		d.ExpectError(backend.Follow(d.Ctx, "topic:doors/*", nil), agent.ErrInvalid)
	})
}

func TestWills(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		watcher := d.Connect("watcher", nil)
		events := d.Subscribe(watcher, "topic:state/*", agent.SubscribeOptions{Durable: "d"})
		proxy := rig.NewProxy(t, d.Gateways[0])
		connect := func(name string, delay time.Duration) *agent.Agent {
			will := &agent.Will{To: "topic:state/" + name, Message: &agent.Message{Body: []byte(name + " is gone"), Retain: true, Delay: delay}}
			return d.Connect(name, nil, testbed.Via(proxy), func(c *agent.Config) { c.Will = will })
		}
		connect("polite", 0).Close()
		hasty, patient := connect("hasty", 0), connect("patient", time.Hour)
		proxy.Cut()
		if m := d.Expect(events, "hasty is gone"); m.From != "hasty" {
			t.Errorf("the will is from %q", m.From)
		}
		d.Send(hasty, "topic:state/hasty", retained("hasty is back"))
		d.Send(patient, "topic:state/patient", retained("patient is back"))
		d.Expect(events, "hasty is back", "patient is back")
		d.expectRetained(watcher, "topic:state/*", "hasty is back", "patient is back")
		patient.Close()

		// No gateway sees this connection fail, so only the store knows of the will.
		d.stop()
		proxy.SetDown(true)
		d.Settings.Queues.Grace = 100 * time.Millisecond
		d.startAll()
		m := d.Receive(events)
		for m.Redelivered {
			m = d.Receive(events)
		}
		d.ExpectBody(m, "hasty is gone")
		d.expectRetained(watcher, "topic:state/*", "hasty is gone", "patient is back")

		config := d.Config(&wire.Claims{Name: "late"})
		config.Will = &agent.Will{To: "topic:t", Message: &agent.Message{Delay: 25 * time.Hour}}
		_, err := agent.Connect(d.Ctx, config)
		d.ExpectErrorText(err, "the will: its delay is at most")
	})
}

// A gateway loses NATS just as the doors lose their connections, so some wills wait for a partition's next owner.
func TestAnOldWillDoesNotFollowTheNextMessageDuringAFailover(t *testing.T) {
	var nats *rig.Proxy
	d := clustered.start(t, withProxyToNATS(&nats))
	defer nats.SetDown(false)
	proxy, watcher := rig.NewProxy(t, d.Gateways[0]), d.Connect("watcher", nil, at(d.nodes[0]))
	doors := make(map[string]*agent.Agent) // by their topics
	for i := range 18 {
		will := &agent.Will{To: fmt.Sprint("topic:state/", i), Message: retained("gone")}
		doors[will.To] = d.Connect(fmt.Sprint("door-", i), nil, testbed.Via(proxy), func(c *agent.Config) { c.Will = will })
	}
	nats.SetDown(true)
	proxy.Cut()
	var receipts []*agent.Receipt
	for topic, door := range doors {
		rig.Eventually(t, "it is back", func() bool { return door.Stats().Connections > 1 })
		receipts = append(receipts, rig.Must(door.Send(d.Ctx, topic, retained("back"))))
	}
	for _, receipt := range receipts {
		d.Check(receipt.Wait(d.Ctx))
	}
	d.Browse(d.ConnectAs(testbed.Admin("admin"), nil, at(d.nodes[0])), "queue:dead-letters", "") // This empties all outboxes first.
	d.expectRetained(watcher, "topic:state/*", slices.Repeat([]string{"back"}, len(doors))...)
}
