// Package mesh makes the gateways of a cluster act as one for non-persistent messages and presence.
//
// Each gateway tells every other gateway which names are connected to it. Any gateway can
// therefore route a message, or answer that nobody is there, without asking. What a gateway learns
// through a trunk is valid for as long as that trunk is open, so nothing needs agreement or expiry.
//
// Presence is not replicated. A name's presence is tracked by the gateway that owns the
// name's partition, and the partition's fenced log numbers the presence events.
package mesh

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/cluster/trunk"
	"github.com/mooring/mooring/internal/codec/meshpb"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// joinTimeout is how long a starting gateway waits for the others, which may be dead.
	joinTimeout = 2 * time.Second
	// minTrunkTimeout applies if the lease is shorter. The end of a trunk loses messages and takes
	// terminals offline, which a lease that is tuned for quick take-overs should not cause.
	minTrunkTimeout = 5 * time.Second
)

// A Mesh implements broker.Mesh.
type Mesh struct {
	node        *cluster.Node
	log         *slog.Logger
	trunks      *trunk.Set[*remote]
	remotesLost prometheus.Counter
	broker      *broker.Broker // set by Attach
	shards      []*shard       // by partition
	stopped     chan struct{}  // closed when Run ends
	searches    sync.WaitGroup // that other gateways have asked for
}

// A remote is another gateway, for the life of one trunk.
type remote struct {
	mesh       *Mesh
	trunk      *trunk.Trunk
	data       *broker.Remote // handles the frames that carry clients' messages
	introduced atomic.Bool    // it has sent all the state that it had when the trunk opened
	questions  trunk.Calls[*meshpb.Question, *meshpb.Result]
	barriers   trunk.Calls[*meshpb.Barrier, struct{}]

	// These belong to the trunk's goroutine.
	barrierToAnswer uint64    // the newest of its barriers that has not been answered, or 0
	lastAlive       time.Time // when it was last found not to be late
}

// New returns a Mesh for gateway.Options. The registry may be nil.
func New(node *cluster.Node, registry prometheus.Registerer) *Mesh {
	m := &Mesh{node: node, log: node.Log, shards: make([]*shard, node.Partitions), stopped: make(chan struct{})}
	for i := range m.shards {
		m.shards[i] = &shard{
			partition: uint32(i), selfID: node.ID,
			newest: make(map[string]location), older: make(map[string][]location), local: make(map[string]*localConn),
		}
	}
	m.trunks = trunk.NewSet(node.TrunkConfig("mesh", minTrunkTimeout), func(t *trunk.Trunk) *remote {
		return &remote{mesh: m, trunk: t, data: m.broker.AddRemote(t.Out), lastAlive: time.Now()}
	})
	m.registerMetrics(registry)
	return m
}

// Attach implements broker.Mesh.
func (m *Mesh) Attach(b *broker.Broker) { m.broker = b }

// Run implements broker.Mesh.
func (m *Mesh) Run(ctx context.Context, joined func()) error {
	var joining sync.WaitGroup
	defer joining.Wait()
	defer m.searches.Wait()
	defer close(m.stopped)
	discovery, cancel := context.WithTimeout(ctx, joinTimeout)
	awaited := m.trunks.Discover(discovery)
	cancel()
	joining.Go(func() {
		m.poll(joinTimeout, func() bool {
			for _, r := range m.trunks.Handlers() {
				awaited = slices.DeleteFunc(awaited, func(id string) bool { return id == r.trunk.ID && r.introduced.Load() })
			}
			return len(awaited) == 0
		})
		joined()
	})
	return m.trunks.Run(ctx)
}

// poll calls try until it succeeds, the timeout passes or the Mesh stops. It reports whether try succeeded.
func (m *Mesh) poll(timeout time.Duration, try func() bool) bool {
	deadline := time.After(timeout)
	for pause := time.Millisecond; !try(); pause = min(2*pause, 200*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-deadline:
			return false
		case <-m.stopped:
			return false
		}
	}
	return true
}

