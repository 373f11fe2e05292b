//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
)

const idleConnections = 15_000

// idle measures how much a server's memory grows for connections that can be reached by name but
// send nothing. No side is made to collect its garbage. Afterwards each connection must still
// receive a message.
func idle(s setup) measureFunc {
	return func(ctx context.Context, r *round) (figures, error) {
		b, err := r.startBroker(ctx, s)
		if err != nil {
			return nil, err
		}
		caller, err := r.connect(ctx, b, 1, sender)
		if err != nil {
			return nil, err
		}
		finish, err := r.profile(b.servers())
		if err != nil {
			return nil, err
		}
		before := b.servers().memory(resident)
		clients := r.scaled(idleConnections)
		var reached atomic.Int64
		_, err = r.connect(ctx, b, clients, func(i int) clientConfig {
			return clientConfig{name: named("to", i), receive: func([]byte) { reached.Add(1) }}
		})
		if err == nil {
			err = sleep(ctx, r.length)
		}
		after := b.servers().memory(resident)
		if err := errors.Join(err, finish()); err != nil {
			return nil, err
		}
		found := figures{"memory": (after - before) / float64(clients), "before": before, "after": after}
		return found, checkReachable(ctx, caller[0], clients, reached.Load)
	}
}

// checkReachable sends every client a notification, and waits until all of them have arrived.
func checkReachable(ctx context.Context, caller client, clients int, reached func() int64) error {
	ctx, cancel := context.WithTimeout(ctx, 2*waitTimeout)
	defer cancel()
	for i := range clients {
		if err := caller.notify(ctx, named("to", i), make([]byte, payloadSize)); err != nil {
			return err
		}
	}
	return await(ctx, func() error {
		if n := reached(); n != int64(clients) {
			return fmt.Errorf("%d of %d clients received a message", n, clients)
		}
		return nil
	})
}
