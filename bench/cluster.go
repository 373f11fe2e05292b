//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// clusterSize is the number of gateways, of NATS servers and of replicas.
const clusterSize = 3

// startCluster runs gateways on a NATS cluster that is configured like the one that the peer's side gets.
func (r *round) startCluster(ctx context.Context, s setup) (*mooring, error) {
	natsCluster, err := r.startNATSServers(ctx, setup{cluster: true, store: true, synced: s.synced})
	if err != nil {
		return nil, err
	}
	m := newMooring(s)
	if err := r.startUDPTiers(m); err != nil {
		return nil, err
	}
	var ready []string
	for i := range clusterSize {
		args := append(s.flags(),
			"--balancers="+m.Balancer, "--data="+named("gateway", i), "--cluster.nats="+strings.Join(natsCluster.urls, ","))
		gateway, at, err := r.startTier(m.key, "gateway", args...)
		if err != nil {
			return nil, err
		}
		m.running = append(m.running, gateway)
		m.gateways = append(m.gateways, at.Gateway)
		ready = append(ready, "http://"+at.HTTP+"/readyz")
	}
	m.running = append(m.running, natsCluster.running...)
	for _, url := range ready {
		if err := await(ctx, func() error { return probe(url) }); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func probe(url string) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	return nil
}

// holdConnections keeps a swarm connected to a cluster for the round's length. No connection may be
// lost, and afterwards each Agent must receive a message that is sent through the first gateway.
func holdConnections(ctx context.Context, r *round) (figures, error) {
	m, err := r.startCluster(ctx, setup{tls: true, cluster: true, synced: true})
	if err != nil {
		return nil, err
	}
	began := time.Now()
	// The Agents do not log in, because one host has too few UDP ports for so many login sessions.
	agents, err := r.startSwarm(ctx, m, r.scaled(40_000), true)
	if err != nil {
		return nil, err
	}
	found := figures{"connect-seconds": time.Since(began).Seconds()}
	cpu := m.running.cpu()
	if err := sleep(ctx, r.length); err != nil {
		return nil, err
	}
	found["cores"] = (m.running.cpu() - cpu).Seconds() / r.length.Seconds()
	found["gateways"] = m.running[:clusterSize].memory(resident)
	found["nats"] = m.running[clusterSize:].memory(resident)
	found["crowd"] = agents.parts.memory(peakResident)
	if err := agents.checkReachable(ctx, r, m); err != nil {
		return nil, err
	}
	now, err := agents.count()
	found["linked"] = float64(now.Connected)
	if err == nil && (now.Disconnects > 0 || now.Connected != int64(agents.size)) {
		err = fmt.Errorf("of %d Agents: %+v", agents.size, now)
	}
	return found, err
}

// awaitRoutes waits until a cluster's servers have routes to each other's clients. It connects one
// more client to each server, after all the others, and waits until these can all reach each other.
func (r *round) awaitRoutes(ctx context.Context, b broker) error {
	var heard [clusterSize][clusterSize]atomic.Bool
	probes, err := r.connect(ctx, b, clusterSize, func(i int) clientConfig {
		return clientConfig{name: named("scout", i), server: i, receive: func(from []byte) { heard[from[0]][i].Store(true) }}
	})
	if err != nil {
		return err
	}
	return await(ctx, func() (err error) {
		for from, sender := range probes {
			for to := range probes {
				if !heard[from][to].Load() {
					err = errors.Join(errors.New("the servers have no routes to each other's clients"),
						sender.notify(ctx, named("scout", to), []byte{byte(from)}))
				}
			}
		}
		return err
	})
}
