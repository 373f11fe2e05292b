// Package gateway puts the TCP tier together: a broker, the connection runtime, and the front end
// for Agents. pkg/server adds the listeners of the other front ends.
package gateway

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/auth"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/broker/admin"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/internal/frontend/native"
	"github.com/mooring/mooring/internal/transport"
)

// Settings are the section "gateway".
type Settings = broker.Settings

// DefaultSettings returns the defaults.
func DefaultSettings() Settings { return broker.DefaultSettings() }

// Options are what a Gateway is made of. Logger, Metrics and Clock may be nil.
type Options struct {
	Settings   Settings
	Fleet      fleet.Settings // The zero value stands for the defaults.
	Key        *token.Key
	Listener   net.Listener // for Agents; Run closes it
	Advertised string       // its address, as `mooring status` shows it

	// A gateway that is in no cluster has Queues and a Store, which the caller closes after Run.
	Queues queue.Settings
	Store  broker.Store
	// A gateway in a cluster has these instead.
	Cluster broker.Queues
	Mesh    broker.Mesh

	Logger  *slog.Logger
	Metrics prometheus.Registerer
	Clock   func() time.Time // stamps persistent messages, and runs the queues on a Store
}

// A Gateway is the TCP tier.
type Gateway struct {
	*broker.Broker
	log       *slog.Logger
	listeners []*transport.Listener
	clustered bool
}

// New loads the store, and returns a Gateway that is ready to Run.
func New(options Options) (*Gateway, error) {
	parts := broker.Options{
		Settings:   options.Settings,
		Queues:     options.Cluster,
		Mesh:       options.Mesh,
		Advertised: options.Advertised,
		Clock:      options.Clock,
		Logger:     cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		Metrics:    options.Metrics,
	}
	if parts.Clock == nil {
		parts.Clock = time.Now
	}
	if options.Fleet.MaxRegistered == 0 {
		options.Fleet = fleet.DefaultSettings()
	}
	parts.Fleet = fleet.NewHost(options.Fleet, parts.Logger, parts.Metrics)
	if parts.Queues == nil {
		if err := openStore(&parts, options.Queues, options.Store); err != nil {
			return nil, err
		}
	}

	ctx, cancel := context.WithTimeout(context.Background(), 2*auth.StoreTimeout)
	defer cancel()
	revocations, err := parts.Queues.Revocations(ctx)
	if err != nil {
		return nil, err
	}
	if parts.Auth, err = auth.New(ctx, options.Key, revocations); err != nil {
		return nil, err
	}

	g := &Gateway{Broker: broker.New(parts), log: parts.Logger, clustered: options.Cluster != nil}
	g.SetAdmin(admin.Service{Broker: g.Broker, Logger: g.log}.Handle)
	agents, err := native.Listener(options.Listener, g.Broker)
	g.AddListener(agents)
	return g, err
}

// openStore gives a broker the queues on the embedded store and, unless it has a Mesh, the fleet there too.
func openStore(parts *broker.Options, settings queue.Settings, store broker.Store) error {
	queues, err := broker.OpenSingleQueues(settings, store, parts.Metrics)
	if err != nil {
		return err
	}
	queues.UseClock(parts.Clock)
	parts.Queues = queues
	if parts.Mesh != nil {
		return nil
	}
	partition, err := parts.Fleet.Open(store, queues, 1)
	if err == nil {
		parts.Mesh = broker.NewSingleMesh(partition)
	}
	return err
}

// AddListener has Run serve a front end's listener too.
func (g *Gateway) AddListener(l *transport.Listener) { g.listeners = append(g.listeners, l) }

// Run serves until ctx ends, and then drains: it takes no new connections, lets the requests
// in flight finish, and tells each client to reconnect. It fails if the store does.
func (g *Gateway) Run(ctx context.Context) error {
	settings := g.Settings()
	runtime, err := transport.Start(transport.Options{
		Park:             settings.Park,
		MaxConns:         settings.MaxLinks,
		AcceptRate:       settings.AdmitRate,
		EstablishTimeout: settings.RegisterTimeout,
		MaxBuffered:      settings.TotalBuffers,
		Overloaded:       g.Overloaded,
		Refused:          g.CountRefusal,
		Logger:           g.log,
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stopBroker := g.Start(stop)

	var serving sync.WaitGroup
	for _, l := range g.listeners {
		serving.Go(func() { runtime.Accept(ctx, l) })
	}
	if g.clustered {
		serving.Go(func() { g.Auth().Follow(ctx, g.log) })
	}
	serving.Wait()

	runtime.Shutdown(g.Drain())
	return stopBroker()
}
