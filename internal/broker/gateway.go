// Package broker forwards messages between Agents.
//
// The Acceptor takes connections, and registration authenticates each and adds
// its route. A link then has a Receiver, which reads and routes its frames, and
// a Sender, which runs while there is something to write. An idle link has
// neither, and is parked. The Monitor closes links that make no progress.
//
// A Receiver never waits on another link. What cannot be written at once is held
// against its sender's credit, dropped and counted, or refused.
package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/fleet/presence"
	"github.com/mooring/mooring/internal/transport/poller"
	"github.com/mooring/mooring/pkg/route"
	"github.com/mooring/mooring/pkg/wire"
)

// maxPollers is enough for any machine, since a poller only starts Receivers.
const maxPollers = 8

// A Store holds the gateway's queues and what it knows of terminals.
type Store interface {
	queue.Store
	// Backup copies the store as it is now, and says where to.
	Backup() (path string, err error)
}

// Options are what a Gateway is made of. Logger and Metrics may be nil.
type Options struct {
	Settings   Settings
	Queues     queue.Settings
	Key        *token.Key
	Listener   net.Listener // closed by Run
	Advertised string       // its address, as status shows it
	Store      Store        // the caller closes it after Run
	Cluster    Cluster      // in place of Queues and Store; it needs a Mesh
	Mesh       Mesh         // nil outside a cluster
	Logger     *slog.Logger
	Metrics    prometheus.Registerer
	Clock      func() time.Time // that stamps kept messages and runs the embedded queues; nil for time.Now
}

// A Broker is the TCP tier.
type Broker struct {
	options  Options
	settings Settings
	log      *slog.Logger
	secure   func(net.Conn) *tls.Conn // nil without TLS
	lot      *poller.Lot              // set by Run
	metrics  *metrics
	queues   Queues
	fleet    *presence.Table // nil in a cluster
	mesh     Mesh            // nil outside one
	roll     roll            // whichever of those there is

	revoked revocation.List
	ledger  revocation.Store

	links   route.Table[*link]   // each by its own name
	routes  route.Table[*outlet] // by destination
	exports exports

	// Set before Run.
	entrances      []Entrance
	services       map[string]Service
	devicePrefixes []string

	alarms      alarms
	serving     sync.WaitGroup // the connections, which may be parked, and their readers
	budget      budget
	complaints  rate.Sometimes // about links, any number of which may be faulty
	crew        crew
	porter      porter
	connections atomic.Int64 // registered or not
	registered  atomic.Int64
	backlog     atomic.Int64  // bytes of notifications held for all links
	calls       atomic.Int64  // the cost of all links' calls that the queues have yet to answer
	pending     *await.Budget // bytes of the sends among those
	inquiries   atomic.Int64
	draining    atomic.Bool
}

// New loads the store and returns a Gateway that is ready to Run.
func New(options Options) (*Broker, error) {
	if options.Clock == nil {
		options.Clock = time.Now
	}
	g := &Broker{options: options, settings: options.Settings, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler))}
	g.pending = await.NewBudget(g.settings.TotalPending, stallPatience)
	g.complaints.First, g.complaints.Interval = 10, 10*time.Second
	if g.settings.TLS {
		config, err := options.Key.ServerTLS()
		if err != nil {
			return nil, err
		}
		g.secure = func(socket net.Conn) *tls.Conn { return tls.Server(socket, config) }
	}
	if err := g.loadRevocations(); err != nil {
		return nil, err
	}
	if err := g.openQueues(); err != nil {
		return nil, err
	}
	g.metrics = newMetrics(g, options.Metrics)
	return g, nil
}

// Run serves until ctx ends, then drains: it takes no new links, lets requests in
// flight finish, and tells each Agent to reconnect. It fails if the store does.
func (g *Broker) Run(ctx context.Context) error {
	if g.settings.Park {
		var err error
		if g.lot, err = poller.NewLot(min((runtime.GOMAXPROCS(0)+1)/2, maxPollers)); err != nil {
			return errors.Join(err, g.options.Listener.Close())
		}
		defer g.lot.Close()
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// Links outlive ctx by the drain, and the queues outlive the links.
	linksCtx, closeLinks := context.WithCancel(context.Background())
	queuesCtx, stopQueues := context.WithCancel(context.Background())
	var acceptors, monitor, queues sync.WaitGroup
	var failed error
	queues.Go(func() {
		failed = g.queues.Run(queuesCtx)
		stop()
	})
	leaveMesh := g.joinMesh(stop)
	monitor.Go(func() { g.monitor(linksCtx) })
	monitor.Go(func() { g.followRevocations(linksCtx) })

	for _, e := range g.entrances {
		acceptors.Go(func() {
			g.accept(ctx, e.Listener, func(conn net.Conn) { g.host(linksCtx, &e, conn) })
		})
	}
	g.accept(ctx, g.options.Listener, func(conn net.Conn) { g.serve(linksCtx, conn) })
	acceptors.Wait()
	g.draining.Store(true)
	g.awaitRequests()
	closeLinks()
	g.dismissLinks()
	monitor.Wait()
	g.serving.Wait()
	g.crew.dismiss()
	stopQueues() // a cluster's publish through the mesh until they are handed over
	queues.Wait()
	return errors.Join(failed, leaveMesh())
}

var shuttingDown = wire.Fail(wire.Code_CODE_SHUTDOWN, "the gateway is shutting down")

// dismissLinks tells the Agents over how long to spread their return. All at once, most would try in vain, again and again.
func (g *Broker) dismissLinks() {
	links, why := g.links.All(), proto.CloneOf(shuttingDown)
	why.Spread = uint32(len(links) * 1000 / g.settings.AdmitRate)
	for _, l := range links {
		l.close(why)
	}
}

// awaitRequests waits for the requests that are in flight now, not for later ones.
func (g *Broker) awaitRequests() {
	began := time.Now()
	for _, l := range append(g.links.All(), g.exports.links()...) {
		for l.servingSince(began) && time.Since(began) < g.settings.Drain {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// Ready says why the gateway should get no newcomers, if so.
func (g *Broker) Ready() error {
	if g.draining.Load() {
		return errors.New("the gateway is draining")
	}
	return cmp.Or(g.isolated(), g.queues.CheckSpace())
}

// Load returns what the gateway reports to balancers.
func (g *Broker) Load() (links int, draining bool) {
	return int(g.registered.Load()), g.draining.Load() || g.isolated() != nil
}
