package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/cluster/mesh"
	"github.com/mooring/mooring/internal/cluster/partition"
	"github.com/mooring/mooring/internal/common/await"
)

// A gatewayMachine runs one gateway process after another, as a service manager would.
type gatewayMachine struct {
	*machine
	world *world
	disk  disk
	clock wallClock
	down  condition // no process starts while it is active

	mu      sync.Mutex
	process *gatewayProcess // nil while none runs
}

// A gatewayProcess is one run of a gateway.
type gatewayProcess struct {
	host     *host
	id       string // in the cluster
	disk     store.Options
	log      *slog.Logger
	metrics  *prometheus.Registry
	stop     context.CancelFunc // asks it to shut down, as SIGTERM does
	alive    context.Context    // ends when it has crashed or exited
	markDead context.CancelFunc
}

// supervise keeps a process running whenever the machine is not down, until ctx ends.
func (g *gatewayMachine) supervise(ctx context.Context, random *rand.Rand) {
	// Goroutines cannot be killed, so a process that has crashed shuts down in the background.
	// It has neither the network nor the disk by then, and its successor does not wait for it.
	var processes sync.WaitGroup
	defer processes.Wait()
	for ctx.Err() == nil {
		g.down.waitOut(ctx)
		running, p := g.newProcess(ctx, random)
		if p == nil {
			continue
		}
		processes.Go(func() { g.exit(p, g.run(running, p)) })
		<-p.alive.Done()
		await.Sleep(ctx, 50*time.Millisecond)
	}
}

// newProcess returns nil if the machine has gone down again.
func (g *gatewayMachine) newProcess(ctx context.Context, random *rand.Rand) (context.Context, *gatewayProcess) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.down.active() || ctx.Err() != nil {
		return nil, nil
	}
	p := &gatewayProcess{
		host:    &host{network: g.world.network, machine: g.machine},
		id:      fmt.Sprintf("%016X", random.Uint64()),
		metrics: prometheus.NewRegistry(),
	}
	ctx, p.stop = context.WithCancel(ctx)
	p.alive, p.markDead = context.WithCancel(context.Background())
	p.log = g.world.recorder.logger(p.alive, g.name)
	p.disk = store.Options{Dir: "/data/store", Reserve: g.world.queues.DiskReserve, FS: g.disk.mount(), Logger: p.log}
	g.process = p
	return ctx, p
}

// current returns the process that runs, or nil.
func (g *gatewayMachine) current() *gatewayProcess {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.process
}

// errNoCluster marks a start that failed for want of NATS. A service manager tries again then.
var errNoCluster = errors.New("it could not join the cluster")

// run puts a gateway together as pkg/server does, and runs it until ctx ends.
func (g *gatewayMachine) run(ctx context.Context, p *gatewayProcess) error {
	w := g.world
	options := gateway.Options{Settings: w.settings, Queues: w.queues, Key: w.key, Logger: p.log, Metrics: p.metrics, Clock: g.clock.now}
	if w.nats != nil {
		return g.runInCluster(ctx, p, options)
	}
	db, err := store.Open(p.disk)
	if err != nil {
		return err
	}
	options.Store = slowStore{Store: db, disk: &g.disk, alive: p.alive}
	server, err := p.listen(options)
	if err == nil {
		err = server.Run(ctx)
	}
	return errors.Join(err, db.Close())
}

func (g *gatewayMachine) runInCluster(ctx context.Context, p *gatewayProcess, options gateway.Options) error {
	scratch, err := store.OpenScratch(p.disk)
	if err != nil {
		return err
	}
	defer scratch.Close()
	node, err := cluster.Connect(ctx, g.world.cluster, p.log, nats.SetCustomDialer(p.host))
	if err != nil {
		return errors.Join(errNoCluster, err)
	}
	defer node.Close()
	node.ID = p.id // The IDs decide who owns which partition, so they must follow the seed.

	probing, stopProbing := context.WithCancel(context.Background())
	var prober sync.WaitGroup
	defer prober.Wait()
	defer stopProbing()
	prober.Go(func() { _ = node.Run(probing) }) // It ends only with its context.

	live := mesh.New(node, p.metrics)
	options.Mesh = live
	options.Cluster = partition.New(partition.Config{
		Node: node, Settings: options.Queues, Scratch: scratch, TrackPresence: live.TrackPresence, Metrics: p.metrics, Clock: options.Clock,
	})
	server, err := p.listen(options)
	if err != nil {
		return errors.Join(errNoCluster, err)
	}
	return server.Run(ctx)
}

func (p *gatewayProcess) listen(options gateway.Options) (*gateway.Gateway, error) {
	options.Listener = p.host.listen()
	server, err := gateway.New(options)
	if err != nil {
		options.Listener.Close()
	}
	return server, err
}

// exit cleans up after a process whose run has returned.
func (g *gatewayMachine) exit(p *gatewayProcess, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.process != p {
		return // It had crashed, so nothing that it did since then counts.
	}
	if err != nil && !errors.Is(err, errNoCluster) {
		g.world.recorder.failf("%s failed: %v", g.name, err)
	}
	p.log.Info("exited", "cause", err)
	g.remove(true)
}

// remove ends the present process for the rest of the world. The caller holds the mutex.
func (g *gatewayMachine) remove(closeSockets bool) {
	p := g.process
	g.process = nil
	p.host.kill(closeSockets)
	g.world.recorder.countMetrics(p.metrics)
	p.markDead()
	p.stop()
}

// crash ends the process at once, and reports whether there was one. A loss of power also
// takes writes that were not synced, and leaves the other ends of its connections open.
func (g *gatewayMachine) crash(powerLoss bool, random *rand.Rand) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.process == nil {
		return false
	}
	unsyncedPercent := 100
	if powerLoss {
		unsyncedPercent = 0
	}
	// The network goes first, so that nothing is acknowledged that the disk's copy lacks.
	g.process.host.kill(!powerLoss)
	g.disk.crash(unsyncedPercent, random)
	g.remove(!powerLoss)
	return true
}

// terminate asks the process to shut down, and reports whether there was one.
func (g *gatewayMachine) terminate() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.process == nil {
		return false
	}
	g.process.stop()
	return true
}
