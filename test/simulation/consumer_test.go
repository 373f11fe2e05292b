package simulation

import (
	"context"
	"errors"
	"time"

	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/test/faults"
)

var errRejected = errors.New("the consumer rejects this one once")

// subscribe returns nil if it fails.
func (p *clientProcess) subscribe(to string, options agent.SubscribeOptions) (sub *agent.Subscription) {
	err := p.call("subscribe", func() (err error) {
		sub, err = p.agent.Subscribe(p.ctx, to, options)
		return err
	})
	p.check("subscribe to "+to, err)
	return sub
}

// consume handles a destination's persistent messages, and records that they reached the place.
func (p *clientProcess) consume(to, place string, options agent.SubscribeOptions) {
	options.Handler = p.keptHandler(place, options.Ack)
	p.subscribe(to, options)
}

func (p *clientProcess) keptHandler(place string, mode agent.AckMode) agent.Handler {
	return func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
		p.delayHandling(ctx)
		e := p.arrival(faults.Received, place, m)
		e.Passed = e.Flow == jobsQueue
		e.Grouped = m.Group != ""
		err := ctx.Err()
		if e.N%25 == 0 && !m.Redelivered {
			err = errRejected
		}
		e.Unacknowledged = err != nil || p.crashed.Load()
		p.world.recorder.record(e)
		if err == nil && mode == agent.ClientAck {
			// A message whose acknowledgement fails comes again, marked.
			_ = p.call("acknowledge", func() error { return m.Ack(ctx) })
		}
		return nil, err
	}
}

// delayHandling takes as long over a message as the client's faults say.
func (p *clientProcess) delayHandling(ctx context.Context) {
	p.stuck.waitOut(ctx)
	if p.slow.active() {
		await.Sleep(ctx, 500*time.Millisecond)
	}
}

// listen takes live copies of a topic's messages. Each may come once at most, in any order.
func (p *clientProcess) listen(topic, place string) {
	p.subscribe(topic, agent.SubscribeOptions{Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		e := p.arrival(faults.Notified, place, m)
		e.Passed = true
		p.world.recorder.record(e)
		return nil, nil
	}})
}

// watch takes the retained values of a pattern, and the live ones after them.
func (p *clientProcess) watch(pattern, place string) {
	p.subscribe(pattern, agent.SubscribeOptions{Retained: true, Handler: func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
		if ctx.Err() == nil && !p.crashed.Load() {
			p.world.recorder.record(p.arrival(faults.Seen, place, m))
		}
		return nil, nil
	}})
}

func (p *clientProcess) mailboxHandlers() map[string]agent.Handler {
	return map[string]agent.Handler{
		typeSend: p.keptHandler(mailbox, agent.AutoAck),
		typeNotify: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
			p.world.recorder.record(p.arrival(faults.Notified, mailbox, m))
			return nil, nil
		},
		typeRequest: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
			return &agent.Message{Body: m.Body, Properties: m.Properties}, nil
		},
	}
}

// startWorking passes each job on to two queues, in the transaction that acknowledges it.
// A transaction that took effect twice or in part shows at the consumers of those queues.
func (p *clientProcess) startWorking() {
	sub := p.subscribe(jobsQueue, agent.SubscribeOptions{Ack: agent.ClientAck, Prefetch: 8})
	if sub == nil {
		return
	}
	p.workers.Go(func() {
		for p.ctx.Err() == nil {
			job, err := sub.Receive(p.ctx)
			if err != nil {
				p.check("receive a job", err)
				return
			}
			p.work(sub, job)
		}
	})
}

// work commits one transaction, for the given job and all those that are prefetched.
func (p *clientProcess) work(sub *agent.Subscription, job *agent.Message) {
	prefetchedOnly, cancel := context.WithCancel(p.ctx)
	cancel()
	tx := p.agent.Begin()
	for job != nil {
		// Commit reports the failure of any step.
		_ = tx.Send(leftQueue, job)
		_ = tx.Ack(job)
		_ = tx.Send(rightQueue, job)
		job, _ = sub.Receive(prefetchedOnly)
	}
	p.delayHandling(p.ctx)
	err := p.call("commit", func() error { return tx.Commit(p.ctx) })
	if err != nil {
		p.world.recorder.countRefusal(err) // The jobs come again.
		return
	}
	p.world.recorder.count(sawTransaction, 1)
}

// startHoarding takes all that it can get from two queues, and acknowledges nothing.
func (p *clientProcess) startHoarding() {
	for _, queue := range []string{sharedQueue, jobsQueue} {
		p.subscribe(queue, agent.SubscribeOptions{
			Ack: agent.ClientAck, Prefetch: 1024,
			Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
				e := p.arrival(faults.Received, queue, m)
				e.Unacknowledged = true
				e.Passed = queue == jobsQueue // Workers that close hand their jobs back, out of order.
				p.world.recorder.record(e)
				return nil, nil
			},
		})
	}
}
