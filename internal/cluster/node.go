// Package cluster connects a gateway to the NATS servers that make it one of many,
// and checks that they are fit for that.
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
	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/common/name"
)

const (
	// LeaseBeats is the length of a lease, in beats.
	LeaseBeats = 10
	// MinPayload is the least max_payload that holds a record of a log, or a piece of a trunk.
	MinPayload = 512 << 10
	// IDSize is the length of a Node's ID.
	IDSize = 16
)

// A Node is one run of one gateway.
type Node struct {
	Settings
	ID        string     // of letters and digits; new for each run
	Conn      *nats.Conn // reconnects for ever, and buffers nothing meanwhile
	JetStream jetstream.JetStream
	Log       *slog.Logger
	Reads     ReadBudgets
	used      bool // before this run

	// Probes of JetStream in a row that have failed, and that found no connection.
	missed, away atomic.Int32
	// The Conn knows too, but holds its lock while it dials.
	disconnected atomic.Bool
	full         atomic.Pointer[error] // as of the last probe

	oldServer     atomic.Pointer[error] // why a server has been refused since the last connection
	oldServerLogs rate.Sometimes
}

// Connect joins NATS, checks it, and makes the streams of a new cluster.
// It waits for servers that are starting until ctx ends. The logger may be nil.
// Extra options are for the NATS client, such as a dialer of the caller's own.
func Connect(ctx context.Context, settings Settings, logger *slog.Logger, extra ...nats.Option) (*Node, error) {
	n := &Node{Settings: settings, ID: rand.Text()[:IDSize], Log: cmp.Or(logger, slog.New(slog.DiscardHandler)), Reads: newReadBudgets()}
	n.oldServerLogs.Interval = time.Minute
	if err := n.persist(ctx, func(context.Context) error { return n.dial(extra) }); err != nil {
		return nil, err
	}
	if err := n.prepare(ctx); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// Close leaves NATS, after what has been published is on its way.
func (n *Node) Close() { n.Conn.Close() }

// Subject returns the prefix of the subjects that serve one purpose in this cluster.
func (n *Node) Subject(purpose string) string { return n.Name + "." + purpose }

// PartitionOf returns the partition that has a name's mailbox and notes, or a queue,
// or a topic with its durable subscriptions. What is temporary lives with its owner.
// Stored data depends on the result, so it must never change.
func PartitionOf(s Settings, dest string) int {
	if name.IsTemporary(dest) {
		dest = name.Base(name.Owner(dest))
	}
	h := fnv.New64a()
	h.Write([]byte(dest))
	sum := h.Sum64()
	return int((sum ^ sum>>32) % uint64(s.Partitions)) // the low bits alone mix poorly
}

// PartitionOf is the function of that name, for this cluster.
func (n *Node) PartitionOf(dest string) int { return PartitionOf(n.Settings, dest) }

// Beat is the function of that name, for this cluster.
func (n *Node) Beat() time.Duration { return Beat(n.Settings) }

// A passing error is one that servers give while they start.
type passing struct{ error }

// persist repeats a step of the start while its error is a passing one.
func (n *Node) persist(ctx context.Context, step func(context.Context) error) error {
	for tries := 1; ; tries++ {
		try, cancel := context.WithTimeout(ctx, 2*time.Second)
		err := step(try)
		cancel()
		if _, again := errors.AsType[passing](err); !again {
			return err
		}
		if tries == 3 {
			n.Log.Warn("waiting for NATS", "cause", err)
		}
		if !await.Sleep(ctx, 200*time.Millisecond) {
			return err
		}
	}
}

func (n *Node) dial(extra []nats.Option) (err error) {
	options := nats.GetDefaultOptions()
	for _, option := range append(n.security(), extra...) {
		if err := option(&options); err != nil {
			return fmt.Errorf("cluster: %w; check cluster.credentials-file, ca-file, cert-file and cert-key-file", err)
		}
	}
	for _, server := range n.NATS {
		options.Servers = append(options.Servers, strings.TrimSpace(server))
	}
	options.Name = "mooring gateway " + n.ID
	options.MaxReconnect, options.ReconnectBufSize, options.IgnoreAuthErrorAbort = -1, -1, true
	options.ReconnectWait, options.ReconnectJitterTLS = 100*time.Millisecond, options.ReconnectJitter
	// A server that hangs is left, and another joined, well within a lease.
	options.PingInterval, options.MaxPingsOut = n.Beat(), 4
	options.Timeout, options.FlusherTimeout = max(2*n.Beat(), time.Second), 4*n.Beat()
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
	case errors.Is(err, os.ErrDeadlineExceeded): // also in the TLS handshake, where it says nothing of the certificates
	case errors.Is(err, nats.ErrTLS), errors.Is(err, nats.ErrSecureConnWanted):
		return fmt.Errorf("cluster: %w; check cluster.ca-file, cert-file and key-file against the servers' tls block", err)
	}
	return passing{fmt.Errorf("cluster.nats: %s cannot be reached (%w); start NATS, or correct the addresses", strings.Join(n.NATS, ", "), err)}
}
