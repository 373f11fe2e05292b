package server

import (
	"context"
	"fmt"
	"time"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/cluster/mesh"
	"github.com/mooring/mooring/internal/cluster/partition"
)

// natsTimeout is how long a gateway waits for NATS servers that start along with it.
const natsTimeout = 30 * time.Second

// addStorage sets up the gateway's storage, either a cluster or the embedded store, and adds it to options.
func (s *Server) addStorage(options *gateway.Options) error {
	disk := store.Options{Dir: s.settings.StoreDir(), Reserve: s.settings.Queues.DiskReserve, Logger: s.log}
	if cluster.Enabled(s.settings.Cluster) {
		return s.addCluster(disk, options)
	}
	return s.addEmbeddedStore(disk, options)
}

func (s *Server) addCluster(disk store.Options, options *gateway.Options) error {
	revocations, err := s.embeddedRevocations()
	if err != nil {
		return err
	}
	disk.Dir = s.settings.ScratchDir()
	scratch, err := store.OpenScratch(disk)
	if err != nil {
		return err
	}
	s.addStore(scratch)

	ctx, cancel := context.WithTimeout(context.Background(), natsTimeout)
	defer cancel()
	node, err := cluster.Connect(ctx, s.settings.Cluster, s.log)
	if err != nil {
		return err
	}
	s.add(part{run: node.Run, close: func() error {
		node.Close()
		return nil
	}})
	if err := s.importRevocations(ctx, node, revocations); err != nil {
		return fmt.Errorf("the embedded store's revocations cannot be copied into the cluster: %w", err)
	}
	s.log.Info("joined the cluster", "cluster", node.Name, "gateway", node.ID)

	gateways := mesh.New(node, s.metrics)
	options.Mesh = gateways
	options.Cluster = partition.New(partition.Config{
		Node: node, Settings: s.settings.Queues, Scratch: scratch, TrackPresence: gateways.TrackPresence, Metrics: s.metrics,
	})
	return nil
}
