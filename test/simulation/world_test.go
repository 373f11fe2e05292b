package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/cluster"
)

// queueLimit is how many messages a queue holds. A consumer that stops for a while fills it.
const queueLimit = 40

// A world is all the machines of one seed's run.
type world struct {
	random   *rand.Rand // belongs to the run's main goroutine
	recorder *recorder
	network  *network
	machines int

	key      *token.Key
	settings gateway.Settings
	queues   queue.Settings
	cluster  cluster.Settings

	nats      *natsServer // nil if there is one gateway with its embedded store
	gateways  []*gatewayMachine
	senders   []*client
	consumers []*client
	workers   []*client

	greedyMachine *machine
	greedyRuns    atomic.Int64

	sending     context.Context // ends when the senders are to stop
	stopSending context.CancelFunc

	gatewayGroup, clientGroup *group
}

// A group is goroutines that are stopped together.
type group struct {
	sync.WaitGroup
	ctx    context.Context
	cancel context.CancelFunc
}

func newGroup() *group {
	ctx, cancel := context.WithCancel(context.Background())
	return &group{ctx: ctx, cancel: cancel}
}

func (g *group) stop() {
	g.cancel()
	g.Wait()
}

// newWorld starts the servers. Two seeds in three get a cluster, and one in four gets TLS.
func newWorld(seed uint64, r *recorder) *world {
	w := &world{
		random: rand.New(rand.NewPCG(seed, 0)), recorder: r, network: newNetwork(), key: token.NewKey(),
		gatewayGroup: newGroup(), clientGroup: newGroup(),
	}
	w.sending, w.stopSending = context.WithCancel(context.Background())
	w.configure(seed%4 == 0)
	w.greedyMachine = w.newMachine("greedy", 20*time.Millisecond)
	gateways := 1
	if seed%3 != 0 {
		gateways = 3
		w.nats = startNATS(&host{network: w.network, machine: w.newMachine("nats", time.Millisecond)}, split(w.random), r)
		w.cluster.NATS = []string{w.nats.machine.address().String()}
	}
	for i := range gateways {
		g := &gatewayMachine{machine: w.newMachine(fmt.Sprint("gateway-", i), 2*time.Millisecond), world: w}
		g.disk.files = vfs.NewCrashableMem()
		w.gateways = append(w.gateways, g)
		random := split(w.random)
		w.gatewayGroup.Go(func() { g.supervise(w.gatewayGroup.ctx, random) })
	}
	return w
}

// configure scales the limits down, so that a small workload reaches them.
func (w *world) configure(useTLS bool) {
	w.settings = gateway.DefaultSettings()
	w.settings.TLS = useTLS
	w.settings.Park = false // Parking needs real sockets.
	w.settings.Ping = 2 * time.Second
	w.settings.Drain = 2 * time.Second
	w.settings.Window = 1 << 10
	w.settings.LinkBacklog = 1 << 20
	w.settings.TotalBacklog = 2 << 20
	w.settings.TotalBuffers = 8 << 20
	w.settings.TotalPending = pick(w.random, []int64{4 << 10, 64 << 10, 1 << 20})

	w.queues = queue.DefaultSettings()
	w.queues.MaxMessages = queueLimit
	w.queues.TotalMessages = 5 * queueLimit
	w.queues.Quota.Unacknowledged = queueLimit / 2
	w.queues.Grace = 4 * time.Second
	w.queues.Redelivery = []time.Duration{100 * time.Millisecond, time.Second, 3 * time.Second}
	w.queues.Tries = 10_000 // Nobody consumes dead letters, so one would count as lost.

	w.cluster = cluster.DefaultSettings()
	w.cluster.Partitions = 4
}

func (w *world) newMachine(name string, maxLatency time.Duration) *machine {
	w.machines++
	return &machine{name: name, ip: net.IPv4(192, 0, 2, byte(w.machines)), latency: between(w.random, 50*time.Microsecond, maxLatency)}
}

func (w *world) newClient(name string, r role) *client {
	return &client{machine: w.newMachine(name, 20*time.Millisecond), world: w, role: r, bursts: make(chan burst, 1)}
}

// startClients starts one client for each role, named PREFIX-0, PREFIX-1 and so on.
func (w *world) startClients(prefix string, roles ...role) (clients []*client) {
	for i, r := range roles {
		c := w.newClient(fmt.Sprint(prefix, "-", i), r)
		clients = append(clients, c)
		random := split(w.random)
		w.clientGroup.Go(func() { c.supervise(w.clientGroup.ctx, random) })
	}
	return clients
}

func (w *world) clients() []*client { return slices.Concat(w.senders, w.consumers, w.workers) }

// stop ends every goroutine of the world.
func (w *world) stop() {
	w.stopSending()
	w.clientGroup.stop()
	w.gatewayGroup.stop()
	if w.nats != nil {
		w.nats.stop()
	}
	// The NATS client does not wait for its goroutines when it is closed. Some are asleep,
	// and synctest reports a deadlock if any is left when the bubble's first goroutine ends.
	time.Sleep(time.Minute)
}
