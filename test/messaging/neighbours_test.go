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
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// These tests are about one client that is slow, greedy or forgotten, and what the others notice of it.

func TestATokenNameHasAQuotaOfDurableSubscriptions(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t, func(s *site) { s.queues.MaxQueues, s.queues.Quota.Subscriptions = 20, 8 })
		greedy := func() *agent.Agent {
			return s.connectWith(s.config(&wire.Claims{Name: "greedy", Shared: true, Receive: []string{"topic:news"}}))
		}
		first, second, other := greedy(), greedy(), s.connect("other", nil)
		for i := range 8 {
			s.subscribe(first, "topic:news", agent.SubscribeOptions{Durable: strconv.Itoa(i)})
		}
		_, err := second.Subscribe(s.ctx, "topic:news", agent.SubscribeOptions{Durable: "one more"})
		if !errors.Is(err, agent.ErrQueueFull) || !strings.Contains(err.Error(), "queues.quota.subscriptions") {
			t.Fatalf("past the quota: %v", err)
		}
		s.send(other, "queue:new", "there is room for others")
		s.subscribe(other, "topic:news", agent.SubscribeOptions{Durable: "its own"})

		first.Close()
		s.queues.Quota.Subscriptions = 2
		s.restart()
		s.send(other, "topic:news", "for all eight")
		s.expect(s.subscribe(second, "topic:news", agent.SubscribeOptions{Durable: "7"}), "for all eight")
		for i := range 7 {
			rig.Check(t, second.Unsubscribe(s.ctx, strconv.Itoa(i)))
		}
		s.subscribe(second, "topic:news", agent.SubscribeOptions{Durable: "one more"})
	})
}

func TestATokenNameHasAQuotaOfQueuesInAllPartitionsTogether(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		const quota = 12
		s := on.newSite(t, func(s *site) { s.queues.Quota.Queues = quota })
		greedy, admin := s.connect("greedy", nil), s.connect("admin", nil)
		for i := range quota {
			s.send(greedy, fmt.Sprint("queue:", i), "made")
		}
		for range 2 { // The second time, the count comes from the store.
			// Partitions hear of each other's counts within a second. Until then a queue may be made, and is deleted again.
			rig.Eventually(t, "one more is refused", func() bool {
				err := s.trySend(greedy, "queue:more", nil)
				if err == nil {
					_, err = admin.DeleteQueue(s.ctx, "queue:more")
					rig.Check(t, err)
				}
				return errors.Is(err, agent.ErrQueueFull) && strings.Contains(err.Error(), "queues.quota.queues")
			})
			s.send(greedy, "queue:0", "what it has keeps working")
			s.restart()
		}
		s.send(admin, "queue:more", "made by another")
		s.send(greedy, "queue:more", "anyone may use it")
	})
}

func TestATokenNameGetsNoMoreWhileItHoldsItsQuotaOfMessages(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t, func(s *site) { s.queues.Quota.Unacknowledged = 3 })
		admin := s.connect("admin", nil)
		s.send(admin, "queue:q", "1", "2", "3", "4", "5", "6")
		hoard := s.subscribe(s.connect("shared", nil), "queue:q", agent.SubscribeOptions{Ack: agent.ClientAck})
		s.expect(hoard, "1", "2", "3")
		sibling := s.subscribe(s.connect("shared", nil), "queue:q", agent.SubscribeOptions{Ack: agent.ClientAck})
		s.expect(s.subscribe(admin, "queue:q", agent.SubscribeOptions{}), "4", "5", "6")

		rig.Check(t, admin.Drain(s.ctx))
		s.send(s.connect("sender", nil), "queue:q", "7")
		rig.Check(t, hoard.Ack(s.ctx))
		rig.Check(t, hoard.Close(s.ctx))
		s.expect(sibling, "7")
		if s.metric("mooring_queue_quota_reached_total", "unacknowledged") == 0 {
			t.Error("it was not counted")
		}
	})
}

func TestOneNamesSubscriptionsLeaveHalfOfTheTotalsToOthers(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t, func(s *site) { s.queues.MaxMessages, s.queues.TotalMessages = 10, 40 })
		greedy, other := s.connect("greedy", nil), s.connect("other", nil)
		for i := range 10 {
			rig.Check(t, s.subscribe(greedy, "topic:news", agent.SubscribeOptions{Durable: strconv.Itoa(i)}).Close(s.ctx))
		}
		s.send(other, "topic:news", "1", "2")
		s.expectErr(s.trySend(other, "topic:news", nil), agent.ErrQueueFull)
		s.send(other, "queue:q", "there is room for others")
	})
}

