package broker

import (
	"context"

	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/pkg/wire"
)

// Queues keep messages: a queue.Engine on the embedded store, or a Cluster. The Engine
// says what each method does. Calls that concern one destination take effect in order.
// None waits for the store, and each that has a callback ends in that.
type Queues interface {
	Run(ctx context.Context) error
	NotifyUndelivered(covers func(queue string) bool, notice func(m *queue.Message, expired bool) *queue.Message)

	Join(j queue.ClientOptions)
	Leave(client string, forGood bool, written ...*wire.Cancel)
	Enqueue(b *queue.Batch, done func(*wire.Failure))
	Subscribe(client string, request *wire.Subscribe, filter *selector.Selector, done func(*wire.Answer))
	Credit(client string, id, credit uint64, done func())
	DeliveriesWritten(client string, bytes int)
	Settle(client string, request *wire.Settle, done func())
	Cancel(client string, request *wire.Cancel, done func())

	List(query queue.Query)
	CountDurable(query queue.Query)
	Browse(query queue.Query)
	Purge(query queue.Query)
	Delete(query queue.Query)
	Replay(query queue.Query)

	WaitingCalls() int
	CallCapacity() int
	Partitions() int

	// CheckSpace and Backup are those of a Store.
	CheckSpace() error
	Backup() (path string, err error)
}

// A Cluster is the queues that several gateways share.
type Cluster interface {
	Queues
	// Publish names who gives kept topic messages to live subscribers. It is called before Run.
	Publish(publish func(*queue.Message))
	// Ready says why nothing can be kept through this gateway, if so.
	Ready() error
	// Revocations returns the revocations that the gateways share.
	Revocations(ctx context.Context) (revocation.Store, error)
}

// embedded are the queues of a gateway that is alone.
type embedded struct {
	*queue.Engine
	Store
}

// openQueues also loads the fleet, unless a Mesh keeps that.
func (g *Broker) openQueues() error {
	o := &g.options
	g.mesh, g.roll = o.Mesh, o.Mesh
	if g.mesh != nil {
		g.mesh.Attach(g)
	}
	if o.Cluster != nil {
		o.Cluster.Publish(g.publishKept)
		g.queues = o.Cluster
		return nil
	}
	engine, err := queue.Open(o.Queues, o.Store, g.publishKept, o.Metrics)
	if err != nil {
		return err
	}
	engine.UseClock(o.Clock)
	g.queues = embedded{engine, o.Store}
	if g.mesh == nil {
		g.fleet, err = fleet.LoadPresence(o.Store, g.log, engine.WriteRecord)
		g.roll = g.fleet
	}
	return err
}

// isolated says why the gateway cannot reach the rest of its cluster, if so.
func (g *Broker) isolated() error {
	if g.options.Cluster == nil {
		return nil
	}
	return g.options.Cluster.Ready()
}
