package messaging

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/cluster/mesh"
	"github.com/mooring/mooring/internal/cluster/partition"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
)

// All fixtures share one JetStream, which starts with the first that needs it.
var (
	servers   *natsrig.Servers
	jetStream = sync.OnceValue(func() (err error) {
		servers, err = natsrig.Start(3)
		return err
	})
)

// withJetStream stops it before goleak looks.
type withJetStream struct{ *testing.M }

func (m withJetStream) Run() int {
	code := m.M.Run()
	if servers != nil && servers.Close() != nil {
		return 1
	}
	return code
}

// newCluster has a partition for each of three gateways. Replicated streams are slow to make,
// so unless tests run at full length, only those that ask for them have them.
func newCluster(t *testing.T) cluster.Settings {
	rig.Check(t, jetStream())
	settings := servers.Settings(3)
	if !rig.IsLong() {
		settings.Replicas = 1
	}
	return settings
}

// join completes the options of a gateway of the cluster, as pkg/server does.
func (d *fixture) join(n *node, disk store.Options, options *gateway.Options) (release func() error) {
	settings := d.Settings.Cluster
	if n.nats != nil {
		settings.NATS = n.nats
	}
	member, err := cluster.Connect(d.Ctx, settings, nil)
	rig.Check(d, err)
	disk.Dir += "-partitions"
	scratch, err := store.OpenScratch(disk)
	rig.Check(d, err)
	live := mesh.New(member, n.metrics)
	options.Mesh = live
	options.Cluster = partition.New(partition.Config{Node: member, Settings: d.Settings.Queues, Scratch: scratch, TrackPresence: live.TrackPresence, Metrics: n.metrics})

	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- member.Run(ctx) }()
	return func() error {
		stop()
		defer member.Close()
		return errors.Join(<-done, scratch.Close())
	}
}

// awaitBalance waits until these gateways of a cluster know each other and have shared out the partitions.
func (d *fixture) awaitBalance(nodes ...*node) {
	if !cluster.Enabled(d.Settings.Cluster) {
		return
	}
	rig.Eventually(d, "the cluster has shared out its partitions", func() bool {
		var owned []float64
		var sum float64
		for _, n := range nodes {
			if d.metricOf(n, "mooring_partition_orphans", "") > 0 || d.metricOf(n, "mooring_mesh_peers", "") != float64(len(nodes)-1) {
				return false
			}
			owned = append(owned, d.metricOf(n, "mooring_partition_owned", ""))
			sum += owned[len(owned)-1]
		}
		return sum == float64(d.Settings.Cluster.Partitions) && slices.Max(owned)-slices.Min(owned) <= 1
	})
}
