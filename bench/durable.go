//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"

	"github.com/mooring/mooring/pkg/agent"
)

// inFlight is the most persistent messages that may be waiting for their receipts.
const inFlight = 256

// durable measures the rate of receipts for one sender and one queue. Afterwards the queue must hold every message.
func durable(s setup) measureFunc {
	return func(ctx context.Context, r *round) (figures, error) {
		b, err := r.startBroker(ctx, s)
		if err != nil {
			return nil, err
		}
		senders, err := r.connect(ctx, b, 1, sender)
		if err != nil {
			return nil, err
		}
		var receipts atomic.Int64
		found, err := r.load(ctx, b.servers(), 1, func(ctx, measuring context.Context, _ int) error {
			return keepSending(ctx, measuring, &receipts, func(body []byte) (receipt, error) { return senders[0].send(ctx, body) })
		}, receipts.Load)
		if err != nil {
			return nil, err
		}
		stored, err := b.stored(ctx)
		if err == nil && stored != receipts.Load() {
			err = fmt.Errorf("%d sends have receipts, but %d are stored", receipts.Load(), stored)
		}
		return found, err
	}
}

// keepSending keeps inFlight sends outstanding until measuring ends, and then waits for their receipts.
func keepSending(ctx, measuring context.Context, receipts *atomic.Int64, send func(body []byte) (receipt, error)) error {
	// The bodies are random, because otherwise a store that compresses would have little to write.
	random := make([]byte, 1<<22)
	rand.Read(random)
	var open [inFlight]receipt
	var sent, confirmed int
	for {
		if sent-confirmed < inFlight && measuring.Err() == nil {
			var err error
			open[sent%inFlight], err = send(random[sent*payloadSize%len(random):][:payloadSize])
			if err != nil {
				return err
			}
			sent++
			continue
		}
		if confirmed == sent {
			return nil
		}
		if err := open[confirmed%inFlight].Wait(ctx); err != nil {
			return err
		}
		confirmed++
		receipts.Add(1)
	}
}

// drain measures deliveries to one consumer of many queues, while one sender fills them in turn.
func drain(ctx context.Context, r *round) (figures, error) {
	m, err := r.startMooring(setup{store: true})
	if err != nil {
		return nil, err
	}
	ends, err := r.connect(ctx, m, 2, sender)
	if err != nil {
		return nil, err
	}
	producer, consumer := ends[0].(mooringClient), ends[1].(mooringClient)
	var receipts, received atomic.Int64
	options := agent.SubscribeOptions{Handler: func(context.Context, *agent.Message) (*agent.Message, error) {
		received.Add(1)
		return nil, nil
	}}
	queues := make([]string, r.scaled(1000))
	for i := range queues {
		queues[i] = named(mooringQueue, i)
		if _, err := consumer.Subscribe(ctx, queues[i], options); err != nil {
			return nil, err
		}
	}
	found, err := r.load(ctx, m.running, 1, func(ctx, measuring context.Context, _ int) error {
		turn := 0
		return keepSending(ctx, measuring, &receipts, func(body []byte) (receipt, error) {
			turn++
			return producer.Send(ctx, queues[turn%len(queues)], &agent.Message{Body: body})
		})
	}, received.Load)
	if err != nil {
		return nil, err
	}
	found["behind"] = float64(receipts.Load() - received.Load())
	return found, await(ctx, func() error {
		left, err := m.stored(ctx)
		if err == nil && (left > 0 || received.Load() != receipts.Load()) {
			err = fmt.Errorf("of %d messages, %d were received and %d are left", receipts.Load(), received.Load(), left)
		}
		return err
	})
}