func (m *Mesh) broadcast(kind wire.Kind, payload proto.Message) {
	frame := wire.AppendFrame(nil, kind, payload)
	for _, r := range m.trunks.Handlers() {
		r.trunk.Out.Send(len(frame), func(b []byte) []byte { return append(b, frame...) })
	}
}

// Barrier implements broker.Mesh. It does not wait for a gateway that is late or whose trunk ends.
func (m *Mesh) Barrier(done func()) {
	trunk.Gather(m.trunks.Handlers(), (*remote).sendBarrier, func([]struct{}) { done() })
}

func (r *remote) sendBarrier(passed func(struct{})) {
	if r.trunk.Late() {
		passed(struct{}{})
		return
	}
	barrier := new(meshpb.Barrier)
	barrier.Number = r.barriers.Add(barrier, passed)
	r.trunk.Send(meshpb.KindBarrier, barrier)
}

func (r *remote) onBarrier(b *meshpb.Barrier) {
	r.barrierToAnswer = max(r.barrierToAnswer, b.Number)
	if b.Number == 0 {
		r.introduced.Store(true)
	}
}

// Start implements trunk.Handler. It sends this gateway's state to the remote gateway.
// A change that happens meanwhile may be sent twice, which is harmless.
func (r *remote) Start() {
	for _, s := range r.mesh.shards {
		s.introduce(r)
	}
	r.trunk.Send(meshpb.KindBarrier, &meshpb.Barrier{}) // Barrier 0 ends the introduction.
	r.mesh.log.Info("another gateway is reachable", "node", r.trunk.ID)
}

// Handle implements trunk.Handler.
func (r *remote) Handle(kind wire.Kind, payload []byte) error {
	switch kind {
	case meshpb.KindHold:
		return stream.Apply(payload, r.onConnected)
	case meshpb.KindRelease:
		return stream.Apply(payload, r.onDisconnected)
	case meshpb.KindBarrier:
		return stream.Apply(payload, r.onBarrier)
	case meshpb.KindPassed:
		return stream.Apply(payload, func(b *meshpb.Barrier) { r.barriers.FinishThrough(b.Number) })
	case meshpb.KindKeeping:
		return stream.Apply(payload, r.onOwnership)
	case meshpb.KindRemark:
		return stream.Apply(payload, r.mesh.applyUpdate)
	case meshpb.KindQuestion:
		return stream.Apply(payload, r.onQuestion)
	case meshpb.KindResult:
		return stream.Apply(payload, func(result *meshpb.Result) { r.questions.Finish(result.Id, result) })
	}
	return r.data.Handle(kind, payload)
}

// Flush implements trunk.Handler.
func (r *remote) Flush() {
	if err := r.data.Flush(); err != nil {
		r.trunk.Reset(err)
	}
	if r.barrierToAnswer > 0 { // One answer covers all the barriers in a batch.
		r.trunk.Send(meshpb.KindPassed, &meshpb.Barrier{Number: r.barrierToAnswer})
		r.barrierToAnswer = 0
	}
	if r.trunk.Late() {
		r.barriers.FinishThrough(trunk.All)
	} else {
		r.lastAlive = time.Now()
	}
}

// Close implements trunk.Handler.
func (r *remote) Close(cause error) {
	m := r.mesh
	r.questions.Close()
	r.barriers.Close()
	defer r.data.Close(cause)
	switch {
	case errors.Is(cause, trunk.ErrStopped):
		return // This gateway is the one that stops, so the remote gateway's terminals are still online.
	case errors.Is(cause, trunk.ErrLeft):
		m.log.Info("a gateway has left", "node", r.trunk.ID)
	default:
		m.remotesLost.Inc()
		m.log.Warn("a gateway is unreachable", "node", r.trunk.ID, "cause", cause)
	}
	for _, s := range m.shards {
		s.forget(r, "its gateway was lost")
	}
}
