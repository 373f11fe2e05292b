package broker

import (
	"context"
	"time"

	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/pkg/wire"
)

// The broker always works as a node of a cluster, through the two interfaces in this file.
// The packages in internal/cluster implement them on NATS, and single.go for a cluster of one.

// Queues store persistent messages. queue.Engine describes most of the methods. One client's calls
// about one destination take effect in order. Each callback is called. No call waits for the store, except
// that in a cluster, Join and Leave wait briefly for the client's partition.
type Queues interface {
	// SetTopicFanOut sets the function that passes a topic's persistent messages to its non-durable subscribers.
	// It calls interrupted, which must not block, when some may have been stored without that.
	// Call SetTopicFanOut and NotifyUndelivered before Run.
	SetTopicFanOut(publish func(*queue.Message), interrupted func())
	NotifyUndelivered(covers func(queue string) bool, notice func(m *queue.Message, expired bool) *queue.Message)
	Run(ctx context.Context) error

	// These are a client's calls.
	Join(options queue.ClientOptions)
	EndWill(client string, send bool, done func())
	Leave(client string, forGood bool, written ...*wire.Cancel)
	Enqueue(b *queue.Batch, done func(*wire.Failure))
	Subscribe(client string, request *wire.Subscribe, filter *selector.Selector, done func(*wire.Answer))
	Credit(client string, id, credit uint64, done func())
	WithdrawCredit(client string, id uint64, done func())
	DeliveriesWritten(client string, bytes int)
	Settle(client string, request *wire.Settle, done func())
	Cancel(client string, request *wire.Cancel, done func())
	ReadRetained(query queue.RetainedQuery)
	ChangeSession(client string, change *storepb.SessionChange, done func(*storepb.SessionAnswer, *wire.Failure))

	// These are an operator's.
	List(query queue.Query)
	CountDurable(query queue.Query)
	Browse(query queue.Query)
	Purge(query queue.Query)
	Delete(query queue.Query)
	Remove(query queue.Query)
	Replay(query queue.Query)
	Backup() (path string, err error)

	// These tell how loaded and how healthy the queues are. Ready fails while the gateway is cut off from its cluster.
	WaitingCalls() int
	CallCapacity() int
	Partitions() int
	PartitionOf(dest string) int
	CheckSpace() error
	Ready() error

	// CheckUpgraded refuses what a gateway of an earlier release would not understand, while the cluster has one.
	CheckUpgraded() *wire.Failure

	// Revocations returns the store of revocations, which lives beside the queues.
	Revocations(ctx context.Context) (revocation.Store, error)
}

// A Mesh knows which gateway each client is connected to, and keeps the presence of all names.
type Mesh interface {
	// Attach is the first call. The others may come before Run.
	Attach(b *Broker)
	// Run calls Broker.AddRemote for each other gateway, until ctx ends. It calls joined
	// once it knows their clients, or has waited long enough.
	Run(ctx context.Context, joined func()) error

	// Register tells all gateways that a name is connected here, until Disconnected. If the name
	// connects again elsewhere, the Mesh calls displace, which must not block. savedKey is as for KeySaved.
	// An empty address keeps the name out of presence.
	Register(name, address string, instance uint64, savedKey uint32, displace func(instance uint64, address string))
	// Disconnected ends a registration. It says why, and how long the client had been silent.
	Disconnected(now time.Time, name, reason string, silence time.Duration)
	// Locate returns the gateway that has a name's newest connection, which is nil for this one.
	Locate(name string) (r *Remote, connected bool)
	// Barrier calls done, which must not block, once every gateway in reach has applied all that it was told so far.
	Barrier(done func())

	// These record facts for `mooring who`. KeySaved notes the cluster key of the token that
	// a client has saved, and does nothing for key 0.
	UDPBlocked(now time.Time, name string)
	Refused(now time.Time, name, reason string)
	KeySaved(now time.Time, name string, key uint32)
	// Online counts the names whose presence this gateway keeps.
	Online() (all, udpBlocked int)
	// Tick is called by the Monitor.
	Tick(now time.Time)

	// CallPartition is as in fleet.Router.
	CallPartition(call *registrypb.RegistryCall, answer fleet.AnswerFunc)

	// The rest ask all gateways, and may block while they wait for them.
	ReportSessions(*serverpb.SessionReport) (*serverpb.SessionReceipt, *wire.Failure)
	Who(*wire.WhoQuery) (*wire.WhoPage, *wire.Failure)
	// Status counts only the names that match one of the patterns, if there are any.
	Status(scope ...string) *wire.ServerList
	Disconnect(name string) bool
	// Call returns each gateway's reply to a request for a Service, or a failure if none has a reply.
	Call(service string, caller *wire.Claims, request *wire.Content) ([]*wire.Content, *wire.Failure)
}
