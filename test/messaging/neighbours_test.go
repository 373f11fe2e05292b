package messaging

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// These tests are about one client that is slow, greedy or forgotten, and what the others notice of it.

func TestATokenNameHasAQuotaOfDurableSubscriptions(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Queues.MaxQueues, d.Settings.Queues.Quota.Subscriptions = 20, 8 })
		greedy := func() *agent.Agent {
			return d.ConnectWith(d.Config(&wire.Claims{Name: "greedy", Shared: true, Receive: []string{"topic:news"}}))
		}
		first, second, other := greedy(), greedy(), d.Connect("other", nil)
		for i := range 8 {
			d.Subscribe(first, "topic:news", agent.SubscribeOptions{Durable: strconv.Itoa(i)})
		}
		_, err := second.Subscribe(d.Ctx, "topic:news", agent.SubscribeOptions{Durable: "one more"})
		if !errors.Is(err, agent.ErrQueueFull) || !strings.Contains(err.Error(), "queues.quota.subscriptions") {
			t.Fatalf("past the quota: %v", err)
		}
		d.SendText(other, "queue:new", "there is room for others")
		d.Subscribe(other, "topic:news", agent.SubscribeOptions{Durable: "its own"})

		first.Close()
		d.Settings.Queues.Quota.Subscriptions = 2
		d.restart()
		d.SendText(other, "topic:news", "for all eight")
		d.Expect(d.Subscribe(second, "topic:news", agent.SubscribeOptions{Durable: "7"}), "for all eight")
		for i := range 7 {
			rig.Check(t, second.Unsubscribe(d.Ctx, strconv.Itoa(i)))
		}
		d.Subscribe(second, "topic:news", agent.SubscribeOptions{Durable: "one more"})
	})
}

func TestATokenNameHasAQuotaOfQueuesInAllPartitionsTogether(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		const quota = 12
		d := on.start(t, func(d *fixture) { d.Settings.Queues.Quota.Queues = quota })
		greedy, admin := d.Connect("greedy", nil), d.ConnectAs(testbed.Admin("admin"), nil)
		for i := range quota {
			d.SendText(greedy, fmt.Sprint("queue:", i), "made")
		}
		for range 2 { // The second time, the count comes from the store.
			// Partitions hear of each other's counts within a second. Until then a queue may be made, and is deleted again.
			rig.Eventually(t, "one more is refused", func() bool {
				err := d.TrySend(greedy, "queue:more", nil)
				if err == nil {
					_, err = admin.DeleteQueue(d.Ctx, "queue:more")
					rig.Check(t, err)
				}
				return errors.Is(err, agent.ErrQueueFull) && strings.Contains(err.Error(), "queues.quota.queues")
			})
			d.SendText(greedy, "queue:0", "what it has keeps working")
			d.restart()
		}
		d.SendText(admin, "queue:more", "made by another")
		d.SendText(greedy, "queue:more", "anyone may use it")
	})
}

func TestATokenNameGetsNoMoreWhileItHoldsItsQuotaOfMessages(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Queues.Quota.Unacknowledged = 3 })
		admin := d.ConnectAs(testbed.Admin("admin"), nil)
		d.SendText(admin, "queue:q", "1", "2", "3", "4", "5", "6")
		hoard := d.Subscribe(d.ConnectAs(testbed.Shared("shared"), nil), "queue:q", agent.SubscribeOptions{Ack: agent.ClientAck})
		d.Expect(hoard, "1", "2", "3")
		sibling := d.Subscribe(d.ConnectAs(testbed.Shared("shared"), nil), "queue:q", agent.SubscribeOptions{Ack: agent.ClientAck})
		d.Expect(d.Subscribe(admin, "queue:q", agent.SubscribeOptions{}), "4", "5", "6")

		rig.Check(t, admin.Drain(d.Ctx))
		d.SendText(d.Connect("sender", nil), "queue:q", "7")
		rig.Check(t, hoard.Ack(d.Ctx))
		rig.Check(t, hoard.Close(d.Ctx))
		d.Expect(sibling, "7")
		if d.metric("mooring_queue_quota_reached_total", "unacknowledged") == 0 {
			t.Error("it was not counted")
		}
	})
}

func TestOneNamesSubscriptionsLeaveHalfOfTheTotalsToOthers(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Queues.MaxMessages, d.Settings.Queues.TotalMessages = 10, 40 })
		greedy, other := d.Connect("greedy", nil), d.Connect("other", nil)
		for i := range 10 {
			rig.Check(t, d.Subscribe(greedy, "topic:news", agent.SubscribeOptions{Durable: strconv.Itoa(i)}).Close(d.Ctx))
		}
		d.SendText(other, "topic:news", "1", "2")
		d.ExpectError(d.TrySend(other, "topic:news", nil), agent.ErrQueueFull)
		d.SendText(other, "queue:q", "there is room for others")
	})
}

