//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
)

const (
	fleetSize         = 19_500 // as many as fit under a limit of 20,000 file descriptors
	reportEvery       = time.Second
	locateEvery       = 50 * time.Millisecond
	positionConsumers = 4 // they share one durable subscription
)

// trackers measures a gateway whose trackers report into a durable subscription and drive through
// geofences, while a dispatcher asks random trackers for their positions.
func trackers(ctx context.Context, r *round) (found figures, err error) {
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // real trackers would not share the server's cores at all
	fences := filepath.Join(r.dir, "fences.geojson")
	if err := writeFences(fences); err != nil {
		return nil, err
	}
	var listeners []string
	for _, protocol := range trackerProtocols {
		listeners = append(listeners, fmt.Sprintf(`{protocol: %s, listen: "127.0.0.1:0", allow: ["*"]}`, protocol))
	}
	settings := []string{"--devices=[" + strings.Join(listeners, ", ") + "]", "--geofences.file=" + fences}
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
	fleet, err := newMixedFleet(m.addresses, max(r.scaled(fleetSize)/len(trackerProtocols), 2))
	if err != nil {
		return nil, err
	}

	ctx, finish := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	defer func() {
		finish()
		err = errors.Join(group.Wait(), err)
	}()
	for _, s := range []struct {
		topic, durable string
		consumers      int
	}{{name.Positions, "positions", positionConsumers}, {name.Events, "events", 1}} {
		for range s.consumers {
			options := agent.SubscribeOptions{Durable: s.durable, Ack: agent.DupsOK, Prefetch: 1024}
			sub, err := consumer.Subscribe(ctx, s.topic, options)
			if err != nil {
				return nil, err
			}
			group.Go(func() error { return fleet.consume(ctx, sub) })
		}
	}
	for _, maker := range fleet.makers { // They connect in turn, to stay below the gateway's rate of admission.
		group.Go(func() error { return maker.Run(ctx) })
		if err := await(ctx, maker.checkOnline); err != nil {
			return nil, err
		}
	}
	found, err = r.measureFleet(ctx, m.running, fleet, dispatcher.Agent)
	if err != nil {
		return nil, err
	}
	dropped, err := m.sum("mooring_fleet_history_dropped_total")
	if dropped > 0 {
		return nil, fmt.Errorf("history has dropped %v records", dropped)
	}
	return found, err
}

// measureFleet has the fleet report for the round's length, but at least twice, while the dispatcher sends locate requests.
func (r *round) measureFleet(ctx context.Context, server processes, fleet *mixedFleet, dispatcher *agent.Agent) (figures, error) {
	finish, err := r.profile(server)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	length := max(r.length, 2*reportEvery)
	cpu := server.cpu()
	written := server.written()
	for _, maker := range fleet.makers {
		maker.reports.open(began, length)
	}
	var located histogram
	var asking errgroup.Group
	for n := range int(length / locateEvery) {
		next := began.Add(time.Duration(n) * locateEvery)
		if sleep(ctx, time.Until(next)) != nil {
			break
		}
		asking.Go(func() error {
			maker := fleet.makers[n%len(fleet.makers)]
			tracker := maker.Name(shuttle + 1 + rand.N(len(maker.reports.trackers)-1))
			_, err := dispatcher.Request(ctx, tracker, &agent.Message{Type: "locate"})
			if maker.protocol != "h02" { // There it waits for the next report, which says nothing of the server.
				located.add(time.Since(next))
			}
			return err
		})
	}
	cpu = server.cpu() - cpu
	written = server.written() - written
	if err := errors.Join(asking.Wait(), finish(), await(ctx, fleet.check)); err != nil {
		return nil, err
	}
	var reports float64
	for _, maker := range fleet.makers {
		reports += float64(maker.reports.sent.Load())
	}
	return figures{
		"reports":    reports,
		"p50":        fleet.delays.at(0.5),
		"p99":        fleet.delays.at(0.99),
		"most":       fleet.delays.at(1),
		"locate-p99": located.at(0.99),
		"crossings":  float64(fleet.crossings.Load()) / length.Seconds(),
		"peak":       server.memory(peakResident),
		"cores":      cpu.Seconds() / length.Seconds(),
		"cpu":        micros(cpu) / reports,
		"disk":       written / reports,
	}, nil
}
