package simulator

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/device"
)

const (
	// dialRate stays below the rate at which a gateway admits connections by default.
	dialRate = 2000
	dialers  = 64
	// paceInterval is the period of the one timer that paces all vehicles.
	paceInterval = 5 * time.Millisecond
)

// Vehicles start at random places around a centre. The spreads are standard deviations. All are in degrees.
const (
	CentreLat = 51.92
	CentreLon = 4.48
	SpreadLat = 1.0 / 20
	SpreadLon = 1.0 / 12
)

// VehicleConfig describes a VehicleFleet.
type VehicleConfig struct {
	Protocol string         // a built-in tracker protocol
	Network  device.Network // TCP, which is the default and carries HTTP too, or UDP
	Address  string         // of the listener
	FirstID  string         // the others count up from it; empty for the protocol's usual one
	Count    int
	Every    time.Duration // between one vehicle's reports; 0 for none
	// Reporting, if set, may change a report before it is sent, or withhold it. To raise an SOS, it sets that in Alarms.
	// Its calls are serial. The report's Time is when it was due.
	Reporting func(vehicle int, p *device.Position) (send bool)
}

// VehicleProgress is what a VehicleFleet has done so far.
type VehicleProgress struct {
	Vehicles int `json:"vehicles"`
	Online   int `json:"online"`
	Reported int `json:"reported"`
	Answered int `json:"answered"` // frames of the gateway that asked for an answer
	Cut      int `json:"cut"`      // connections lost after their login
}

// A VehicleFleet is vehicles that connect, report, answer commands, and connect again when cut.
type VehicleFleet struct {
	config   VehicleConfig
	model    model
	vehicles []*vehicle
	dials    *rate.Limiter
	due      chan *vehicle // those that are to connect, or to make an HTTP request; its capacity is the whole fleet
	runtime  *transport.Runtime
	client   *http.Client
	fail     func(error)

	online, reported, answered, cut atomic.Int64
	reached                         atomic.Bool // a login has succeeded
}

// NewVehicleFleet checks the configuration and returns a VehicleFleet that is ready to Run.
func NewVehicleFleet(config VehicleConfig) (*VehicleFleet, error) {
	config.Protocol = strings.ToLower(config.Protocol)
	m, network, err := findModel(config.Protocol, config.Network)
	if err != nil {
		return nil, err
	}
	config.Network = network
	first := cmp.Or(config.FirstID, m.firstID)
	number, ok := new(big.Int).SetString(first, 10)
	if !ok {
		return nil, fmt.Errorf("ids cannot count up from %q; give digits", first)
	}
	f := &VehicleFleet{config: config, model: m, due: make(chan *vehicle, config.Count), dials: rate.NewLimiter(dialRate, dialRate/20)}
	for range config.Count {
		id := fmt.Sprintf("%0*d", len(first), number)
		if network != device.HTTP {
			if _, err := m.terminal(id, network); err != nil {
				return nil, err
			}
		}
		v := &vehicle{fleet: f, id: id, at: device.Position{
			Lat:    CentreLat + rand.NormFloat64()*SpreadLat,
			Lon:    CentreLon + rand.NormFloat64()*SpreadLon,
			Speed:  float64(rand.N(110)),
			Course: rand.N(360),
			Valid:  true,
			Time:   time.Now(),
		}}
		f.vehicles = append(f.vehicles, v)
		f.due <- v
		number.Add(number, big.NewInt(1))
	}
	return f, nil
}

// Name returns the name by which the nth vehicle is reached.
func (f *VehicleFleet) Name(n int) string { return f.config.Protocol + "/" + f.vehicles[n].id }

// Progress may be called at any time.
func (f *VehicleFleet) Progress() VehicleProgress {
	return VehicleProgress{
		Vehicles: len(f.vehicles),
		Online:   int(f.online.Load()),
		Reported: int(f.reported.Load()),
		Answered: int(f.answered.Load()),
		Cut:      int(f.cut.Load()),
	}
}

// Run drives until ctx ends. It fails if a vehicle is refused, or if the very first tries to connect fail.
func (f *VehicleFleet) Run(ctx context.Context) (err error) {
	f.runtime, err = transport.Start(transport.Options{Park: true, MaxBuffered: math.MaxInt64})
	if err != nil {
		return err
	}
	defer f.runtime.Shutdown(stream.Bye)
	f.client = &http.Client{Timeout: loginTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: dialers}}
	defer f.client.CloseIdleConnections()
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	f.fail = fail
	var workers sync.WaitGroup
	for range dialers {
		workers.Go(func() { f.dial(running) })
	}
	if f.config.Every > 0 && len(f.vehicles) > 0 {
		workers.Go(func() { f.pace(running) })
	}
	<-running.Done()
	for _, v := range f.vehicles {
		v.retire()
	}
	workers.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

func (f *VehicleFleet) dial(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case v := <-f.due:
			if f.dials.Wait(ctx) != nil {
				continue
			}
			if f.config.Network == device.HTTP {
				v.request(ctx)
			} else {
				v.connect(ctx)
			}
		}
	}
}

// pace has the vehicles report in turn, spread evenly over each interval. If it
// falls behind it catches up, so the rate holds.
func (f *VehicleFleet) pace(ctx context.Context) {
	gap := max(f.config.Every/time.Duration(len(f.vehicles)), 1)
	tick := time.NewTicker(max(gap, paceInterval))
	defer tick.Stop()
	n, due := 0, time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-tick.C:
			for due.Before(now) && ctx.Err() == nil {
				f.vehicles[n].report(n, due)
				n = (n + 1) % len(f.vehicles)
				due = due.Add(gap)
			}
		}
	}
}