func TestAForgottenSubscriptionOverflowsAlone(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) {
			d.Settings.Queues.MaxMessages = 4
			d.Settings.Queues.Declare = []queue.Declared{{Name: "topic:declared", DropOldest: true}}
		})
		server := d.ConnectWith(d.Config(&wire.Claims{Name: name.ServerPrefix + "test", Server: true}))
		a := d.Connect("a", nil)
		for _, topic := range []string{name.Positions, "topic:declared"} {
			options := agent.SubscribeOptions{Durable: "forgotten " + topic, Ack: agent.ClientAck}
			rig.Check(t, d.Subscribe(a, topic, options).Close(d.Ctx))
			healthy := d.Subscribe(a, topic, agent.SubscribeOptions{Durable: "healthy " + topic, Ack: agent.ClientAck})
			for n := range 10 {
				d.SendText(server, topic, strconv.Itoa(n))
				m := d.Expect(healthy, strconv.Itoa(n))
				rig.Check(t, m.Ack(d.Ctx))
				if m.Missed != 0 {
					t.Errorf("the healthy one has missed %d", m.Missed)
				}
			}
			rig.Eventually(t, "the metric of the alert shows it", func() bool { return d.metric("mooring_queue_half_full", "") == 1 })
			d.restart()

			// The count comes again until its message is acknowledged.
			forgotten := d.Subscribe(a, topic, options)
			for _, first := range []string{"6", "6!"} {
				if m := d.Expect(forgotten, first); m.Missed != 6 {
					t.Errorf("%s tells of %d missed, want 6", first, m.Missed)
				}
				if first == "6" {
					forgotten.Recover()
				}
			}
			if m := d.Expect(forgotten, "7", "8", "9"); m.Missed != 0 {
				t.Errorf("the last tells of %d missed", m.Missed)
			}
			rig.Check(t, forgotten.Ack(d.Ctx))
		}
	})
}

func TestDeclaredAndOrdinarySubscriptionsStillRefusePublishers(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) {
			d.Settings.Queues.MaxMessages = 1
			d.Settings.Queues.Declare = []queue.Declared{{Name: "durable:a:billing", Topic: name.Positions}}
		})
		server := d.ConnectWith(d.Config(&wire.Claims{Name: name.ServerPrefix + "test", Server: true}))
		rig.Check(t, d.Subscribe(d.Connect("a", nil), "topic:ordinary", agent.SubscribeOptions{Durable: "d"}).Close(d.Ctx))
		for _, topic := range []string{name.Positions, "topic:ordinary"} {
			d.SendText(server, topic, "fills it")
			d.ExpectError(d.TrySend(server, topic, nil), agent.ErrQueueFull)
		}
	})
}

func TestDeliveriesWaitForAnAgentThatDoesNotRead(t *testing.T) {
	if testing.Short() {
		t.Skip("moves too much for a short run")
	}
	onEach(t, func(t *testing.T, on backend) {
		const queues, each = 16, 4 // MiB, which together are far more than the connection and its sockets hold
		d := on.start(t, func(d *fixture) {
			d.Settings.Gateway.LinkBacklog, d.Settings.Gateway.TLS = 8<<20, false
		})
		proxy := rig.NewProxy(t, d.Gateways[0])
		admin, slow := d.ConnectAs(testbed.Admin("admin"), nil), d.Connect("slow", nil, testbed.Via(proxy))
		hang := func(ctx context.Context, _ *agent.Message) (*agent.Message, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		for i := range queues {
			d.Subscribe(slow, fmt.Sprint("queue:", i), agent.SubscribeOptions{Prefetch: 1024, Handler: hang})
		}
		proxy.Stall()
		for i := range queues {
			for range each {
				rig.Check(t, d.TrySend(admin, fmt.Sprint("queue:", i), &agent.Message{Body: make([]byte, 1<<20), Transient: true}))
			}
		}
		if closed := d.metric("mooring_gateway_links_closed_total", "slow"); closed > 0 {
			t.Fatal("its link was closed for the backlog")
		}
		if held := d.metric("mooring_queue_unacknowledged", ""); held > queues*each/2 {
			t.Fatalf("%v MiB were not held back", held)
		}
	})
}

func TestAReplyToMustBeWithinTheSendersGrants(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		handler, got := testbed.Collect()
		d.Connect("backend", handler)
		d.Connect("acme/door", nil)
		guest := d.ConnectWith(d.Config(&wire.Claims{Name: "guest", Send: []string{"backend"}, Receive: []string{"queue:mine"}}))

		m := &agent.Message{ReplyTo: "acme/door"}
		d.ExpectError(d.TrySend(guest, "backend", m), agent.ErrForbidden)
		d.ExpectError(guest.Notify(d.Ctx, "backend", m), agent.ErrForbidden)
		_, err := guest.Request(d.Ctx, "backend", m)
		d.ExpectError(err, agent.ErrForbidden)
		tx := guest.Begin()
		d.ExpectError(errors.Join(tx.Send("backend", m), tx.Commit(d.Ctx)), agent.ErrForbidden)

		for _, replyTo := range []string{"guest", "backend", "queue:mine", guest.TemporaryQueue()} {
			rig.Check(t, d.TrySend(guest, "backend", &agent.Message{ReplyTo: replyTo}))
			if m := rig.Next(t, got); m.ReplyTo != replyTo {
				t.Errorf("the backend got a message with the reply-to %q, want %q", m.ReplyTo, replyTo)
			}
		}
	})
}
