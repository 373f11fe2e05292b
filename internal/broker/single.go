package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/internal/fleet/presence"
	"github.com/mooring/mooring/pkg/wire"
)

// A Store holds the queues, the presence and the revocations of a gateway that is in no cluster.
type Store interface {
	queue.Store
	// Backup copies the store as it is now, and returns the path of the copy.
	Backup() (path string, err error)
}

// SingleQueues are the Queues of a gateway that is in no cluster: one Engine on the embedded store.
type SingleQueues struct {
	*queue.Engine
	Store
	publish func(*queue.Message)
}

// OpenSingleQueues loads the queues from the store.
func OpenSingleQueues(settings queue.Settings, store Store, registry prometheus.Registerer) (*SingleQueues, error) {
	q := &SingleQueues{Store: store, publish: func(*queue.Message) {}}
	var err error
	q.Engine, err = queue.Open(settings, store, func(m *queue.Message) { q.publish(m) }, registry)
	return q, err
}

// SetTopicFanOut implements Queues.
func (q *SingleQueues) SetTopicFanOut(publish func(*queue.Message), _ func()) { q.publish = publish }

// CheckUpgraded implements Queues. There is no other gateway.
func (q *SingleQueues) CheckUpgraded() *wire.Failure { return nil }

// Ready implements Queues. There is no cluster to be cut off from.
func (q *SingleQueues) Ready() error { return nil }

// Revocations implements Queues.
func (q *SingleQueues) Revocations(context.Context) (revocation.Store, error) {
	return queue.RevocationStore{Store: q.Store}, nil
}

// singleMesh is the Mesh of a gateway that is in no cluster. None of its methods blocks.
type singleMesh struct {
	*presence.Table
	partition *fleet.Partition
	broker    *Broker
}

// NewSingleMesh returns the Mesh of a gateway that keeps the presence of all names itself.
func NewSingleMesh(partition *fleet.Partition) Mesh {
	return &singleMesh{Table: partition.Table, partition: partition}
}

// isSingle lets the broker skip the work that pays off only with other gateways.
func (b *Broker) isSingle() bool {
	_, single := b.mesh.(*singleMesh)
	return single
}

func (m *singleMesh) Attach(b *Broker)              { m.broker = b }
func (m *singleMesh) Locate(string) (*Remote, bool) { return nil, false }
func (m *singleMesh) Barrier(done func())           { done() }
func (m *singleMesh) Disconnect(name string) bool   { return m.broker.Disconnect(name) }

func (m *singleMesh) Run(ctx context.Context, joined func()) error {
	joined()
	return m.partition.Run(ctx)
}

func (m *singleMesh) CallPartition(call *registrypb.RegistryCall, answer fleet.AnswerFunc) {
	m.partition.Call(call, answer)
}

func (m *singleMesh) Register(name, address string, _ uint64, savedKey uint32, _ func(uint64, string)) {
	m.Connected(time.Now(), name, address, savedKey)
}

func (m *singleMesh) ReportSessions(report *serverpb.SessionReport) (*serverpb.SessionReceipt, *wire.Failure) {
	return m.Table.ReportSessions(time.Now(), report), nil
}

func (m *singleMesh) Who(query *wire.WhoQuery) (*wire.WhoPage, *wire.Failure) {
	return m.Table.Who(time.Now(), query), nil
}

func (m *singleMesh) Status(scope ...string) *wire.ServerList {
	list := m.Counts(scope, m.broker.devicePrefixes)
	list.Servers = append([]*wire.Server{m.broker.ServerInfo()}, m.LoginServers()...)
	return list
}

func (m *singleMesh) Call(service string, caller *wire.Claims, request *wire.Content) ([]*wire.Content, *wire.Failure) {
	reply, failure := m.broker.Serve(service, caller, request)
	if reply == nil {
		return nil, cmp.Or(failure, notConnected(service))
	}
	return []*wire.Content{reply}, nil
}
