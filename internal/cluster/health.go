package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/mooring/mooring/internal/common/await"
)

// These count consecutive probes, which are two beats apart. JetStream may take nine
// seconds to elect a leader, and it is better to delay sends that long than to refuse them.
const (
	probesUntilNoNATS      = 3
	probesUntilReconnect   = LeaseBeats / 2
	probesUntilNoJetStream = 3 * probesUntilReconnect
)

const majorityRemedy = "a majority of the NATS servers must run and reach each other"

var (
	errNoNATS      = errors.New("this gateway has lost NATS")
	errNoJetStream = errors.New("JetStream does not answer; " + majorityRemedy)
)

// Run probes JetStream until ctx ends. A NATS server that is cut off from the other servers
// still answers pings, so Run changes to another server when the probes keep failing.
func (n *Node) Run(ctx context.Context) error {
	ticks := time.Tick(2 * n.Beat())
	for await.Receive(ctx, ticks) {
		if n.disconnected.Load() {
			n.disconnectedProbes.Add(1)
		} else {
			n.disconnectedProbes.Store(0)
		}
		probe, cancel := context.WithTimeout(ctx, 2*n.Beat())
		account, err := n.JetStream.AccountInfo(probe)
		cancel()
		if err == nil {
			n.failedProbes.Store(0)
			n.spaceErr.Store(new(n.checkAccountSpace(account)))
			continue
		}
		failed := n.failedProbes.Add(1)
		if failed%probesUntilReconnect == 0 && !n.disconnected.Load() {
			_ = n.Conn.ForceReconnect() // It fails only once the connection is closed.
		}
	}
	return nil
}

// Connected reports whether JetStream answered the last probe and NATS is still connected.
// Otherwise the silence of another gateway says nothing about that gateway.
func (n *Node) Connected() bool { return n.failedProbes.Load() == 0 && !n.disconnected.Load() }

// Ready returns an error if NATS or JetStream has been unavailable for longer than a fail-over takes.
func (n *Node) Ready() error {
	switch {
	case n.disconnectedProbes.Load() >= probesUntilNoNATS && n.disconnected.Load():
		if oldServer := n.oldServer.Load(); oldServer != nil {
			return fmt.Errorf("%w: %w", errNoNATS, *oldServer)
		}
		return errNoNATS
	case n.failedProbes.Load() >= probesUntilNoJetStream:
		return errNoJetStream
	}
	return nil
}

// CheckSpace returns an error if JetStream is too full for new messages. The limit is half of its
// capacity, because a full JetStream refuses acknowledgements too, and compaction needs space for a copy.
func (n *Node) CheckSpace() error {
	if err := n.spaceErr.Load(); err != nil {
		return *err
	}
	return nil
}

func (n *Node) checkAccountSpace(account *jetstream.AccountInfo) error {
	// An account has either one limit for all replicas together, or tiers whose limits count one replica.
	tier := account.Tiers["R"+strconv.Itoa(n.Replicas)]
	return cmp.Or(
		checkHalf(account.Store, n.Storage*int64(n.Replicas)),
		checkHalf(account.Store, account.Limits.MaxStore),
		checkHalf(tier.Store, tier.Limits.MaxStore*int64(n.Replicas)),
	)
}

func checkHalf(used uint64, limit int64) error {
	if limit <= 0 || used <= uint64(limit/2) {
		return nil
	}
	return fmt.Errorf("JetStream holds %d MiB with all replicas, over half of the %d MiB that it may; "+
		"consume messages, or give it more and raise cluster.storage", used>>20, limit>>20)
}
