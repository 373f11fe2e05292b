// Package messaging tests what Agents are promised, against gateways in this process
// with real sockets: one on its embedded store, and three on a three-server JetStream.
package messaging

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // clusters mostly wait; the command line is parsed later, and wins
	goleak.VerifyTestMain(withJetStream{m})
}

// A backend is where a fixture stores messages.
type backend string

const (
	embedded  backend = "embedded"
	clustered backend = "cluster"
)

// onEach runs a test on each backend.
func onEach(t *testing.T, test func(*testing.T, backend)) {
	t.Parallel()
	for _, on := range []backend{embedded, clustered} {
		t.Run(string(on), func(t *testing.T) { test(t, on) })
	}
}

// A fixture is one gateway or a cluster of three. It builds them itself, where other tests use
// testbed.Start, so that a test can fill or stall a gateway's disk and restart it on the same port.
// The gateways take their settings from Settings.Gateway, Settings.Queues and Settings.Cluster.
type fixture struct {
	*testbed.Deployment
	disk  *disk
	nodes []*node
}

// A node is one gateway.
type node struct {
	dir, address string
	nats         []string // in place of the fixture's
	disk         *disk    // likewise
	gateway      *gateway.Gateway
	metrics      *prometheus.Registry
	stop         func()
}

// A disk is the real one, until it says that it is full.
type disk struct {
	vfs.FS
	full atomic.Bool
}

func (d *disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	if d.full.Load() {
		return vfs.DiskUsage{}, nil
	}
	return vfs.DiskUsage{AvailBytes: 1 << 40}, nil
}

func (on backend) start(t *testing.T, adjust ...func(*fixture)) *fixture {
	t.Parallel()
	d := &fixture{Deployment: testbed.New(t), disk: &disk{FS: vfs.Default}, nodes: []*node{{}}}
	d.Settings.Queues = queue.DefaultSettings()
	d.Settings.Queues.Redelivery = []time.Duration{0}
	d.Settings.Queues.Grace = time.Hour
	if on == clustered {
		d.Settings.Cluster = newCluster(t)
		d.nodes = []*node{{}, {}, {}}
	}
	for _, f := range adjust {
		f(d)
	}
	for _, n := range d.nodes {
		n.dir, n.stop = filepath.Join(t.TempDir(), "store"), func() {}
	}
	t.Cleanup(d.stop)
	d.startAll()
	return d
}

func (d *fixture) startAll() {
	d.Gateways = nil
	for _, n := range d.nodes {
		d.run(n)
		d.Gateways = append(d.Gateways, n.address)
	}
	d.awaitBalance(d.nodes...)
}

func (d *fixture) run(n *node) {
	listener, err := net.Listen("tcp", cmp.Or(n.address, rig.Loopback()+":0"))
	rig.Check(d, err)
	n.address, n.metrics = listener.Addr().String(), prometheus.NewRegistry()
	options := gateway.Options{Settings: d.Settings.Gateway, Queues: d.Settings.Queues, Key: d.Key, Listener: listener, Metrics: n.metrics}
	disk := store.Options{Dir: n.dir, Reserve: d.Settings.Queues.DiskReserve, FS: cmp.Or(n.disk, d.disk)}
	var release func() error
	if cluster.Enabled(d.Settings.Cluster) {
		release = d.join(n, disk, &options)
	} else {
		db, err := store.Open(disk)
		rig.Check(d, err)
		options.Store, release = db, db.Close
	}
	g, err := gateway.New(options)
	rig.Check(d, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- errors.Join(g.Run(ctx), release()) }()
	n.gateway, n.stop = g, sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			d.Error(err)
		}
	})
}

func (d *fixture) stop() {
	var stopping sync.WaitGroup
	for _, n := range d.nodes {
		stopping.Go(n.stop)
	}
	stopping.Wait()
}

func (d *fixture) restart() {
	d.stop()
	d.startAll()
}

// metric sums a metric's series on all gateways, or those with the given label value.
func (d *fixture) metric(name, label string) (sum float64) {
	for _, n := range d.nodes {
		sum += d.metricOf(n, name, label)
	}
	return sum
}

func (d *fixture) metricOf(n *node, name, label string) (sum float64) {
	families, err := n.metrics.Gather()
	rig.Check(d, err)
	for _, family := range families {
		for _, m := range family.Metric {
			if family.GetName() == name && (label == "" || m.Label[0].GetValue() == label) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return sum
}
