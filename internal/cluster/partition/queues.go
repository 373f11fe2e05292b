// Package partition spreads a cluster's queues over its gateways.
//
// Each partition has one owner, which runs a queue.Engine on the partition's journal.
// Every gateway routes its own clients' calls there, by a trunk or within the process:
//
//	link → Queues → route ─ trunk ─→ desk → Engine → Journal → JetStream
//
// A route does for its gateway's clients what an Agent does for its application. It
// holds each call until the answer, and knows each consumer's credit and last tag. To a
// new owner it repeats all that, just as an Agent would to a gateway that has restarted.
//
// One goroutine, Run's, owns the routes and decides which partitions to take. It never waits.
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
	"github.com/mooring/mooring/internal/cluster/trunk"
	"github.com/mooring/mooring/internal/common/await"
)

// trunksSubject is the purpose of the subjects by which the gateways find each other.
const trunksSubject = "kept"

// A Keeper looks after a partition's notes while this gateway owns it. It reads them from
// the store at once, and may call note, which is the Engine's, until lost has returned.
type Keeper func(partition int, store queue.Store, note func(*queue.Write, *queue.Message)) (lost func(), err error)

// Config is what Queues are made of. Metrics may be nil.
type Config struct {
	Node     *cluster.Node
	Settings queue.Settings
	Scratch  *store.Scratch // for the working copies of the partitions that it owns
	Keeper   Keeper
	Metrics  prometheus.Registerer
	Clock    func() time.Time // this machine's wall clock; nil for time.Now
}

// Queues implement broker.Cluster. As with an Engine, their methods return at once,
// callbacks must not block, and the caller limits how many calls it has unanswered.
type Queues struct {
	config  Config
	node    *cluster.Node
	log     *slog.Logger
	metrics *metrics
	calls   *await.Inbox
	stopped chan struct{}
	desks   []atomic.Pointer[desk] // by partition, while it is served here
	started atomic.Bool            // every partition has had an owner, or long enough to find one

	unanswered atomic.Int64 // calls that the routes hold
	upgrade    upgrade

	// Set before Run.
	publish func(*queue.Message)
	covers  func(queue string) bool
	notice  func(m *queue.Message, expired bool) *queue.Message

	// The rest belongs to Run.
	counter uint64 // the last number given to a call, a seat or a batch
	pending int    // about how many bytes the routes hold
	routes  []*route
	clients map[string]*seat
	seats   map[uint64]*seat
	told    []*seat // those to flush
	exiles  map[exile]bool
	chains  map[series]*chain
	lines   map[string]*line // by client, while it has a transaction under way
	placement
}

// New returns Queues that are ready to Run.
func New(config Config) *Queues {
	if config.Clock == nil {
		config.Clock = time.Now
	}
	count := config.Node.Partitions
	q := &Queues{
		config: config, node: config.Node, log: config.Node.Log,
		calls: await.NewInbox(), stopped: make(chan struct{}), desks: make([]atomic.Pointer[desk], count),
		clients: make(map[string]*seat), seats: make(map[uint64]*seat), exiles: make(map[exile]bool),
		chains: make(map[series]*chain), lines: make(map[string]*line),
	}
	q.placement = placement{
		self: &peer{queues: q, id: q.node.ID}, peers: make(map[string]*peer), leases: make(map[lease]int), tenures: make([]*tenure, count),
	}
	for partition := range count {
		q.routes = append(q.routes, &route{queues: q, partition: partition, open: make(map[uint64]*errand), seats: make(map[*seat]bool)})
	}
	q.metrics = newMetrics(config.Metrics)
	return q
}

// Publish names who gives kept topic messages to live subscribers. The topic's owner calls it.
func (q *Queues) Publish(publish func(*queue.Message)) { q.publish = publish }

// NotifyUndelivered applies to each partition that this gateway comes to own. Call it before Run.
func (q *Queues) NotifyUndelivered(covers func(queue string) bool, notice func(m *queue.Message, expired bool) *queue.Message) {
	q.covers, q.notice = covers, notice
}

// CheckSpace says why this gateway's disk or JetStream should get no new message, if so.
func (q *Queues) CheckSpace() error {
	return cmp.Or(q.config.Scratch.CheckSpace(), q.node.CheckSpace())
}

// Backup fails, since a gateway of a cluster has nothing of its own.
func (q *Queues) Backup() (string, error) {
	return "", fmt.Errorf("a cluster's messages are in JetStream; use `nats stream backup` on the streams %s and following", q.node.Stream(0))
}

// Ready says why nothing can be kept through this gateway, if so.
func (q *Queues) Ready() error {
	if err := q.node.Ready(); err != nil || q.started.Load() {
		return err
	}
	return errors.New("the partitions are still finding their owners")
}

// Run serves until ctx ends, and then hands this gateway's partitions to the others.
func (q *Queues) Run(ctx context.Context) error {
	var stop context.CancelFunc
	q.life, stop = context.WithCancel(context.WithoutCancel(ctx))
	trunks := trunk.New(trunk.Config{Conn: q.node.Conn, Subject: q.node.Subject(trunksSubject), Node: q.node.ID, Beat: q.node.Beat(), Open: q.meet})
	failed := make(chan error, 1)
	q.workers.Go(func() { failed <- trunks.Run(q.life) })
	defer q.workers.Wait()
	defer stop()
	defer close(q.stopped)
	defer q.calls.Close()

	beats := time.NewTicker(q.node.Beat())
	defer beats.Stop()
	leave := ctx.Done()
	for q.place(); leave != nil || slices.ContainsFunc(q.tenures, func(t *tenure) bool { return t != nil }); q.flush() {
		select {
		case <-q.calls.Ready:
			q.makeCalls()
		case <-beats.C:
			q.beat()
		case <-leave:
			leave, q.leaving, q.leftAt = nil, true, q.beats
			q.place()
		case err := <-failed:
			return err
		}
	}
	return nil
}

// makeCalls makes those that wait now. Later ones come after the next flush, and after a beat if one is due.
func (q *Queues) makeCalls() {
	for range q.calls.Len() {
		q.calls.Take()()
	}
	if q.calls.Len() > 0 {
		q.calls.Ready.Notify()
	}
}

// do has Run make the call.
func (q *Queues) do(call func()) { q.calls.Put(call) }

// WaitingCalls returns how many calls are waiting for Run or for an owner.
func (q *Queues) WaitingCalls() int { return q.calls.Len() + int(q.unanswered.Load()) }

// CallCapacity returns how many unanswered calls the cluster should be left with before clients
// are slowed. It is large, so that a partition that is changing hands holds up no other.
func (q *Queues) CallCapacity() int { return 256 << 10 }

// Partitions returns over how many Engines the queues are spread.
func (q *Queues) Partitions() int { return len(q.routes) }

// await is do for a call that says when it is done. It waits for that, but not for long.
func (q *Queues) await(call func(done func())) {
	finished := make(chan struct{})
	q.do(func() { call(sync.OnceFunc(func() { close(finished) })) })
	select {
	case <-finished:
	case <-q.stopped:
	case <-time.After(4 * q.node.Beat()):
	}
}

func (q *Queues) nextNumber() uint64 {
	q.counter++
	return q.counter
}

func (q *Queues) routeOf(dest string) *route { return q.routes[q.node.PartitionOf(dest)] }

// Revocations implements broker.Cluster.
func (q *Queues) Revocations(ctx context.Context) (revocation.Store, error) {
	return q.node.Ledger(ctx)
}
