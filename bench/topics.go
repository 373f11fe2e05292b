//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	camerasPerSite = 10
	// patternReaders is how many connections share the subscriptions, whatever their number.
	patternReaders = 50
	// topicStride is a prime. Stepping by it visits every topic, in an order that no cache can follow.
	topicStride = 104_729
)

func cameraTopic(camera int) string {
	return fmt.Sprintf("topic:fleet/site-%d/camera-%d/gps", camera/camerasPerSite, camera%camerasPerSite)
}

// sitePattern returns a pattern that matches the topics of one site's cameras. The sites take turns at four shapes.
func sitePattern(site int) string {
	shapes := []string{"topic:fleet/site-%d/*", "topic:fleet/site-%d/*/gps", "topic:*/site-%d/*", "topic:**mqtt:+/site-%d/+/gps"}
	return fmt.Sprintf(shapes[site%len(shapes)], site)
}

// retainAll gives each of the first n cameras' topics a retained value of the given size.
func retainAll(ctx context.Context, publisher *agent.Agent, n, size int) error {
	filling, filled := context.WithCancel(ctx)
	defer filled()
	body := make([]byte, size)
	camera := 0
	return keepSending(ctx, filling, new(atomic.Int64), func([]byte) (receipt, error) {
		rand.Read(body)
		topic := cameraTopic(camera)
		camera++
		if camera == n {
			filled()
		}
		return publisher.Send(ctx, topic, &agent.Message{Body: body, Retain: true})
	})
}

// patterns measures the cost of publishing to each camera's own topic in turn, while each site has a pattern subscription.
// With s.store those are durable, and each message is persistent and replaces its topic's retained value.
func patterns(s setup, sites int) measureFunc {
	return func(ctx context.Context, r *round) (figures, error) {
		b, err := r.startBroker(ctx, s)
		if err != nil {
			return nil, err
		}
		clients, err := r.connect(ctx, b, patternReaders+1, sender)
		if err != nil {
			return nil, err
		}
		sites := r.scaled(sites)
		cameras := sites * camerasPerSite
		publisher := clients[patternReaders].(mooringClient).Agent
		if err := retainAll(ctx, publisher, cameras, payloadSize); err != nil {
			return nil, err
		}

		window := make(chan struct{}, r.window) // holds a token for each message that is on its way
		var sent, received atomic.Int64
		handler := func(context.Context, *agent.Message) (*agent.Message, error) {
			received.Add(1)
			select {
			case <-window:
			default: // a message was duplicated, which the final count reports
			}
			return nil, nil
		}
		began := time.Now()
		if err := subscribeToSites(ctx, clients[:patternReaders], sites, s.store, handler); err != nil {
			return nil, err
		}
		subscribing := time.Since(began)
		if err := b.servers().awaitIdle(ctx, r.length/2); err != nil {
			return nil, err
		}

		publish := func(ctx context.Context, body []byte) (receipt, error) {
			select {
			case window <- struct{}{}:
			case <-ctx.Done():
				return nil, fmt.Errorf("%d of %d messages have arrived", received.Load(), sent.Load())
			}
			topic := cameraTopic(int(sent.Add(1) * topicStride % int64(cameras)))
			if s.store {
				return publisher.Send(ctx, topic, &agent.Message{Body: body, Retain: true})
			}
			return noReceipt{}, publisher.Notify(ctx, topic, &agent.Message{Body: body})
		}
		found, err := r.load(ctx, b.servers(), 1, func(ctx, measuring context.Context, _ int) error {
			return keepSending(ctx, measuring, new(atomic.Int64), func(body []byte) (receipt, error) { return publish(ctx, body) })
		}, received.Load)
		if err != nil {
			return nil, err
		}
		found["subscribe-seconds"] = subscribing.Seconds()
		found["peak"] = b.servers().memory(peakResident)
		return found, await(ctx, func() error {
			if received.Load() != sent.Load() {
				return fmt.Errorf("%d messages were sent, and %d received", sent.Load(), received.Load())
			}
			return nil
		})
	}
}

// noReceipt stands for the receipt that a notification does not have.
type noReceipt struct{}

func (noReceipt) Wait(context.Context) error { return nil }

// subscribeToSites gives each site a subscription to its pattern, and shares those out among the readers.
func subscribeToSites(ctx context.Context, readers []client, sites int, durable bool, handler agent.Handler) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for site := 0; site < sites && ctx.Err() == nil; site++ {
		options := agent.SubscribeOptions{Handler: handler}
		if durable {
			options.Durable = named("site", site)
		}
		group.Go(func() error {
			_, err := readers[site%len(readers)].(mooringClient).Subscribe(ctx, sitePattern(site), options)
			return err
		})
	}
	return group.Wait()
}

// retainedStream measures how far a gateway's memory grows while one subscriber reads 100,000 retained values
// of 4 KiB, and ten others have asked for them too but read nothing.
func retainedStream(ctx context.Context, r *round) (figures, error) {
	m, err := r.startMooring(setup{})
	if err != nil {
		return nil, err
	}
	values := r.scaled(100_000)
	const stalled = 10
	agents := make([]*agent.Agent, stalled+1)
	for i := range agents {
		agents[i], err = m.agent(ctx, 0, &wire.Claims{Name: named("reader", i)}, agent.Config{NoLogin: true})
		if err != nil {
			return nil, err
		}
		defer agents[i].Close()
	}
	if err := retainAll(ctx, agents[0], values, 4096); err != nil {
		return nil, err
	}
	if err := m.running.awaitIdle(ctx, r.length); err != nil {
		return nil, err
	}

	before := m.running.memory(resident)
	var sub *agent.Subscription
	for _, a := range agents {
		sub, err = a.Subscribe(ctx, "topic:fleet/*/gps", agent.SubscribeOptions{Retained: true})
		if err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	began := time.Now()
	most := before
	for seen := make(map[string]bool); len(seen) < values; {
		value, err := sub.Receive(ctx)
		if err != nil {
			return nil, fmt.Errorf("after %d of %d values: %w", len(seen), values, err)
		}
		if seen[value.To] {
			return nil, fmt.Errorf("the value of %s came twice", value.To)
		}
		seen[value.To] = true
		if len(seen)%100 == 0 {
			most = max(most, m.running.memory(resident))
		}
	}
	return figures{"growth": most - before, "before": before, "rate": float64(values) / time.Since(began).Seconds()}, nil
}