func TestAForgottenSubscriptionOverflowsAlone(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t, func(s *site) {
			s.queues.MaxMessages = 4
			s.queues.Declare = []queue.Declared{{Name: "topic:declared", DropOldest: true}}
		})
		server := s.connectWith(s.config(&wire.Claims{Name: name.ServerPrefix + "test", Server: true}))
		a := s.connect("a", nil)
		for _, topic := range []string{name.Positions, "topic:declared"} {
			options := agent.SubscribeOptions{Durable: "forgotten " + topic, Ack: agent.ClientAck}
			rig.Check(t, s.subscribe(a, topic, options).Close(s.ctx))
			healthy := s.subscribe(a, topic, agent.SubscribeOptions{Durable: "healthy " + topic, Ack: agent.ClientAck})
			for n := range 10 {
				s.send(server, topic, strconv.Itoa(n))
				m := s.expect(healthy, strconv.Itoa(n))
				rig.Check(t, m.Ack(s.ctx))
				if m.Missed != 0 {
					t.Errorf("the healthy one has missed %d", m.Missed)
				}
			}
			rig.Eventually(t, "the metric of the alert shows it", func() bool { return s.metric("mooring_queue_half_full", "") == 1 })
			s.restart()

			// The count comes again until its message is acknowledged.
			forgotten := s.subscribe(a, topic, options)
			for _, first := range []string{"6", "6!"} {
				if m := s.expect(forgotten, first); m.Missed != 6 {
					t.Errorf("%s tells of %d missed, want 6", first, m.Missed)
				}
				if first == "6" {
					forgotten.Recover()
				}
			}
			if m := s.expect(forgotten, "7", "8", "9"); m.Missed != 0 {
				t.Errorf("the last tells of %d missed", m.Missed)
			}
			rig.Check(t, forgotten.Ack(s.ctx))
		}
	})
}

func TestDeclaredAndOrdinarySubscriptionsStillRefusePublishers(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t, func(s *site) {
			s.queues.MaxMessages = 1
			s.queues.Declare = []queue.Declared{{Name: "durable:a:billing", Topic: name.Positions}}
		})
		server := s.connectWith(s.config(&wire.Claims{Name: name.ServerPrefix + "test", Server: true}))
		rig.Check(t, s.subscribe(s.connect("a", nil), "topic:ordinary", agent.SubscribeOptions{Durable: "d"}).Close(s.ctx))
		for _, topic := range []string{name.Positions, "topic:ordinary"} {
			s.send(server, topic, "fills it")
			s.expectErr(s.trySend(server, topic, nil), agent.ErrQueueFull)
		}
	})
}

func TestDeliveriesWaitForAnAgentThatDoesNotRead(t *testing.T) {
	if testing.Short() {
		t.Skip("moves too much for a short run")
	}
	onEach(t, func(t *testing.T, on backing) {
		const queues, each = 16, 4 // MiB, which together are far more than the link and its sockets hold
		s := on.newSite(t, func(s *site) {
			s.settings.LinkBacklog, s.settings.TLS = 8<<20, false
		})
		line := rig.NewLine(t, s.address)
		admin, slow := s.connect("admin", nil), s.connect("slow", nil, via(line))
		hang := func(ctx context.Context, _ *agent.Message) (*agent.Message, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		for i := range queues {
			s.subscribe(slow, fmt.Sprint("queue:", i), agent.SubscribeOptions{Prefetch: 1024, Handler: hang})
		}
		line.Stall()
		for i := range queues {
			for range each {
				rig.Check(t, s.trySend(admin, fmt.Sprint("queue:", i), &agent.Message{Body: make([]byte, 1<<20), Transient: true}))
			}
		}
		if closed := s.metric("mooring_gateway_links_closed_total", "slow"); closed > 0 {
			t.Fatal("its link was closed for the backlog")
		}
		if held := s.metric("mooring_queue_unacknowledged", ""); held > queues*each/2 {
			t.Fatalf("%v MiB were not held back", held)
		}
	})
}

func TestAReplyToMustBeWithinTheSendersGrants(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		handler, got := collect()
		s.connect("backend", handler)
		s.connect("acme/door", nil)
		guest := s.connectWith(s.config(&wire.Claims{Name: "guest", Send: []string{"backend"}, Receive: []string{"queue:mine"}}))

		m := &agent.Message{ReplyTo: "acme/door"}
		s.expectErr(s.trySend(guest, "backend", m), agent.ErrForbidden)
		s.expectErr(guest.Notify(s.ctx, "backend", m), agent.ErrForbidden)
		_, err := guest.Request(s.ctx, "backend", m)
		s.expectErr(err, agent.ErrForbidden)
		tx := guest.Begin()
		s.expectErr(errors.Join(tx.Send("backend", m), tx.Commit(s.ctx)), agent.ErrForbidden)

		for _, replyTo := range []string{"guest", "backend", "queue:mine", guest.TemporaryQueue()} {
			rig.Check(t, s.trySend(guest, "backend", &agent.Message{ReplyTo: replyTo}))
			if m := rig.Next(t, got); m.ReplyTo != replyTo {
				t.Errorf("the backend got a message with the reply-to %q, want %q", m.ReplyTo, replyTo)
			}
		}
	})
}
