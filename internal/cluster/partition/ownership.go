package partition

import (
	"context"
	"errors"
	"sync"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/cluster/journal"
	"github.com/mooring/mooring/internal/common/await"
)

// An ownership is the goroutine that takes one partition through these stages:
//
//	load the log → wait until it may be claimed → claim it → serve → release it
type ownership struct {
	queues    *Queues
	partition int

	// These carry out the placement Actions of the same names.
	retry          await.Signal
	release, abort context.CancelFunc

	// These belong to Run's goroutine.
	waiting bool   // it has loaded the log, and waits for the owner
	epoch   uint64 // of its claim, or 0 until it serves
	totals  queue.Totals
}

func (q *Queues) startOwnership(partition int) *ownership {
	writing, abort := context.WithCancel(q.lifetime)
	serving, release := context.WithCancel(writing)
	o := &ownership{queues: q, partition: partition, retry: await.NewSignal(), release: release, abort: abort}
	q.workers.Go(func() {
		defer abort()
		if err := o.run(writing, serving); err != nil {
			q.log.Warn("lost a partition", "partition", partition, "cause", err)
			q.metrics.lost.Inc()
			o.setEpoch(0)
			await.Sleep(serving, q.node.Beat()) // A lasting fault must not cause a busy loop.
		}
		q.do(func() {
			q.owned[partition] = nil
			q.place()
		})
	})
	return o
}

// setEpoch tells Run's goroutine that the partition is served under an epoch or, with 0, that it no longer is.
func (o *ownership) setEpoch(epoch uint64) {
	o.queues.do(func() {
		o.epoch = epoch
		o.waiting = false
		o.queues.place()
	})
}

// run serves the partition until serving ends, and then releases the log unless writing has ended too.
func (o *ownership) run(writing, serving context.Context) (err error) {
	working := o.queues.config.Scratch.Section()
	defer func() { err = errors.Join(err, working.Clear()) }()
	partitionLog := journal.Open(o.queues.node, o.partition, working)
	for o.loadUntilClaimable(serving, partitionLog) {
		epoch, err := partitionLog.Claim(writing)
		if errors.Is(err, journal.ErrFenced) {
			continue
		} else if err != nil {
			return err
		}
		if err := o.serve(serving, partitionLog, epoch); err != nil {
			return err
		}
		o.queues.log.Info("handing a partition over", "partition", o.partition)
		return partitionLog.Release()
	}
	return nil
}

// loadUntilClaimable follows the log until it may be claimed. It returns false if ctx ends first.
func (o *ownership) loadUntilClaimable(ctx context.Context, partitionLog *journal.Journal) bool {
	q := o.queues
	var lastLogged string
	for {
		err := partitionLog.LoadWhile(ctx, func() error { return q.checkSpaceToLoad(partitionLog) })
		if err == nil {
			err = checkNotMoving(partitionLog)
		}
		if err == nil && o.mayClaim(partitionLog.Owner()) {
			return ctx.Err() == nil
		}
		if err != nil && ctx.Err() == nil && err.Error() != lastLogged {
			lastLogged = err.Error()
			q.log.Warn("cannot take a partition yet", "partition", o.partition, "cause", err)
		}
		if !await.Receive(ctx, o.retry) {
			return false
		}
	}
}

// mayClaim asks the placement.Machine whether the log may be claimed from its last writer.
// If not, this gateway announces that it is waiting, which prompts the owner to release the log.
func (o *ownership) mayClaim(writer string) bool {
	q := o.queues
	answer := make(chan bool, 1)
	q.do(func() {
		allowed := q.placement.MayClaim(q.beats, o.partition, writer)
		answer <- allowed
		if !allowed && !o.waiting {
			o.waiting = true
			q.place()
		}
	})
	select {
	case allowed := <-answer:
		return allowed
	case <-q.lifetime.Done():
		return false
	}
}

// serve runs an Engine on the log until ctx ends or a write fails.
func (o *ownership) serve(ctx context.Context, partitionLog *journal.Journal, epoch uint64) error {
	q := o.queues
	server, err := openPartitionServer(q, o.partition, partitionLog, epoch)
	if err != nil {
		return err
	}

	// A failure of any part stops all the others. The Engine stops last, because they call it.
	ctx, stop := context.WithCancel(ctx)
	var callers sync.WaitGroup
	var engineErr, fleetErr, compactErr, outboxErr error
	stopEngine := await.Start(func(ctx context.Context) {
		engineErr = server.engine.Run(ctx)
		stop()
	})
	stopPresence, err := q.config.TrackPresence(o.partition, partitionLog, server.engine, func(err error) {
		fleetErr = err
		stop()
	})
	if err == nil {
		callers.Go(func() {
			compactErr = partitionLog.Compact(ctx)
			stop()
		})
		callers.Go(func() {
			outboxErr = server.forwardOutbox(ctx)
			stop()
		})
		q.servers[o.partition].Store(server)
		o.setEpoch(epoch)
		q.log.Info("took a partition", "partition", o.partition, "epoch", epoch, "log", partitionLog.Size())
		q.metrics.taken.Inc()
		cluster.ServeInbox(ctx, server.inbox)
		q.servers[o.partition].Store(nil)
		stopPresence()
	}
	stop()
	callers.Wait()
	stopEngine()
	return errors.Join(err, engineErr, fleetErr, compactErr, outboxErr)
}
