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
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestDrainLetsAHandlerCommit(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a, b := d.Connect("a", nil), d.Connect("b", testbed.Echo)
		began, committed := make(chan bool), make(chan error, 1)
		other := d.Subscribe(b, "queue:other", byClient)
		d.Subscribe(b, "queue:in", agent.SubscribeOptions{Handler: func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
			tx := b.Begin()
			err := cmp.Or(tx.Ack(m), tx.Send("queue:out", m))
			began <- true
			rig.Eventually(t, "Drain has handed the prefetched one back", func() bool { return len(d.Bodies(a, "queue:other", "JMSXDeliveryCount = 1")) > 0 })
			committed <- cmp.Or(err, tx.Commit(ctx))
			return nil, nil
		}})
		d.SendText(a, "queue:other", "seen", "prefetched")
		d.SendText(a, "queue:in", "job")
		d.Expect(other, "seen")
		<-began
		rig.Check(t, errors.Join(b.Drain(d.Ctx), <-committed))
		d.ExpectStored(a, "queue:out", "job")
	})
}

func TestAHandlerThatFailsInsideATransactionGetsItsMessageAgain(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a, done := d.Connect("a", nil), make(chan int, 1)
		d.Subscribe(a, "queue:in", agent.SubscribeOptions{Handler: func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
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
		d.SendText(a, "queue:in", "job")
		if n := rig.Next(t, done); n != 3 {
			t.Errorf("delivery %d", n)
		}
	})
}

func TestHandlersThatNotifyEachOtherDoNotWaitForEver(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		agents, flooded, finished := make(map[string]*agent.Agent), make(chan bool), make(chan error, 2)
		for _, name := range []string{"a", "b"} {
			agents[name] = d.Connect(name, func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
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
			floods.Go(func() { d.flood(agents[from], to) })
		}
		floods.Wait()
		close(flooded)
		rig.Check(t, errors.Join(agents["a"].Notify(d.Ctx, "b", &agent.Message{Type: "last"}), rig.Next(t, finished)))
	})
}

func TestALateAcknowledgementSaysThatItIsTooLate(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a := d.Connect("a", nil)
		d.SendText(a, "queue:q", "1")
		sub := d.Subscribe(a, "queue:q", byClient)
		m := d.Expect(sub, "1")
		rig.Check(t, sub.Close(d.Ctx))
		d.ExpectError(m.Ack(d.Ctx), agent.ErrClosed)

		m = d.Expect(d.Subscribe(a, "queue:q", byClient), "1!")
		d.Connect("a", nil)
		rig.Next(t, a.Done())
		d.ExpectError(m.Ack(d.Ctx), agent.ErrReplaced)
	})
}

func TestRecoverDuringACutKeepsTheOrder(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a := d.Connect("a", nil)
		d.SendText(a, "queue:q", "1", "2")
		sub := d.Subscribe(a, "queue:q", byClient)
		d.Expect(sub, "1")
		a.SetOnline(false)
		rig.Eventually(t, "the link is down", func() bool { return a.Status().Gateway == "" })
		sub.Recover()
		a.SetOnline(true)
		d.Expect(sub, "1!", "2")
	})
}

func TestTemporaryQueuesAreLimitedAndTheirOwnerDeletesThem(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a, b := d.Connect("a", nil), d.Connect("b", nil)
		var last string
		for range 256 {
			last = a.TemporaryQueue()
			_, err := a.Send(d.Ctx, last, nil)
			rig.Check(t, err)
		}
		d.ExpectError(d.TrySend(a, a.TemporaryQueue(), nil), agent.ErrQueueFull)
		_, err := b.DeleteQueue(d.Ctx, last)
		d.ExpectError(err, agent.ErrForbidden)
		_, err = a.DeleteQueue(d.Ctx, last)
		rig.Check(t, errors.Join(err, d.TrySend(a, a.TemporaryQueue(), nil)))
	})
}

func TestDeclaredSubscriptionsStayAndTheirCopiesAreBounded(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) {
			for i := range 130 {
				d.Settings.Queues.Declare = append(d.Settings.Queues.Declare, queue.Declared{Name: fmt.Sprint("durable:a:", i), Topic: "topic:t"})
			}
		})
		a := d.Connect("a", nil)
		tx := a.Begin()
		for range wire.MaxTransactionSteps {
			rig.Check(t, tx.Send("topic:t", &agent.Message{Body: make([]byte, 50)}))
		}
		d.ExpectError(tx.Commit(d.Ctx), agent.ErrTooLarge)
		d.ExpectError(a.Unsubscribe(d.Ctx, "7"), agent.ErrInvalid)
		d.SendText(a, "topic:t", "small")
		d.Expect(d.Subscribe(a, "topic:t", agent.SubscribeOptions{Durable: "7"}), "small")
	})
}
