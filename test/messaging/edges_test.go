package messaging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestDrainLetsAHandlerCommit(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		a, b := s.connect("a", nil), s.connect("b", echo)
		began, committed := make(chan bool), make(chan error, 1)
		other := s.subscribe(b, "queue:other", byClient)
		s.subscribe(b, "queue:in", agent.SubscribeOptions{Handler: func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
			tx := b.Begin()
			err := cmp.Or(tx.Ack(m), tx.Send("queue:out", m))
			began <- true
			rig.Eventually(t, "Drain has handed the prefetched one back", func() bool { return len(s.browse(a, "queue:other", "JMSXDeliveryCount = 1")) > 0 })
			committed <- cmp.Or(err, tx.Commit(ctx))
			return nil, nil
		}})
		s.send(a, "queue:other", "seen", "prefetched")
		s.send(a, "queue:in", "job")
		s.expect(other, "seen")
		<-began
		rig.Check(t, errors.Join(b.Drain(s.ctx), <-committed))
		s.expectHolds(a, "queue:out", "job")
	})
}

func TestAHandlerThatFailsInsideATransactionGetsItsMessageAgain(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		a, done := s.connect("a", nil), make(chan int, 1)
		s.subscribe(a, "queue:in", agent.SubscribeOptions{Handler: func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
			tx := a.Begin()
			_ = tx.Ack(m)
			switch m.Deliveries {
			case 1:
				panic("before the commit")
			case 2:
				_ = tx.Send("queue:out", &agent.Message{Priority: new(99)})
				if err := tx.Commit(ctx); !errors.Is(err, agent.ErrInvalid) {
					t.Errorf("a commit after a failed step: %v", err)
				}
			default:
				done <- m.Deliveries
			}
			return nil, nil
		}})
		s.send(a, "queue:in", "job")
		if n := rig.Next(t, done); n != 3 {
			t.Errorf("delivery %d", n)
		}
	})
}

func TestHandlersThatNotifyEachOtherDoNotWaitForEver(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		agents, flooded, finished := make(map[string]*agent.Agent), make(chan bool), make(chan error, 2)
		for _, name := range []string{"a", "b"} {
			agents[name] = s.connect(name, func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
				<-flooded
				switch m.Type {
				case "last":
					finished <- nil
				case "":
					return nil, agents[name].Notify(ctx, m.From, &agent.Message{Type: "answer", Body: m.Body})
				}
				return nil, nil
			})
		}
		var floods sync.WaitGroup
		for from, to := range map[string]string{"a": "b", "b": "a"} {
			floods.Go(func() { s.flood(agents[from], to) })
		}
		floods.Wait()
		close(flooded)
		rig.Check(t, errors.Join(agents["a"].Notify(s.ctx, "b", &agent.Message{Type: "last"}), rig.Next(t, finished)))
	})
}

func TestALateAcknowledgementSaysThatItIsTooLate(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		a := s.connect("a", nil)
		s.send(a, "queue:q", "1")
		sub := s.subscribe(a, "queue:q", byClient)
		m := s.expect(sub, "1")
		rig.Check(t, sub.Close(s.ctx))
		s.expectErr(m.Ack(s.ctx), agent.ErrClosed)

		m = s.expect(s.subscribe(a, "queue:q", byClient), "1!")
		s.connect("a", nil)
		rig.Next(t, a.Done())
		s.expectErr(m.Ack(s.ctx), agent.ErrReplaced)
	})
}

func TestRecoverDuringACutKeepsTheOrder(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		a := s.connect("a", nil)
		s.send(a, "queue:q", "1", "2")
		sub := s.subscribe(a, "queue:q", byClient)
		s.expect(sub, "1")
		a.SetOnline(false)
		rig.Eventually(t, "the link is down", func() bool { return a.Status().Gateway == "" })
		sub.Recover()
		a.SetOnline(true)
		s.expect(sub, "1!", "2")
	})
}

func TestTemporaryQueuesAreLimitedAndTheirOwnerDeletesThem(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		a, b := s.connect("a", nil), s.connect("b", nil)
		var last string
		for range 256 {
			last = a.TemporaryQueue()
			_, err := a.Send(s.ctx, last, nil)
			rig.Check(t, err)
		}
		s.expectErr(s.trySend(a, a.TemporaryQueue(), nil), agent.ErrQueueFull)
		_, err := b.DeleteQueue(s.ctx, last)
		s.expectErr(err, agent.ErrForbidden)
		_, err = a.DeleteQueue(s.ctx, last)
		rig.Check(t, errors.Join(err, s.trySend(a, a.TemporaryQueue(), nil)))
	})
}

func TestDeclaredSubscriptionsStayAndTheirCopiesAreBounded(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t, func(s *site) {
			for i := range 130 {
				s.queues.Declare = append(s.queues.Declare, queue.Declared{Name: fmt.Sprint("durable:a:", i), Topic: "topic:t"})
			}
		})
		a := s.connect("a", nil)
		tx := a.Begin()
		for range wire.MaxTransactionSteps {
			rig.Check(t, tx.Send("topic:t", &agent.Message{Body: make([]byte, 50)}))
		}
		s.expectErr(tx.Commit(s.ctx), agent.ErrTooLarge)
		s.expectErr(a.Unsubscribe(s.ctx, "7"), agent.ErrInvalid)
		s.send(a, "topic:t", "small")
		s.expect(s.subscribe(a, "topic:t", agent.SubscribeOptions{Durable: "7"}), "small")
	})
}
