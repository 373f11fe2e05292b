// Package partition spreads a cluster's queues over its gateways.
//
// Each partition has one owner, which runs a queue.Engine on the partition's journal. Every
// gateway routes the calls of its own clients to that owner, through a trunk or within the process:
//
//	broker → Queues → route ─ trunk ─→ partitionServer → queue.Engine → journal.Journal → JetStream
//
// A route holds each call until it is answered, and knows each consumer's credit and last delivery.
// It repeats all of that to a new owner, as an Agent does to a gateway that has restarted. Clients
// therefore do not notice when a partition moves. Package placement decides when one does.
//
// One goroutine, that of Queues.Run, owns the routes, the client sessions and the placement
// state. It never blocks. Other goroutines pass it work through Queues.do.
package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/cluster/placement"
	"github.com/mooring/mooring/internal/cluster/trunk"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/pkg/wire"
)

// trunkPurpose is the part of a subject that tells this package's trunks from the mesh's.
const trunkPurpose = "kept"

// A PresenceTracker tracks a partition's presence while this gateway owns the partition. It must load its records
// from the store before it returns. It may then use both the store and the queues until stop has returned.
// It calls failed if the store fails.
type PresenceTracker func(partition int, store queue.Store, queues fleet.Queues, failed func(error)) (stop func(), err error)

// Config is the argument of New.
type Config struct {
	Node          *cluster.Node
	Settings      queue.Settings
	Scratch       *store.Scratch // holds the working copies of the partitions that this gateway owns
	TrackPresence PresenceTracker
	Metrics       prometheus.Registerer // may be nil
	Clock         func() time.Time      // this machine's wall clock; nil for time.Now
}

// Queues implements broker.Queues. As with a queue.Engine, callbacks must not block, and the caller limits
// how many of its calls are unanswered. Its methods return at once, except that Join and Leave may wait briefly.
type Queues struct {
	config  Config
	node    *cluster.Node
	log     *slog.Logger
	metrics *metrics
	inbox   *await.Inbox // work for Run's goroutine
	workers sync.WaitGroup
	servers []atomic.Pointer[partitionServer] // by partition; nil unless it is served here

	lifetime context.Context    // ends when Run does, after the last ownership
	stop     context.CancelFunc // ends lifetime

	started, mayShareBodies, upgrading atomic.Bool  // from the last placement.Plan
	pendingCalls                       atomic.Int64 // in all routes

	// These are set before Run.
	publish        func(*queue.Message)
	interrupted    func()
	wantsNotice    func(queue string) bool
	undeliveredFor func(m *queue.Message, expired bool) *queue.Message

	// The rest belongs to Run's goroutine.
	beats          int
	placement      *placement.Machine
	input          placement.Input
	diskErr        error // why input.DiskLow is set
	loggedShortage bool  // it has logged how much space the disk lacks, since the disk became full
	self           *gateway
	remotes        []*gateway
	owned          []*ownership // by partition; nil unless it is being loaded or served
	routes         []*route     // by partition
	pendingBytes   int          // about how much the routes' pending calls hold
	lastID         uint64       // of a session or a batch
	clients        map[string]*clientSession
	sessions       map[uint64]*clientSession // the same, by ID
	unflushed      []*clientSession
	evicted        map[evictedSession]bool
	chains         map[chainKey]*chain
	pipelines      map[string]*txPipeline // by client, while it has a transaction in progress
	held           map[string]*heldSends  // by client
}

// New returns Queues that are ready to Run.
func New(config Config) *Queues {
	if config.Clock == nil {
		config.Clock = time.Now
	}
	node := config.Node
	q := &Queues{
		config: config, node: node, interrupted: func() {}, log: node.Log, metrics: newMetrics(config.Metrics),
		inbox: await.NewInbox(), placement: placement.New(node.ID, node.Partitions),
		servers: make([]atomic.Pointer[partitionServer], node.Partitions), owned: make([]*ownership, node.Partitions),
		clients: make(map[string]*clientSession), sessions: make(map[uint64]*clientSession), evicted: make(map[evictedSession]bool),
		chains: make(map[chainKey]*chain), pipelines: make(map[string]*txPipeline), held: make(map[string]*heldSends),
	}
	q.lifetime, q.stop = context.WithCancel(context.Background())
	q.self = &gateway{queues: q, id: node.ID}
	for partition := range node.Partitions {
		q.routes = append(q.routes, &route{queues: q, partition: partition, sessions: make(map[*clientSession]bool)})
	}
	return q
}

