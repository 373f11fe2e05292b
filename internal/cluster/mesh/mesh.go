// Package mesh makes the gateways of a cluster act as one for live messages and presence.
//
// Each gateway tells every other which names it has links for, so any of them routes
// a message, or says that nobody is there, without asking. What comes through a trunk
// holds for as long as the trunk does: there is no state to agree on and none to expire.
//
// Presence is not copied. A name's is kept by the gateway that owns its partition,
// whose fenced log numbers its events.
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

// joinPatience is how long a starting gateway waits for others, which may be dead.
const joinPatience = 2 * time.Second

// A Mesh implements broker.Mesh.
type Mesh struct {
	node    *cluster.Node
	log     *slog.Logger
	trunks  *trunk.Set
	metrics *metrics
	gateway *broker.Broker // set by Run
	parts   []part
	stopped chan struct{} // closed as Run ends

	peers atomic.Pointer[[]*peer] // changed under mu, and never in place

	mu           sync.Mutex
	waiters      []waiter // in the order of their barriers
	lastBarrier  uint64
	lastQuestion uint64
}

// A peer is another gateway, for the life of one trunk.
type peer struct {
	mesh  *Mesh
	trunk *trunk.Trunk
	data  *broker.Remote
	met   atomic.Bool // it has told all that it had when the trunk opened

	// Owned by the trunk's goroutine.
	barrier uint64    // the latest that it has yet to get back
	inTouch time.Time // when its trunk was last found not to be late

	// Guarded by Mesh.mu.
	passed    uint64 // the latest barrier that it has sent back
	questions map[uint64]chan<- *meshpb.Result
}

// A waiter is a call of Settle.
type waiter struct {
	barrier uint64
	done    func()
}

// New returns a Mesh for gateway.Options. The registry may be nil.
func New(node *cluster.Node, registry prometheus.Registerer) *Mesh {
	m := &Mesh{node: node, log: node.Log, parts: make([]part, node.Partitions), stopped: make(chan struct{})}
	for i := range m.parts {
		m.parts[i] = part{number: uint32(i), self: node.ID, newest: make(map[string]hold), older: make(map[string][]hold), own: make(map[string]*link)}
	}
	m.peers.Store(new([]*peer))
	m.trunks = trunk.New(trunk.Config{Conn: node.Conn, Subject: node.Subject("mesh"), Node: node.ID, Beat: max(node.Beat(), trunk.DefaultBeat), Open: m.open})
	m.metrics = newMetrics(m, registry)
	return m
}

// Attach implements broker.Mesh.
func (m *Mesh) Attach(g *broker.Broker) { m.gateway = g }

// Run implements broker.Mesh.
func (m *Mesh) Run(ctx context.Context, joined func()) error {
	var joining sync.WaitGroup
	defer joining.Wait()
	defer close(m.stopped)
	asking, cancel := context.WithTimeout(ctx, joinPatience)
	others := m.trunks.Others(asking)
	cancel()
	joining.Go(func() {
		m.patiently(joinPatience, func() bool { return m.met(others) })
		joined()
	})
	return m.trunks.Run(ctx)
}

