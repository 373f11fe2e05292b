package broker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/auth"
	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/common/meter"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/pkg/route"
	"github.com/mooring/mooring/pkg/wire"
)

// Options are what a Broker is made of. Only Metrics may be nil.
type Options struct {
	Settings Settings
	Auth     *auth.Authenticator
	Queues   Queues
	Mesh     Mesh
	Fleet    *fleet.Host
	// Advertised is the gateway's address, as `mooring status` shows it.
	Advertised string
	// Clock stamps persistent messages.
	Clock   func() time.Time
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// A Broker is the core of one gateway.
type Broker struct {
	settings   Settings
	auth       *auth.Authenticator
	queues     Queues
	mesh       Mesh
	fleet      *fleet.Host
	directory  *fleet.Directory
	recorder   *fleet.Recorder
	advertised string
	clock      func() time.Time
	log        *slog.Logger
	metrics    *metrics

	clients      route.Table[*Client]     // by the client's name
	routes       route.Table[*subscriber] // the route table, by the name of a client or a queue
	topics       topic.Table[*subscriber] // its part for topics
	feeds        retainedFeeds
	exports      exports
	reservations *reservationTable
	batcher      reportBatcher

	// These are set before Start.
	admin          func(*ServiceRequest)
	services       map[string]Service
	devicePrefixes []string
	trackers       Trackers

	lifetime    context.Context // ends once all clients have closed, so that nothing waits for a stalled store
	endLifetime context.CancelFunc

	background      sync.WaitGroup // the batcher, and the calls that wait for other gateways
	warnings        rate.Sometimes // about clients, any number of which may be faulty
	registered      atomic.Int64
	heldBytes       atomic.Int64  // of notifications that wait for their subscribers' credit
	queueCalls      atomic.Int64  // the cost of all clients' calls that the queues have yet to answer
	pendingBytes    *await.Budget // of the messages among those calls
	waitingRequests requestCounts
	draining        atomic.Bool
}

// New returns a Broker that is ready to Start.
func New(options Options) *Broker {
	b := &Broker{
		settings:     options.Settings,
		auth:         options.Auth,
		queues:       options.Queues,
		mesh:         options.Mesh,
		fleet:        options.Fleet,
		advertised:   options.Advertised,
		clock:        options.Clock,
		log:          options.Logger,
		trackers:     noTrackers{},
		services:     make(map[string]Service),
		reservations: newReservationTable(),
		warnings:     rate.Sometimes{First: 10, Interval: 10 * time.Second},
		pendingBytes: await.NewBudget(options.Settings.TotalPending, stallTimeout),
	}
	b.lifetime, b.endLifetime = context.WithCancel(context.Background())
	b.directory = fleet.NewDirectory(b.lifetime, fleetRouter{Queues: b.queues, mesh: b.mesh})
	b.recorder = b.fleet.NewRecorder(b.directory)
	b.metrics = newMetrics(b, options.Metrics)
	b.auth.Registry = loginRegistry{broker: b}
	b.auth.OnRefusal = b.RecordRefusal
	b.queues.SetTopicFanOut(b.publishPersistent, func() { b.feeds.disturbed.Store(true) })
	b.mesh.Attach(b)
	return b
}

// Start runs the queues, the mesh, the Monitor and the Recorder, and returns once clients may connect. It calls
// failed if one of them ends by itself. Call stop after all clients have closed.
func (b *Broker) Start(failed func()) (stop func() error) {
	run := func(part func(context.Context) error) (stop func() error) {
		ctx, cancel := context.WithCancel(context.Background())
		result := make(chan error, 1)
		go func() {
			result <- part(ctx)
			failed()
		}()
		return func() error {
			cancel()
			return <-result
		}
	}
	joining, joined := context.WithCancel(context.Background())
	stopQueues := run(b.queues.Run)
	stopMesh := run(func(ctx context.Context) error {
		defer joined()
		return b.mesh.Run(ctx, joined)
	})
	<-joining.Done()
	stopMonitor := run(b.monitor)
	stopRecorder := run(b.recorder.Run)

	return func() error {
		err := stopMonitor()
		b.endLifetime()
		b.background.Wait()
		// The mesh stops last, because a cluster's queues publish through it until they are handed over.
		return errors.Join(err, stopRecorder(), stopQueues(), stopMesh())
	}
}

// Drain marks the gateway as going away, and waits for the requests that are in flight now, but not
// for later ones. It returns the reason to close all connections with.
func (b *Broker) Drain() *wire.Failure {
	b.draining.Store(true)
	began := time.Now()
	awaitReplies := func(e *endpoint) {
		for e.owesReplySince(began) && time.Since(began) < b.settings.Drain {
			time.Sleep(10 * time.Millisecond)
		}
	}
	for _, c := range b.clients.All() {
		awaitReplies(&c.endpoint)
	}
	for _, r := range b.exports.allRemotes() {
		awaitReplies(&r.endpoint)
	}

	reason := wire.Fail(wire.Code_CODE_SHUTDOWN, "the gateway is shutting down")
	// Agents spread their return over this many milliseconds. If all came at once, most would try in vain, again and again.
	reason.Spread = uint32(b.registered.Load() * 1000 / int64(b.settings.AdmitRate))
	return reason
}

// Ready says why the gateway should get no new clients, if so.
func (b *Broker) Ready() error {
	if b.draining.Load() {
		return errors.New("the gateway is draining")
	}
	if err := b.queues.Ready(); err != nil {
		return err
	}
	return b.queues.CheckSpace()
}

// Isolated reports whether the gateway is cut off from the rest of its cluster.
func (b *Broker) Isolated() bool { return b.queues.Ready() != nil }

// Load returns what the gateway reports to balancers.
func (b *Broker) Load() (clients int, draining bool) {
	return int(b.registered.Load()), b.draining.Load() || b.Isolated()
}

// ServerInfo returns this gateway's entry in `mooring status`.
func (b *Broker) ServerInfo() *wire.Server {
	byKind := &b.metrics.messages // A staged message shares the counter of KindKept.
	messages := meter.Sum(byKind[wire.KindNotify], byKind[wire.KindRequest], byKind[wire.KindReply], byKind[wire.KindKept], byKind[wire.KindRelay])
	return &wire.Server{
		Role:    "gateway",
		Address: b.advertised,
		Load:    uint64(b.registered.Load()),
		KeyId:   b.auth.Key.ID(),
		Counts:  &wire.Counts{Time: time.Now().UnixMilli(), Messages: messages},
	}
}

// ErrDisconnected is the reason with which Disconnect closes a connection.
var ErrDisconnected = wire.Fail(wire.Code_CODE_CUT, "an operator disconnected it")

// Disconnect closes a name's connection, and reports whether it had one to this gateway. The client may connect again.
func (b *Broker) Disconnect(name string) bool {
	clients := b.clients.Peek(name)
	for _, c := range clients {
		c.conn.Close(ErrDisconnected)
	}
	return len(clients) > 0
}

// RecordRefusal notes, for `mooring who`, why a client with this name was turned away.
func (b *Broker) RecordRefusal(name, reason string) { b.mesh.Refused(time.Now(), name, reason) }

// CountRefusal counts a connection that ended before it was registered.
func (b *Broker) CountRefusal(reason string) { b.metrics.refused.WithLabelValues(reason).Inc() }

// Lifetime ends when the gateway has closed all its clients, and is about to stop its queues.
func (b *Broker) Lifetime() context.Context { return b.lifetime }

// Settings returns the gateway's settings.
func (b *Broker) Settings() Settings { return b.settings }

// Auth returns the Authenticator that front ends check credentials with.
func (b *Broker) Auth() *auth.Authenticator { return b.auth }

// Queues returns the gateway's queues.
func (b *Broker) Queues() Queues { return b.queues }

// Mesh returns the gateway's view of who is connected where.
func (b *Broker) Mesh() Mesh { return b.mesh }
