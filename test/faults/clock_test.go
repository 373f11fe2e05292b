//go:build linux

package faults

import (
	"context"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

// clockStep is well beyond queues.resend-window.
const clockStep = 3 * 24 * time.Hour

// stepClock sets one gateway's clock forwards and backwards, both while it runs and while it is down.
func (s *labCluster) stepClock(gateway int) {
	p := s.gateway(gateway)
	for _, ahead := range []time.Duration{-clockStep, clockStep} {
		s.logf("%s has its clock set to %v ahead, and restarts with %v", p.name, ahead, -ahead)
		p.clock.Set(ahead)
		s.awaitServiceWithin(serviceLimit)
		s.episode("clock step", func(e *episode) { resendAcrossStep(e, p, s.gateway(gateway+1), ahead) })
		s.awaitService()
		s.logf("%s has its clock set right", p.name)
		p.clock.Set(0)
		s.awaitServiceWithin(serviceLimit)
	}
}

// resendAcrossStep keeps a sender from seeing its receipts, and restarts its gateway with the
// clock wrong in the other direction. The sender then resends, and nothing may be stored twice.
func resendAcrossStep(e *episode, p, other *process, ahead time.Duration) {
	// There are enough queues for the gateway to own some, before its restart and after.
	const queues = 10
	const share = 16 / 3 // of the partitions
	sender, reader := e.connect("sender", p), e.connect("reader", other)
	var received atomic.Int64
	var stamped atomic.Pointer[time.Time] // the first message's time
	for i := range queues {
		queue := e.name("queue:resent-%d", i)
		record := reader.recorder(queue)
		reader.subscribe(queue, agent.SubscribeOptions{Handler: func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
			stamped.CompareAndSwap(nil, &m.Time)
			defer received.Add(1)
			return record(ctx, m)
		}})
	}
	sender.network.stopReading()
	var receipts []*agent.Receipt
	for i := range queues {
		queue := e.name("queue:resent-%d", i)
		receipts = append(receipts, sender.send(queue, 0, queue))
	}
	e.await("the messages have arrived", func() bool { return received.Load() >= queues })
	if off := time.Until(*stamped.Load()) - ahead; off.Abs() > time.Hour {
		e.Errorf("the gateway stamped a message with %v, so its clock is not %v ahead", stamped.Load(), ahead)
	}
	sender.network.cut()

	p.stop(syscall.SIGTERM)
	p.clock.Set(-ahead)
	p.start()
	// The gateway does not become ready, because the balancers ignore a server whose clock is wrong.
	e.await("the gateway has its share again", func() bool { return p.status() != 0 && e.metric(partitionsOwned, p) >= share })

	recognised := e.watch(resends, e.cluster.gateways...)
	sender.network.resume()
	for _, receipt := range receipts {
		rig.Check(e, e.outcome(receipt, stepTimeout))
	}
	if !recognised() {
		e.Error("no resend was recognised")
	}
	// A copy that was stored twice would arrive before these, and so be in the history.
	for i := range queues {
		queue := e.name("queue:resent-%d", i)
		sender.send(queue, 0, queue)
	}
}
