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

// forwardOutbox sends the entries of the partition's outbox to their target partitions, until ctx ends or the store fails.
// It reads them from the store, with a goroutine for each target. So an unavailable target costs no memory and delays no other.
func (s *partitionServer) forwardOutbox(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for target := range s.posted {
		group.Go(func() error { return s.forwardTo(ctx, target) })
	}
	return group.Wait()
}

func (s *partitionServer) forwardTo(ctx context.Context, target int) error {
	q := s.queues
	received := await.NewSignal()
	for after := uint64(0); ; {
		numbers, entries, err := queue.ReadOutbox(s.journal, target, after, outboxBatchBytes)
		if err != nil {
			return err
		}
		if len(numbers) == 0 {
			if !await.Receive(ctx, s.posted[target]) {
				return nil
			}
			continue
		}
		mail := &partitionpb.Mail{Source: uint32(s.partition), Numbers: numbers, Letters: entries}
		req := repeatedCall{call: &partitionpb.Call{Verb: &partitionpb.Call_Mail{Mail: mail}}}
		q.do(func() { q.routes[target].ask(req, func(*partitionpb.Result) { received.Notify() }) })
		if !await.Receive(ctx, received) {
			return nil
		}
		s.engine.ConfirmOutbox(target, numbers)
		q.metrics.forwarded.Add(float64(len(numbers)))
		after = numbers[len(numbers)-1]
	}
}
