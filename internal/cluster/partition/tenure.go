package partition

import (
	"context"
	"errors"
	"sync"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/cluster/journal"
	"github.com/mooring/mooring/internal/common/await"
)

// A tenure is one time that this gateway has a partition:
//
//	read the log → wait until it is free → claim it → serve → release it
type tenure struct {
	queues    *Queues
	partition int
	retire    context.CancelFunc // finish what has been asked, and release the log
	abort     context.CancelFunc // write no more
	nudged    await.Signal       // has one that waits look again

	// These belong to Run.
	waiting bool
	epoch   uint64 // once it serves
	totals  queue.Totals
}

func (q *Queues) begin(partition int) *tenure {
	t := &tenure{queues: q, partition: partition, nudged: await.NewSignal()}
	var writing, serving context.Context
	writing, t.abort = context.WithCancel(q.life)
	serving, t.retire = context.WithCancel(writing)
	q.workers.Go(func() {
		defer t.abort()
		if err := t.run(writing, serving); err != nil {
			q.log.Warn("lost a partition", "partition", partition, "cause", err)
			q.metrics.lost.Inc()
			t.report(func() { t.epoch, t.waiting = 0, false })
			await.Sleep(serving, q.node.Beat()) // a fault that lasts must not make it spin
		}
		t.report(func() { q.tenures[partition] = nil })
	})
	return t
}

// report changes what Run knows of the tenure.
func (t *tenure) report(change func()) {
	t.queues.do(func() {
		change()
		t.queues.place()
	})
}

func (t *tenure) run(writing, serving context.Context) (err error) {
	working := t.queues.config.Scratch.Section()
	defer func() { err = errors.Join(err, working.Clear()) }()
	log := journal.Open(t.queues.node, t.partition, working)
	for t.await(serving, log) {
		epoch, err := log.Claim(writing)
		if errors.Is(err, journal.ErrFenced) {
			continue
		} else if err != nil {
			return err
		}
		if err := t.serve(serving, log, epoch); err != nil {
			return err
		}
		t.queues.log.Info("handing a partition over", "partition", t.partition)
		return log.Release()
	}
	return nil
}

// await keeps up with the log until it may be claimed, or ctx ends.
func (t *tenure) await(ctx context.Context, log *journal.Journal) bool {
	q, complaint := t.queues, ""
	for {
		err := log.CatchUpWhile(ctx, func() error { return q.roomToRead(log) })
		if err == nil {
			err = checkNotMoving(log)
		}
		if err == nil && t.free(log.Owner()) {
			return ctx.Err() == nil
		}
		if err != nil && ctx.Err() == nil && err.Error() != complaint {
			complaint = err.Error()
			q.log.Warn("cannot take a partition yet", "partition", t.partition, "cause", err)
		}
		select {
		case <-t.nudged:
		case <-ctx.Done():
			return false
		}
	}
}

// free asks Run whether the log may be claimed. If not, its owner hears that the heir is ready.
func (t *tenure) free(owner string) bool {
	q, answer := t.queues, make(chan bool, 1)
	q.do(func() {
		free := q.mayClaim(t.partition, owner)
		answer <- free
		if !free && !t.waiting {
			t.waiting = true
			q.place()
		}
	})
	select {
	case free := <-answer:
		return free
	case <-q.stopped:
		return false
	}
}

// serve runs an Engine on the log until ctx ends or a write fails.
func (t *tenure) serve(ctx context.Context, log *journal.Journal, epoch uint64) error {
	q := t.queues
	couriers := newCouriers(q, t.partition, log)
	share := queue.Share{
		Partition: t.partition, Partitions: len(q.routes), Of: q.node.PartitionOf,
		Posted: couriers.wake, MayShareBodies: q.upgrade.mayShareBodies.Load,
	}
	engine, err := queue.OpenShare(share, q.config.Settings, log, q.publish, q.metrics.engines)
	if err != nil {
		return err
	}
	engine.UseClock(q.config.Clock)
	if q.covers != nil {
		engine.NotifyUndelivered(q.covers, q.notice)
	}

	// The Engine outlives all that call it.
	ctx, stop := context.WithCancel(ctx)
	running, stopEngine := context.WithCancel(context.Background())
	var callers, runner sync.WaitGroup
	var failed, compaction, delivery error
	runner.Go(func() {
		failed = engine.Run(running)
		stop()
	})
	lost, err := q.config.Keeper(t.partition, log, engine.WriteRecord)
	if err == nil {
		callers.Go(func() {
			compaction = log.Compact(ctx)
			stop()
		})
		callers.Go(func() {
			delivery = couriers.run(ctx, engine)
			stop()
		})
		d := newDesk(t, log, engine, epoch)
		q.desks[t.partition].Store(d)
		t.report(func() { t.epoch, t.waiting = epoch, false })
		q.log.Info("took a partition", "partition", t.partition, "epoch", epoch, "log", log.Size())
		q.metrics.taken.Inc()
		d.run(ctx)
		q.desks[t.partition].Store(nil)
		lost()
	}
	stop()
	callers.Wait()
	stopEngine()
	runner.Wait()
	return errors.Join(err, failed, compaction, delivery)
}
