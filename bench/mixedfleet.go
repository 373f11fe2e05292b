//go:build linux

package main

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/mooring/mooring/internal/app/simulator"
	"github.com/mooring/mooring/pkg/agent"
)

// A makerFleet is the trackers of one protocol.
type makerFleet struct {
	*simulator.VehicleFleet
	protocol string
	reports  *reportLog
}

func (f makerFleet) checkOnline() error {
	if p := f.Progress(); p.Online != p.Vehicles {
		return fmt.Errorf("%d of %d %s trackers are online", p.Online, p.Vehicles, f.protocol)
	}
	return nil
}

// A mixedFleet is as many trackers of each protocol that runs over TCP.
type mixedFleet struct {
	makers    []makerFleet
	byName    map[string]member
	delays    histogram
	crossings atomic.Int64 // the fence events that have arrived
}

// A member is one tracker, as its fleet's log knows it.
type member struct {
	reports *reportLog
	number  int
}

var trackerProtocols = []string{"jt808", "gt06", "h02", "teltonika", "queclink"}

func newMixedFleet(at addresses, each int) (*mixedFleet, error) {
	listeners := map[string]string{"jt808": at.JT808, "gt06": at.GT06, "h02": at.H02, "teltonika": at.Teltonika, "queclink": at.Queclink}
	f := &mixedFleet{byName: make(map[string]member)}
	for _, protocol := range trackerProtocols {
		reports := newReportLog(each, reportEvery, &f.delays)
		vehicles, err := simulator.NewVehicleFleet(simulator.VehicleConfig{
			Protocol: protocol, Address: listeners[protocol], Count: each, Every: reportEvery, Reporting: reports.send,
		})
		if err != nil {
			return nil, err
		}
		f.makers = append(f.makers, makerFleet{VehicleFleet: vehicles, protocol: protocol, reports: reports})
		for i := range each {
			f.byName[vehicles.Name(i)] = member{reports: reports, number: i}
		}
	}
	return f, nil
}

// consume records the positions or the events that a subscription receives.
func (f *mixedFleet) consume(ctx context.Context, sub *agent.Subscription) error {
	for {
		m, err := sub.Receive(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		terminal, _ := m.Properties["terminal"].(string)
		from, known := f.byName[terminal]
		switch event := m.Properties["event"]; {
		case known && m.Type == "position":
			from.reports.arrive(from.number, m)
		case known && (event == "fence-enter" || event == "fence-exit"):
			f.crossings.Add(1)
			if from.number == shuttle {
				from.reports.shuttleCrossings.Add(1)
			}
		default:
			return fmt.Errorf("no tracker has caused %s", m.Body)
		}
	}
}

// check returns an error unless all that the trackers have sent has arrived, and none of them was cut off.
func (f *mixedFleet) check() error {
	for _, maker := range f.makers {
		if cut := maker.Progress().Cut; cut > 0 {
			return fmt.Errorf("%d %s trackers were cut off", cut, maker.protocol)
		}
		if err := maker.reports.check(); err != nil {
			return fmt.Errorf("%s: %w", maker.protocol, err)
		}
	}
	return nil
}
