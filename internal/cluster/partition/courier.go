package partition

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/internal/common/await"
)

// mailBytes is about how much of an outbox is on its way to one partition at a time.
const mailBytes = 1 << 20

// couriers carry one partition's outbox to the others. They read it from the store, so
// a target that is away costs no memory, and holds up no other.
type couriers struct {
	queues *Queues
	source int
	store  queue.Store
	woken  []await.Signal // by target
}

func newCouriers(q *Queues, source int, store queue.Store) *couriers {
	c := &couriers{queues: q, source: source, store: store}
	for range q.routes {
		c.woken = append(c.woken, await.NewSignal())
	}
	return c
}

func (c *couriers) wake(target int) { c.woken[target].Notify() }

// run works until ctx ends, or the store fails.
func (c *couriers) run(ctx context.Context, engine *queue.Engine) error {
	group, ctx := errgroup.WithContext(ctx)
	for target := range c.woken {
		group.Go(func() error { return c.carry(ctx, engine, target) })
	}
	return group.Wait()
}

func (c *couriers) carry(ctx context.Context, engine *queue.Engine, target int) error {
	q, received := c.queues, await.NewSignal()
	for after := uint64(0); ; {
		numbers, letters, err := queue.Letters(c.store, target, after, mailBytes)
		if err != nil {
			return err
		}
		next := c.woken[target]
		if len(numbers) > 0 {
			mail := &partitionpb.Call{Verb: &partitionpb.Call_Mail{Mail: &partitionpb.Mail{Source: uint32(c.source), Numbers: numbers, Letters: letters}}}
			q.do(func() { q.routes[target].ask(mail, 0, func(*partitionpb.Result) { received.Notify() }) })
			next = received
		}
		select {
		case <-next:
		case <-ctx.Done():
			return nil
		}
		if len(numbers) > 0 {
			engine.Delivered(target, numbers)
			q.metrics.letters.Add(float64(len(numbers)))
			after = numbers[len(numbers)-1]
		}
	}
}
