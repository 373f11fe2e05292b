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

	"github.com/mooring/mooring/internal/app/simulator"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
)

const (
	fleetSize         = 19_500 // as many as fit under a limit of 20,000 file descriptors
	reportEvery       = time.Second
	locateEvery       = 50 * time.Millisecond
	positionConsumers = 4 // they share one durable subscription
)

// trackers measures a gateway whose JT/T 808 trackers report into a durable subscription,
// while a dispatcher asks random trackers for their positions.
func trackers(ctx context.Context, r *round) (found figures, err error) {
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // real trackers would not share the server's cores at all
	settings := []string{`--devices=[{protocol: jt808, listen: "127.0.0.1:0", allow: ["*"]}]`}
	if r.side == noHistory {
		settings = append(settings, "--fleet.history-bytes=0")
	}
	m, err := r.startMooring(setup{tls: true}, settings...)
	if err != nil {
		return nil, err
	}
	ends, err := r.connect(ctx, m, 2, sender)
	if err != nil {
		return nil, err
	}
	consumer, dispatcher := ends[0].(mooringClient), ends[1].(mooringClient)
	size := r.scaled(fleetSize)
	sentReports := newReportLog(size, reportEvery)
	fleet, err := simulator.NewVehicleFleet(simulator.VehicleConfig{
		Protocol: "jt808", Address: m.JT808, Count: size, Every: reportEvery, Reporting: sentReports.send,
	})
	if err != nil {
		return nil, err
	}
	numbers := make(map[string]int, size)
	for i := range size {
		numbers[fleet.Name(i)] = i
	}

	ctx, finish := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	defer func() {
		finish()
		err = errors.Join(group.Wait(), err)
	}()
	for range positionConsumers {
		options := agent.SubscribeOptions{Durable: "bench", Ack: agent.DupsOK, Prefetch: 1024}
		positions, err := consumer.Subscribe(ctx, name.Positions, options)
		if err != nil {
			return nil, err
		}
		group.Go(func() error { return sentReports.consume(ctx, positions, numbers) })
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
	found, err = r.measureFleet(ctx, m.running, fleet, sentReports, dispatcher.Agent)
	if err != nil {
		return nil, err
	}
	dropped, err := m.sum("mooring_fleet_history_dropped_total")
	if dropped > 0 {
		return nil, fmt.Errorf("history has dropped %v records", dropped)
	}
	return found, err
}

// measureFleet has the fleet report for the round's length, but at least once, while the dispatcher sends locate requests.
func (r *round) measureFleet(
	ctx context.Context, server processes, fleet *simulator.VehicleFleet, sentReports *reportLog, dispatcher *agent.Agent,
) (figures, error) {
	finish, err := r.profile(server)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	length := max(r.length, reportEvery)
	cpu := server.cpu()
	written := server.written()
	sentReports.open(began, length)
	var located histogram
	var asking errgroup.Group
	for next := began; next.Sub(began) < length; next = next.Add(locateEvery) {
		if sleep(ctx, time.Until(next)) != nil {
			break
		}
		asking.Go(func() error {
			tracker := fleet.Name(rand.N(len(sentReports.trackers)))
			_, err := dispatcher.Request(ctx, tracker, &agent.Message{Type: "locate"})
			located.add(time.Since(next))
			return err
		})
	}
	cpu = server.cpu() - cpu
	written = server.written() - written
	if err := errors.Join(asking.Wait(), finish(), await(ctx, sentReports.check)); err != nil {
		return nil, err
	}
	if cut := fleet.Progress().Cut; cut > 0 {
		return nil, fmt.Errorf("%d trackers were cut off", cut)
	}
	reports := float64(sentReports.sent.Load())
	return figures{
		"reports":    reports,
		"p50":        sentReports.delays.at(0.5),
		"p99":        sentReports.delays.at(0.99),
		"most":       sentReports.delays.at(1),
		"locate-p99": located.at(0.99),
		"peak":       server.memory(peakResident),
		"cores":      cpu.Seconds() / length.Seconds(),
		"cpu":        micros(cpu) / reports,
		"disk":       written / reports,
	}, nil
}
