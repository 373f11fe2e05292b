package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/cluster/trunk"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/common/name"
)

const (
	// LeaseBeats is the length of a lease in beats. Each gateway sends the others a beat at a fixed interval.
	LeaseBeats = 10
	// MinPayload is the smallest max_payload that fits a record of a log or a segment of a trunk.
	MinPayload = 512 << 10
	// IDSize is the length of a Node's ID.
	IDSize = 16
)

// A NATS server closes a connection for which more than max_pending bytes are waiting,
// 64 MiB by default. These budgets hold a gateway's reads far below that, because trunks,
// pings and the answers to commits share the connection and wait behind them.
const (
	replayBudget = 16 << 20
	lookupBudget = 4 << 20
)

// A Node is one run of one gateway, as a member of a cluster.
type Node struct {
	Settings
	ID        string     // letters and digits, new for each run
	Conn      *nats.Conn // reconnects for ever, and buffers nothing while it is disconnected
	JetStream jetstream.JetStream
	Log       *slog.Logger

	// These limit the bytes that were requested from JetStream and have not arrived. ReplayBudget is
	// for reading whole logs, and LookupBudget for checking whether an append succeeded.
	// They are separate so that a commit never waits for another partition's take-over.
	ReplayBudget, LookupBudget *semaphore.Weighted

	members     trunk.Members
	clusterUsed bool // some log had a record before this run

	failedProbes       atomic.Int32          // consecutive probes of JetStream that failed
	disconnectedProbes atomic.Int32          // consecutive probes that found no connection
	disconnected       atomic.Bool           // Conn knows this too, but holds its lock while it dials.
	spaceErr           atomic.Pointer[error] // the result of checkAccountSpace at the last probe

	oldServer     atomic.Pointer[error] // why a server was refused, if one was since the last connection
	oldServerLogs rate.Sometimes
}

