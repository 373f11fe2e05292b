package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Failed probes, each of two beats. JetStream may take nine seconds to elect a
// leader, and sends are better delayed by that than refused.
const (
	probesAway   = 3
	probesToMove = LeaseBeats / 2
	probesToLose = 3 * probesToMove
)

var (
	errNoNATS      = errors.New("this gateway has lost NATS")
	errNoJetStream = errors.New("JetStream does not answer; a majority of the NATS servers must run and reach each other")
)

// Run probes JetStream until ctx ends. A server that cannot reach the others still
// answers pings, so it is left for another when the probes keep failing.
func (n *Node) Run(ctx context.Context) error {
	ticks := time.NewTicker(2 * n.Beat())
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks.C:
		}
		n.away.Add(1)
		if !n.disconnected.Load() {
			n.away.Store(0)
		}
		probe, cancel := context.WithTimeout(ctx, 2*n.Beat())
		account, err := n.JetStream.AccountInfo(probe)
		cancel()
		if err == nil {
			n.missed.Store(0)
			n.full.Store(new(n.checkRoom(account)))
		} else if n.missed.Add(1)%probesToMove == 0 && !n.disconnected.Load() {
			_ = n.Conn.ForceReconnect() // it fails only once the connection is closed
		}
	}
}

// InTouch reports whether JetStream answered when last asked. Only then does the
// silence of another gateway say anything about that gateway.
func (n *Node) InTouch() bool { return n.missed.Load() == 0 && !n.disconnected.Load() }

// Ready says why nothing can be kept, if that has lasted longer than a fail-over does.
func (n *Node) Ready() error {
	switch {
	case n.away.Load() >= probesAway && n.disconnected.Load():
		if oldServer := n.oldServer.Load(); oldServer != nil {
			return fmt.Errorf("%w: %w", errNoNATS, *oldServer)
		}
		return errNoNATS
	case n.missed.Load() >= probesToLose:
		return errNoJetStream
	}
	return nil
}

// Room says why no new message should be kept, if so. A full JetStream takes no
// acknowledgement either, and compaction needs room for a copy, so half is the limit.
func (n *Node) CheckSpace() error {
	if full := n.full.Load(); full != nil {
		return *full
	}
	return nil
}

func (n *Node) checkRoom(account *jetstream.AccountInfo) error {
	// An account has one limit on all replicas together, or else tiers, whose limits count one replica.
	tier, replicas := account.Tiers["R"+strconv.Itoa(n.Replicas)], int64(n.Replicas)
	return cmp.Or(
		checkHalf(account.Store, n.Storage*replicas),
		checkHalf(account.Store, account.Limits.MaxStore),
		checkHalf(tier.Store, tier.Limits.MaxStore*replicas),
	)
}

func checkHalf(used uint64, limit int64) error {
	if limit <= 0 || used <= uint64(limit/2) {
		return nil
	}
	return fmt.Errorf("JetStream holds %d MiB with all replicas, over half of the %d MiB that it may; consume messages, or give it more and raise cluster.storage",
		used>>20, limit>>20)
}