// SetTopicFanOut implements broker.Queues. The owner of a topic's partition is the gateway that calls publish.
func (q *Queues) SetTopicFanOut(publish func(*queue.Message), interrupted func()) {
	q.publish = publish
	q.interrupted = interrupted
}

// CheckUpgraded implements broker.Queues.
func (q *Queues) CheckUpgraded() *wire.Failure {
	if q.upgrading.Load() {
		return wire.Fail(wire.Code_CODE_BUSY,
			"a gateway of an earlier release, which lacks this, has been in the cluster within the last 100 leases; upgrade all, and try again then")
	}
	return nil
}

// NotifyUndelivered is passed on to the Engine of each partition that this gateway comes to own. Call it before Run.
func (q *Queues) NotifyUndelivered(covers func(queue string) bool, notice func(m *queue.Message, expired bool) *queue.Message) {
	q.wantsNotice = covers
	q.undeliveredFor = notice
}

// Revocations implements broker.Queues.
func (q *Queues) Revocations(ctx context.Context) (revocation.Store, error) {
	return q.node.Revocations(ctx)
}

// CheckSpace returns an error if this gateway's disk or JetStream is too full for new messages.
func (q *Queues) CheckSpace() error {
	return cmp.Or(q.config.Scratch.CheckSpace(), q.node.CheckSpace())
}

// Backup always fails, because a gateway of a cluster has no durable data of its own.
func (q *Queues) Backup() (string, error) {
	return "", fmt.Errorf("a cluster's messages are in JetStream; use `nats stream backup` on the streams %s and following", q.node.Stream(0))
}

// Ready returns an error if no message can be stored through this gateway now.
func (q *Queues) Ready() error {
	if err := q.node.Ready(); err != nil || q.started.Load() {
		return err
	}
	return errors.New("the partitions are still finding their owners")
}

// WaitingCalls returns how many calls are waiting for Run or for an owner.
func (q *Queues) WaitingCalls() int { return q.inbox.Len() + int(q.pendingCalls.Load()) }

// CallCapacity returns how many calls may wait before the broker should slow its clients down.
// It is large, so that a partition that is changing owners holds up no other.
func (q *Queues) CallCapacity() int { return 256 << 10 }

// Partitions returns the number of Engines over which the queues are spread.
func (q *Queues) Partitions() int { return len(q.routes) }

// PartitionOf returns the number of the Engine that has a destination.
func (q *Queues) PartitionOf(dest string) int { return q.node.PartitionOf(dest) }

// Run serves until ctx ends, and then hands this gateway's partitions to the other gateways.
func (q *Queues) Run(ctx context.Context) error {
	trunks := trunk.NewSet(q.node.TrunkConfig(trunkPurpose, 0), func(t *trunk.Trunk) *gateway {
		return &gateway{queues: q, id: t.ID, trunk: t}
	})
	failed := make(chan error, 1)
	q.workers.Go(func() { failed <- trunks.Run(q.lifetime) })
	defer q.workers.Wait()
	defer q.stop()
	defer q.inbox.Close()

	beats := time.Tick(q.node.Beat())
	leave := ctx.Done()
	q.place()
	for !q.input.Leaving || slices.ContainsFunc(q.owned, func(o *ownership) bool { return o != nil }) {
		select {
		case <-q.inbox.Ready:
			cluster.RunWaiting(q.inbox)
		case <-beats:
			q.beat()
		case <-leave:
			leave = nil
			q.input.Leaving = true
			q.place()
		case err := <-failed:
			return err
		}
		q.flushSessions()
	}
	return nil
}

// do runs work on Run's goroutine, and does not wait for it.
func (q *Queues) do(work func()) { q.inbox.Put(work) }

// doAndWait is like do, but waits until work calls done, for at most four beats.
func (q *Queues) doAndWait(work func(done func())) {
	waiting, done := context.WithTimeout(q.lifetime, 4*q.node.Beat())
	defer done()
	q.do(func() { work(done) })
	<-waiting.Done()
}

func (q *Queues) nextID() uint64 {
	q.lastID++
	return q.lastID
}

func (q *Queues) routeOf(dest string) *route { return q.routes[q.node.PartitionOf(dest)] }