// Connect joins NATS, checks it, and creates the streams of a new cluster.
// It waits for servers that are still starting, until ctx ends. The logger may be nil.
// The extra options are for the NATS client, such as a custom dialer.
func Connect(ctx context.Context, settings Settings, logger *slog.Logger, extra ...nats.Option) (*Node, error) {
	n := &Node{
		Settings: settings, ID: rand.Text()[:IDSize], Log: cmp.Or(logger, slog.New(slog.DiscardHandler)),
		ReplayBudget: semaphore.NewWeighted(replayBudget), LookupBudget: semaphore.NewWeighted(lookupBudget),
	}
	n.oldServerLogs.Interval = time.Minute
	if err := n.retry(ctx, func(context.Context) error { return n.dial(extra) }); err != nil {
		return nil, err
	}
	if err := n.prepareStreams(ctx); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// Close flushes what has been published, and disconnects from NATS.
func (n *Node) Close() { n.Conn.Close() }

// Subject returns the prefix of the subjects that serve one purpose in this cluster.
func (n *Node) Subject(purpose string) string { return n.Name + "." + purpose }

// TrunkConfig returns the configuration of the trunks for one purpose. The trunks for all purposes
// share one failure detector. They end once a gateway has been silent for a lease, or for minTimeout if that is longer.
func (n *Node) TrunkConfig(purpose string, minTimeout time.Duration) trunk.Config {
	return trunk.Config{
		Members: &n.members, Conn: n.Conn, Subject: n.Subject(purpose), ID: n.ID,
		Beat: n.Beat(), Timeout: max(LeaseBeats*n.Beat(), minTimeout),
	}
}

// PartitionOf returns the partition that holds a name's mailbox and presence, or a queue, or a
// topic with its durable subscriptions. A temporary destination is in its owner's partition.
// Stored data depends on the result, so the function must never change.
func PartitionOf(s Settings, dest string) int {
	if name.IsTemporary(dest) {
		dest = name.Base(name.Owner(dest))
	}
	h := fnv.New64a()
	h.Write([]byte(dest))
	sum := h.Sum64()
	return int((sum ^ sum>>32) % uint64(s.Partitions)) // The low bits alone are poorly mixed.
}

// PartitionOf returns the partition of a destination in this cluster.
func (n *Node) PartitionOf(dest string) int { return PartitionOf(n.Settings, dest) }

// Beat returns the interval at which this cluster's gateways send each other a beat.
func (n *Node) Beat() time.Duration { return Beat(n.Settings) }

// A retryableError is one that NATS servers give while they start or elect a leader.
type retryableError struct{ error }

// retry repeats a step for as long as it fails with a retryableError, until ctx ends.
func (n *Node) retry(ctx context.Context, step func(context.Context) error) error {
	for attempts := 1; ; attempts++ {
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		err := step(attempt)
		cancel()
		if _, retryable := errors.AsType[retryableError](err); !retryable {
			return err
		}
		if attempts == 3 {
			n.Log.Warn("waiting for NATS", "cause", err)
		}
		if !await.Sleep(ctx, 200*time.Millisecond) {
			return err
		}
	}
}

func (n *Node) dial(extra []nats.Option) (err error) {
	options := nats.GetDefaultOptions()
	for _, option := range append(n.securityOptions(), extra...) {
		if err := option(&options); err != nil {
			return fmt.Errorf("cluster: %w; check cluster.credentials-file, ca-file, cert-file and cert-key-file", err)
		}
	}
	for _, server := range n.NATS {
		options.Servers = append(options.Servers, strings.TrimSpace(server))
	}
	options.Name = "mooring gateway " + n.ID
	options.MaxReconnect = -1     // never give up
	options.ReconnectBufSize = -1 // buffer nothing
	options.IgnoreAuthErrorAbort = true
	options.ReconnectWait = 100 * time.Millisecond
	options.ReconnectJitterTLS = options.ReconnectJitter
	// With these, the client leaves a server that hangs and joins another well within a lease.
	options.PingInterval = n.Beat()
	options.MaxPingsOut = 4
	options.Timeout = max(2*n.Beat(), time.Second)
	options.FlusherTimeout = 4 * n.Beat()
	if options.CustomDialer == nil {
		options.CustomDialer = &net.Dialer{Timeout: options.Timeout}
	}
	options.CustomDialer = versionDialer{dialer: options.CustomDialer, refused: n.noteOldServer}
	options.NoCallbacksAfterClientClose = true
	options.DisconnectedErrCB = func(_ *nats.Conn, err error) {
		n.disconnected.Store(true)
		n.Log.Warn("lost the NATS server", "cause", err)
	}
	options.ReconnectedCB = func(c *nats.Conn) {
		n.disconnected.Store(false)
		n.oldServer.Store(nil)
		n.Log.Info("joined a NATS server", "server", c.ConnectedAddr())
	}
	options.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) { n.Log.Warn("NATS reports a fault", "cause", err) }

	n.Conn, err = options.Connect()
	oldServer := n.oldServer.Swap(nil)
	switch {
	case err == nil:
		n.JetStream, err = jetstream.New(n.Conn)
		return err
	case oldServer != nil:
		return fmt.Errorf("cluster.nats: %w", *oldServer)
	case errors.Is(err, nats.ErrAuthorization):
		return fmt.Errorf("cluster: NATS refuses this gateway (%w); set cluster.user and cluster.password, or cluster.credentials-file", err)
	case errors.Is(err, os.ErrDeadlineExceeded): // A timeout in the TLS handshake says nothing about the certificates.
	case errors.Is(err, nats.ErrTLS), errors.Is(err, nats.ErrSecureConnWanted):
		return fmt.Errorf("cluster: %w; check cluster.ca-file, cert-file and cert-key-file against the servers' tls block", err)
	}
	servers := strings.Join(n.NATS, ", ")
	return retryableError{fmt.Errorf("cluster.nats: %s cannot be reached (%w); start NATS, or correct the addresses", servers, err)}
}
