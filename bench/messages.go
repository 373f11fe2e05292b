//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// notify measures notifications between pairs of clients, each of one sender and one receiver.
func notify(s setup, pairs int) measureFunc {
	return func(ctx context.Context, r *round) (figures, error) {
		b, err := r.startBroker(ctx, s)
		if err != nil {
			return nil, err
		}
		flows := make([]*flow, r.scaled(pairs))
		names := make([]string, len(flows))
		for i := range flows {
			flows[i] = newFlow(r.window, 1)
			names[i] = named("to", i)
		}
		if _, err := r.connect(ctx, b, len(flows), func(i int) clientConfig {
			return clientConfig{name: names[i], server: i + 1, receive: flows[i].receiver(0)}
		}); err != nil {
			return nil, err
		}
		senders, err := r.connect(ctx, b, len(flows), sender)
		if err == nil && s.cluster {
			err = r.awaitRoutes(ctx, b)
		}
		if err != nil {
			return nil, err
		}
		return r.runFlows(ctx, b, flows, func(ctx context.Context, i int, body []byte) error {
			return senders[i].notify(ctx, names[i], body)
		})
	}
}

// sender configures the ith sender. In a cluster it connects to the ith server, and its receiver to the next.
func sender(i int) clientConfig { return clientConfig{name: named("from", i), server: i} }

// fanout measures one publisher whose subscribers each have their own connection.
func fanout(s setup) measureFunc {
	return func(ctx context.Context, r *round) (figures, error) {
		b, err := r.startBroker(ctx, s)
		if err != nil {
			return nil, err
		}
		f := newFlow(r.window, r.scaled(1000))
		if _, err := r.connect(ctx, b, len(f.receivers), func(i int) clientConfig {
			return clientConfig{name: named("to", i), receive: f.receiver(i), topic: true}
		}); err != nil {
			return nil, err
		}
		publisher, err := r.connect(ctx, b, 1, sender)
		if err != nil {
			return nil, err
		}
		return r.runFlows(ctx, b, []*flow{f}, func(ctx context.Context, _ int, body []byte) error {
			return publisher[0].publish(ctx, body)
		})
	}
}

// A sendFunc sends one message of the ith flow.
type sendFunc func(ctx context.Context, i int, body []byte) error

// runFlows measures the flows, and then waits until all that they sent has arrived.
func (r *round) runFlows(ctx context.Context, b broker, flows []*flow, send sendFunc) (figures, error) {
	found, err := r.load(ctx, b.servers(), len(flows), func(ctx, measuring context.Context, i int) error {
		return flows[i].run(measuring, func(body []byte) error { return send(ctx, i, body) })
	}, func() (n int64) {
		for _, f := range flows {
			n += f.received()
		}
		return n
	})
	for i := 0; i < len(flows) && err == nil; i++ {
		err = await(ctx, flows[i].check)
	}
	return found, err
}

// A workerFunc is the ith worker of a load. It must finish its work once measuring ends. ctx lasts
// longer, to leave it time for that.
type workerFunc func(ctx, measuring context.Context, i int) error

// load runs n workers, and measures how fast count rises meanwhile; see sample.
func (r *round) load(ctx context.Context, servers processes, n int, work workerFunc, count func() int64) (figures, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*r.length+waitTimeout)
	defer cancel()
	workers, ctx := errgroup.WithContext(ctx)
	measuring, finish := context.WithCancel(ctx)
	for i := range n {
		workers.Go(func() error { return work(ctx, measuring, i) })
	}
	found, err := r.sample(ctx, servers, count)
	finish()
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	return found, err
}

// request measures round trips, one at a time.
func request(s setup) measureFunc {
	return func(ctx context.Context, r *round) (figures, error) {
		b, err := r.startBroker(ctx, s)
		if err != nil {
			return nil, err
		}
		echo := func(int) clientConfig { return clientConfig{name: "echo", server: 1, echo: true} }
		if _, err := r.connect(ctx, b, 1, echo); err != nil {
			return nil, err
		}
		caller, err := r.connect(ctx, b, 1, sender)
		if err == nil && s.cluster {
			err = r.awaitRoutes(ctx, b)
		}
		if err != nil {
			return nil, err
		}
		var times []time.Duration
		var done atomic.Int64
		var samples []int64 // the values of done that were read; the first and the last bound the measured time
		found, err := r.load(ctx, b.servers(), 1, func(ctx, measuring context.Context, _ int) error {
			for body := make([]byte, payloadSize); measuring.Err() == nil; body[0]++ {
				began := time.Now()
				reply, err := caller[0].request(ctx, "echo", body)
				times = append(times, time.Since(began))
				if err != nil {
					return err
				}
				if !bytes.Equal(reply, body) {
					return errors.New("a reply differs from its request")
				}
				done.Add(1)
			}
			return nil
		}, func() int64 {
			samples = append(samples, done.Load())
			return samples[len(samples)-1]
		})
		if err != nil {
			return nil, err
		}
		times = times[samples[0]:samples[len(samples)-1]]
		slices.Sort(times)
		found["p50"] = micros(times[len(times)/2])
		found["p99"] = micros(times[len(times)*99/100])
		return found, nil
	}
}