// patiently tries until that succeeds, time is up or the Mesh stops.
func (m *Mesh) patiently(patience time.Duration, try func() bool) bool {
	deadline := time.After(patience)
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

func (m *Mesh) met(others []string) bool {
	return !slices.ContainsFunc(others, func(node string) bool {
		return !slices.ContainsFunc(m.allPeers(), func(p *peer) bool { return p.trunk.Node == node && p.met.Load() })
	})
}

func (m *Mesh) allPeers() []*peer { return *m.peers.Load() }

// open tells a new peer all that it must know. News that comes meanwhile may reach it twice, which is harmless.
func (m *Mesh) open(t *trunk.Trunk) trunk.Handler {
	p := &peer{mesh: m, trunk: t, data: m.gateway.AddRemote(t.Out), inTouch: time.Now(), questions: make(map[uint64]chan<- *meshpb.Result)}
	m.mu.Lock()
	p.passed = m.lastBarrier
	m.peers.Store(new(append(slices.Clip(m.allPeers()), p)))
	m.mu.Unlock()
	for i := range m.parts {
		m.parts[i].introduce(p)
	}
	p.send(meshpb.KindBarrier, &meshpb.Barrier{}) // number 0 ends the introduction
	m.log.Info("a gateway is in reach", "node", t.Node)
	return p
}

func (p *peer) send(kind wire.Kind, payload proto.Message) {
	p.trunk.Out.Send(0, func(b []byte) []byte { return wire.AppendFrame(b, kind, payload) })
}

func (m *Mesh) tellAll(kind wire.Kind, payload proto.Message) {
	frame := wire.AppendFrame(nil, kind, payload)
	for _, p := range m.allPeers() {
		p.trunk.Out.Send(len(frame), func(b []byte) []byte { return append(b, frame...) })
	}
}

// Handle implements trunk.Handler.
func (p *peer) Handle(kind wire.Kind, payload []byte) error {
	switch kind {
	case meshpb.KindHold:
		return stream.Heed(payload, p.onHold)
	case meshpb.KindRelease:
		return stream.Heed(payload, p.onRelease)
	case meshpb.KindBarrier:
		return stream.Heed(payload, p.onBarrier)
	case meshpb.KindPassed:
		return stream.Heed(payload, p.onPassed)
	case meshpb.KindKeeping:
		return stream.Heed(payload, p.onKeeping)
	case meshpb.KindRemark:
		return stream.Heed(payload, p.mesh.onRemark)
	case meshpb.KindQuestion:
		return stream.Heed(payload, p.onQuestion)
	case meshpb.KindResult:
		return stream.Heed(payload, p.onResult)
	}
	return p.data.Handle(kind, payload)
}

// Flush implements trunk.Handler.
func (p *peer) Flush() {
	if err := p.data.Flush(); err != nil {
		p.trunk.Reset(err)
	}
	if p.barrier > 0 { // one answer serves for all in a batch
		p.send(meshpb.KindPassed, &meshpb.Barrier{Number: p.barrier})
		p.barrier = 0
	}
	if p.trunk.Late() {
		p.mesh.release(func() {})
	} else {
		p.inTouch = time.Now()
	}
}

// Close implements trunk.Handler.
func (p *peer) Close(cause error) {
	m, stopping := p.mesh, errors.Is(cause, trunk.ErrStopped)
	m.release(func() {
		m.peers.Store(new(slices.DeleteFunc(slices.Clone(m.allPeers()), func(other *peer) bool { return other == p })))
		for _, result := range p.questions {
			result <- nil
		}
		p.questions = nil
	})
	for i := 0; i < len(m.parts) && !stopping; i++ { // to one that stops, the others' terminals have not left
		m.parts[i].forget(p, "its gateway was lost")
	}
	p.data.Close(cause)
	switch {
	case stopping:
	case errors.Is(cause, trunk.ErrLeft):
		m.log.Info("a gateway has left", "node", p.trunk.Node)
	default:
		m.metrics.lost.Inc()
		m.log.Warn("a gateway is out of reach", "node", p.trunk.Node, "cause", cause)
	}
}

// Barrier implements broker.Mesh.
func (m *Mesh) Barrier(done func()) {
	m.release(func() {
		m.lastBarrier++
		m.waiters = append(m.waiters, waiter{m.lastBarrier, done})
		m.tellAll(meshpb.KindBarrier, &meshpb.Barrier{Number: m.lastBarrier})
	})
}

func (p *peer) onBarrier(b *meshpb.Barrier) {
	p.barrier = max(p.barrier, b.Number)
	if b.Number == 0 {
		p.met.Store(true)
	}
}

func (p *peer) onPassed(b *meshpb.Barrier) { p.mesh.release(func() { p.passed = b.Number }) }

// release makes a change under mu, and then calls the waiters that no peer holds up.
func (m *Mesh) release(change func()) {
	m.mu.Lock()
	change()
	passed := m.lastBarrier
	for _, p := range m.allPeers() {
		if !p.trunk.Late() {
			passed = min(passed, p.passed)
		}
	}
	n := 0
	for n < len(m.waiters) && m.waiters[n].barrier <= passed {
		n++
	}
	due := m.waiters[:n]
	m.waiters = m.waiters[n:]
	m.mu.Unlock()
	for _, w := range due {
		w.done()
	}
	clear(due)
}
