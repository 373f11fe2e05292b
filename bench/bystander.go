//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// probeEvery is how often the bystander sends, whether or not its last message has come back.
const probeEvery = 2 * time.Millisecond

// bystander measures how much a noisy neighbour on the same gateway slows down a well-behaved client.
// That client, the bystander, sends messages to itself through its own queue. The trial compares the
// 99th percentile of their delay during the scenario with that before it, on the same server.
func bystander(scenarioName string) measureFunc {
	return func(ctx context.Context, r *round) (figures, error) {
		syscall.Sync() // Otherwise the last round's writes could reach the disk during this round.
		settings := append([]string{"--stomp.listen=0", "--stomp.tls=false"}, scenarios[scenarioName].settings(r.scale)...)
		m, err := r.startMooring(setup{}, settings...)
		if err != nil {
			return nil, err
		}
		p, err := r.newProber(ctx, m)
		if err != nil {
			return nil, err
		}
		quiet, err := p.quietP99(ctx, r.length)
		if err != nil {
			return nil, err
		}
		empty := m.running.memory(resident)

		child, err := r.startRole("neighbour", nil)
		if err != nil {
			return nil, err
		}
		config := neighbourConfig{Scenario: scenarioName, Key: m.key.Text(), At: m.addresses, Scale: r.scale, Length: r.length}
		reports := json.NewDecoder(child.out)
		found := figures{}
		if err := errors.Join(json.NewEncoder(child.in).Encode(config), reports.Decode(&found)); err != nil {
			return nil, fmt.Errorf("the noisy neighbour did not get ready: %w", err)
		}
		finish, err := r.profile(m.running)
		if err != nil {
			return nil, err
		}
		began := time.Now()
		busy, err := p.during(ctx, func() error { return reports.Decode(&found) })
		if err := errors.Join(err, finish()); err != nil {
			return nil, err
		}

		found["seconds"] = time.Since(began).Seconds()
		found["quiet-p99"] = quiet
		found["p99"] = percentile(busy, 0.99)
		found["p50"] = percentile(busy, 0.5)
		found["most"] = percentile(busy, 1)
		found["ratio"] = found["p99"] / found["quiet-p99"]
		found["peak"] = m.running.memory(peakResident)
		if messages := found["messages"]; messages > 0 {
			found["each"] = (found["peak"] - empty) / messages
		}
		return found, nil
	}
}

// percentile returns the given quantile, from 0 to 1, of sorted times, in µs.
func percentile(sorted []time.Duration, part float64) float64 {
	return micros(sorted[int(part*float64(len(sorted)-1))])
}

// A prober is the bystander's Agent.
type prober struct {
	*agent.Agent

	mu    sync.Mutex
	sent  []time.Time // when each message that has yet to come back was sent, in order
	times []time.Duration
}

const probeQueue = "queue:bystander"

func (r *round) newProber(ctx context.Context, m *mooring) (*prober, error) {
	a, err := m.agent(ctx, 0, &wire.Claims{Name: "bystander"}, agent.Config{NoLogin: true})
	if err != nil {
		return nil, err
	}
	r.atEnd(func() error {
		a.Close()
		return nil
	})
	p := &prober{Agent: a}
	_, err = a.Subscribe(ctx, probeQueue, agent.SubscribeOptions{Handler: p.onMessage})
	return p, err
}

func (p *prober) onMessage(context.Context, *agent.Message) (*agent.Message, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.times = append(p.times, time.Since(p.sent[0]))
	p.sent = p.sent[1:]
	return nil, nil
}

// quietP99 returns the lowest 99th percentile, in µs, of three periods without other load. A disk may pause for
// seconds after the last round's store is deleted. That would inflate the figure, and so flatter the ratio.
func (p *prober) quietP99(ctx context.Context, period time.Duration) (float64, error) {
	lowest := math.Inf(1)
	for range 3 {
		times, err := p.during(ctx, func() error { return sleep(ctx, period) })
		if err != nil {
			return 0, err
		}
		lowest = min(lowest, percentile(times, 0.99))
	}
	return lowest, nil
}

// during sends messages for as long as work runs, and returns their delays, sorted.
func (p *prober) during(ctx context.Context, work func() error) ([]time.Duration, error) {
	group, working := errgroup.WithContext(ctx)
	working, finish := context.WithCancel(working)
	group.Go(func() error {
		defer finish()
		return work()
	})
	group.Go(func() error {
		ticks := time.NewTicker(probeEvery)
		defer ticks.Stop()
		for {
			if err := p.send(ctx); err != nil {
				return err
			}
			select {
			case <-ticks.C:
			case <-working.Done():
				return nil
			}
		}
	})
	if err := errors.Join(group.Wait(), await(ctx, p.allBack)); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	times := p.times
	p.times = nil
	slices.Sort(times)
	return times, nil
}

func (p *prober) send(ctx context.Context) error {
	p.mu.Lock()
	p.sent = append(p.sent, time.Now())
	p.mu.Unlock()
	// The receipt is not needed, because a refused message shows up as one that does not come back.
	_, err := p.Send(ctx, probeQueue, &agent.Message{Body: make([]byte, payloadSize)})
	return err
}

func (p *prober) allBack() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.sent) > 0 {
		return fmt.Errorf("%d of the bystander's messages have not come back", len(p.sent))
	}
	return nil
}
