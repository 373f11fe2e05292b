//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/internal/app/vehicle"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
)

const (
	fleetSize     = 19_500 // what a limit of 20,000 descriptors leaves room for
	reportEvery   = time.Second
	locateEvery   = 50 * time.Millisecond
	fleetWatchers = 4 // consumers that share the durable subscription
)

// trackers measures a gateway under JT/T 808 trackers that report into a durable
// subscription, while it is asked for their positions.
func trackers(ctx context.Context, r *round) (found figures, err error) {
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // real trackers would not share the server's cores at all
	m, err := r.startMooring(setup{tls: true}, `--devices=[{protocol: jt808, listen: "127.0.0.1:0", allow: ["*"]}]`)
	if err != nil {
		return nil, err
	}
	ends, err := r.connect(ctx, m, 2, sender)
	if err != nil {
		return nil, err
	}
	consumer, dispatcher, size := ends[0].(mooringClient), ends[1].(mooringClient), r.scaled(fleetSize)
	books := newLedger(size, reportEvery)
	fleet, err := vehicle.New(vehicle.Config{Protocol: "jt808", Address: m.JT808, Count: size, Every: reportEvery, Reporting: books.send})
	if err != nil {
		return nil, err
	}
	numbers := make(map[string]int, size)
	for i := range size {
		numbers[fleet.Name(i)] = i
	}

	ctx, finish := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	defer func() { finish(); err = errors.Join(group.Wait(), err) }()
	for range fleetWatchers {
		positions, err := consumer.Subscribe(ctx, name.Positions, agent.SubscribeOptions{Durable: "bench", Ack: agent.DupsOK, Prefetch: 1024})
		if err != nil {
			return nil, err
		}
		group.Go(func() error { return books.consume(ctx, positions, numbers) })
	}
	group.Go(func() error { return fleet.Run(ctx) })
	if err := await(ctx, func() error {
		if online := fleet.Progress().Online; online != size {
			return fmt.Errorf("%d of %d trackers are online", online, size)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return r.track(ctx, m.running, fleet, books, dispatcher.Agent)
}

// track has the fleet report for the round's length, but at least once.
func (r *round) track(ctx context.Context, server processes, fleet *vehicle.Fleet, books *ledger, dispatcher *agent.Agent) (figures, error) {
	finish, err := r.profile(server)
	if err != nil {
		return nil, err
	}
	began, length, cpu, written := time.Now(), max(r.length, reportEvery), server.cpu(), server.written()
	books.open(began, length)
	var located histogram
	var asking errgroup.Group
	for next := began; next.Sub(began) < length && sleep(ctx, time.Until(next)) == nil; next = next.Add(locateEvery) {
		asking.Go(func() error {
			_, err := dispatcher.Request(ctx, fleet.Name(rand.N(len(books.accounts))), &agent.Message{Type: "locate"})
			located.add(time.Since(next))
			return err
		})
	}
	cpu, written = server.cpu()-cpu, server.written()-written
	if err := errors.Join(asking.Wait(), finish(), await(ctx, books.check)); err != nil {
		return nil, err
	} else if cut := fleet.Progress().Cut; cut > 0 {
		return nil, fmt.Errorf("%d trackers were cut off", cut)
	}
	reports := float64(books.sent.Load())
	return figures{
		"reports": reports, "p50": books.delays.at(0.5), "p99": books.delays.at(0.99), "most": books.delays.at(1), "locate-p99": located.at(0.99),
		"peak": server.memory(peakResident), "cores": cpu.Seconds() / length.Seconds(), "cpu": micros(cpu) / reports, "disk": written / reports,
	}, nil
}
