package partition

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/internal/common/await"
)

// outboxBatchBytes is about how much of an outbox is in flight to one partition at a time.
const outboxBatchBytes = 1 << 20

// An outboxForwarder sends the entries of one partition's outbox to their target partitions. It reads them
// from the store, with a goroutine for each target. So an unavailable target costs no memory and delays no other.
type outboxForwarder struct {
	queues *Queues
	source int
	store  queue.Store
	woken  []await.Signal // by target
}

func newOutboxForwarder(q *Queues, source int, store queue.Store) *outboxForwarder {
	f := &outboxForwarder{queues: q, source: source, store: store}
	for range q.routes {
		f.woken = append(f.woken, await.NewSignal())
	}
	return f
}

// wake is called by the Engine when it has committed new entries for a target.
func (f *outboxForwarder) wake(target int) { f.woken[target].Notify() }

// run forwards entries until ctx ends or the store fails.
func (f *outboxForwarder) run(ctx context.Context, engine *queue.Engine) error {
	group, ctx := errgroup.WithContext(ctx)
	for target := range f.woken {
		group.Go(func() error { return f.forward(ctx, engine, target) })
	}
	return group.Wait()
}

func (f *outboxForwarder) forward(ctx context.Context, engine *queue.Engine, target int) error {
	q := f.queues
	received := await.NewSignal()
	for after := uint64(0); ; {
		numbers, entries, err := queue.ReadOutbox(f.store, target, after, outboxBatchBytes)
		if err != nil {
			return err
		}
		next := f.woken[target]
		if len(numbers) > 0 {
			mail := &partitionpb.Mail{Source: uint32(f.source), Numbers: numbers, Letters: entries}
			req := repeatedCall{call: &partitionpb.Call{Verb: &partitionpb.Call_Mail{Mail: mail}}}
			q.do(func() { q.routes[target].ask(req, func(*partitionpb.Result) { received.Notify() }) })
			next = received
		}
		select {
		case <-next:
		case <-ctx.Done():
			return nil
		}
		if len(numbers) > 0 {
			engine.ConfirmOutbox(target, numbers)
			q.metrics.forwarded.Add(float64(len(numbers)))
			after = numbers[len(numbers)-1]
		}
	}
}
