package server

import (
	"context"
	"time"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/broker/store"
)

// A supervisedStore is the embedded store, or that of a cluster's working copies.
type supervisedStore interface {
	Failed() <-chan struct{}
	Err() error
	FailIfUnhealthy()
	Close() error
}

// addEmbeddedStore returns the options of a gateway that keeps its messages on its own disk.
func (s *Server) addEmbeddedStore(options store.Options) (gateway.Options, error) {
	disk, err := store.Open(options)
	if err != nil {
		return gateway.Options{}, err
	}
	s.addStore(disk)
	return gateway.Options{Store: disk}, nil
}

func (s *Server) addStore(disk supervisedStore) {
	s.add(part{run: func(ctx context.Context) error { return s.superviseStore(ctx, disk) }, close: disk.Close})
}

// superviseStore ends the Server when the store fails, even if nothing is using it.
//
// A disk that has stalled may recover, so the Server waits for it while it serves. During
// a shutdown it does not: the gateway stops before this part does, and would wait for ever.
func (s *Server) superviseStore(ctx context.Context, disk supervisedStore) error {
	ticks := time.NewTicker(time.Second)
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return disk.Err()
		case <-disk.Failed():
			return disk.Err()
		case <-ticks.C:
			if s.stopping.Load() {
				disk.FailIfUnhealthy()
			}
		}
	}
}
