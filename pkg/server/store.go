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

// addEmbeddedStore gives options the store of a gateway that keeps its messages on its own disk.
func (s *Server) addEmbeddedStore(disk store.Options, options *gateway.Options) error {
	embedded, err := store.Open(disk)
	if err != nil {
		return err
	}
	s.addStore(embedded)
	options.Store = embedded
	return nil
}

func (s *Server) addStore(disk supervisedStore) {
	s.add(part{run: func(ctx context.Context) error { return s.superviseStore(ctx, disk) }, close: disk.Close})
}

// superviseStore ends the Server when the store fails, even if nothing is using it.
//
// A disk that has stalled may recover, so the Server waits for it while it serves. During
// a shutdown it does not: the gateway stops before this part does, and would wait for ever.
func (s *Server) superviseStore(ctx context.Context, disk supervisedStore) error {
	ticks := time.Tick(time.Second)
	for {
		select {
		case <-ctx.Done():
			return disk.Err()
		case <-disk.Failed():
			return disk.Err()
		case <-ticks:
			if s.stopping.Load() {
				disk.FailIfUnhealthy()
			}
		}
	}
}
