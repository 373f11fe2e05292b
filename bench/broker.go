//go:build linux

package main

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
)

// payloadSize is the size of every message's body, unless a trial says otherwise.
const payloadSize = 128

// A setup is the configuration that a trial needs from a broker.
type setup struct {
	tls     bool
	store   bool // the trial sends persistent messages
	copies  bool // Mooring's receivers run without agent.Config.ReuseMessages
	cluster bool // three servers
	mqtt    bool // Mooring's clients speak MQTT, as mosquitto's always do.
	qos     byte // of MQTT clients
	synced  bool // JetStream syncs every write, as a peer or underneath Mooring's cluster
}

// A broker is one side's running servers. Trials use only this interface, so every side gets the same work.
type broker interface {
	servers() processes
	// connect returns once the client can be reached.
	connect(ctx context.Context, c clientConfig) (client, error)
	// stored returns the number of messages in the queue.
	stored(ctx context.Context) (int64, error)
}

type clientConfig struct {
	name    string
	server  int               // the index of the cluster's server to connect to, modulo their number
	receive func(body []byte) // if set, it is called in order with the messages sent to name
	topic   bool              // receive gets the topic's messages instead
	echo    bool              // the client answers requests to name with their body
}

// A client is one connection, made with its side's own library. One goroutine uses it.
type client interface {
	notify(ctx context.Context, to string, body []byte) error
	publish(ctx context.Context, body []byte) error // to the topic
	request(ctx context.Context, to string, body []byte) ([]byte, error)
	send(ctx context.Context, body []byte) (receipt, error) // to the queue
	close()
}

type receipt interface{ Wait(context.Context) error }

func (r *round) startBroker(ctx context.Context, s setup) (broker, error) {
	switch {
	case r.side == ours && s.cluster:
		return r.startCluster(ctx, s)
	case r.side == ours && s.mqtt:
		return r.startMooringForMQTT(s)
	case r.side == ours:
		return r.startMooring(s)
	case r.side == mosquitto:
		return r.startMosquitto(ctx, s)
	}
	return r.startNATS(ctx, s)
}

// connect connects n clients, a few at a time. They stay connected until the round ends.
func (r *round) connect(ctx context.Context, b broker, n int, config func(i int) clientConfig) ([]client, error) {
	clients := make([]client, n)
	r.atEnd(func() error {
		var closing sync.WaitGroup
		for _, c := range clients {
			if c != nil {
				closing.Go(c.close)
			}
		}
		closing.Wait()
		return nil
	})
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, waitTimeout)
			defer cancel()
			c, err := b.connect(ctx, config(i))
			if err != nil {
				return fmt.Errorf("client %d of %d: %w", i+1, n, err)
			}
			clients[i] = c
			return nil
		})
	}
	return clients, group.Wait()
}

func named(prefix string, i int) string { return fmt.Sprintf("%s-%d", prefix, i) }
