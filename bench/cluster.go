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

// startCluster runs gateways on the very NATS cluster that the peer's side gets.
func (r *round) startCluster(ctx context.Context, s setup) (*mooring, error) {
	below, err := r.startNATSServers(ctx, setup{cluster: true, store: true, synced: s.synced})
	if err != nil {
		return nil, err
	}
	m := newMooring(s)
	if err := r.startUDPTiers(m); err != nil {
		return nil, err
	}
	var ready []string
	for i := range clusterSize {
		gateway, at, err := r.startTier(m.key, "gateway", append(s.flags(), "--balancers="+m.Balancer, "--data="+named("gateway", i),
			"--cluster.nats="+strings.Join(below.urls, ","))...)
		if err != nil {
			return nil, err
		}
		m.running, m.gateways, ready = append(m.running, gateway), append(m.gateways, at.Gateway), append(ready, "http://"+at.HTTP+"/readyz")
	}
	m.running = append(m.running, below.running...)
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

// hold keeps a crowd on a cluster for the round's length. No link may be cut, and
// afterwards each Agent must take a message that enters at the first gateway.
func hold(ctx context.Context, r *round) (figures, error) {
	m, err := r.startCluster(ctx, setup{tls: true, cluster: true, synced: true})
	if err != nil {
		return nil, err
	}
	began := time.Now()
	c, err := r.startCrowd(ctx, m, r.scaled(40_000), true) // one host has too few UDP ports for their login sessions
	if err != nil {
		return nil, err
	}
	found, cpu := figures{"connect-seconds": time.Since(began).Seconds()}, m.running.cpu()
	if err := sleep(ctx, r.length); err != nil {
		return nil, err
	}
	found["cores"] = (m.running.cpu() - cpu).Seconds() / r.length.Seconds()
	found["gateways"], found["nats"] = m.running[:clusterSize].memory(resident), m.running[clusterSize:].memory(resident)
	found["crowd"] = c.parts.memory(peakResident)
	if err := c.callRoll(ctx, r, m); err != nil {
		return nil, err
	}
	now, err := c.count()
	found["linked"] = float64(now.Linked)
	if err == nil && (now.Cuts > 0 || now.Linked != int64(c.size)) {
		err = fmt.Errorf("of %d Agents: %+v", c.size, now)
	}
	return found, err
}

// meet waits until a cluster's servers have heard of each other's clients: one more
// client on each, which came after the others, must be reached from all.
func (r *round) meet(ctx context.Context, b broker) error {
	var heard [clusterSize][clusterSize]atomic.Bool
	scouts, err := r.connect(ctx, b, clusterSize, func(i int) clientConfig {
		return clientConfig{name: named("scout", i), server: i, receive: func(from []byte) { heard[from[0]][i].Store(true) }}
	})
	if err != nil {
		return err
	}
	return await(ctx, func() (err error) {
		for from, scout := range scouts {
			for to := range scouts {
				if !heard[from][to].Load() {
					err = errors.Join(errors.New("the servers have not met"), scout.notify(ctx, named("scout", to), []byte{byte(from)}))
				}
			}
		}
		return err
	})
}
