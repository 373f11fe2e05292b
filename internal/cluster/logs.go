package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// partitionsKey is where each stream's metadata says how many there are.
const partitionsKey = "mooring.partitions"

// Stream returns the name of a partition's log in JetStream.
func (n *Node) Stream(partition int) string { return n.Name + "_log_" + strconv.Itoa(partition) }

// LogSubject returns the subject of that log's records.
func (n *Node) LogSubject(partition int) string { return n.Subject("log." + strconv.Itoa(partition)) }

func (n *Node) prepare(ctx context.Context) error {
	if limit := n.Conn.MaxPayload(); limit < MinPayload {
		return fmt.Errorf("cluster: the NATS server's max_payload is %d bytes, and Mooring needs %d; set max_payload: 1MB on every server", limit, MinPayload)
	}
	if err := n.persist(ctx, n.checkUse); err != nil {
		return err
	}
	ensure := func(partition int) error {
		return n.persist(ctx, func(ctx context.Context) error { return n.explain(n.ensure(ctx, partition)) })
	}
	// The first log settles the count, also between gateways that start together.
	if err := ensure(0); err != nil {
		return err
	}
	var rest errgroup.Group
	rest.SetLimit(8)
	for partition := 1; partition < n.Partitions; partition++ {
		rest.Go(func() error { return ensure(partition) })
	}
	rest.Go(func() error {
		_, err := n.Ledger(ctx)
		return err
	})
	return rest.Wait()
}

// A mismatch is a setting that the cluster's logs contradict.
type mismatch struct{ error }

// openStream returns the stream of the config's name, which it makes if the cluster is new.
func (n *Node) openStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := n.JetStream.Stream(ctx, config.Name)
	if missing := errors.Is(err, jetstream.ErrStreamNotFound); missing && n.used {
		return nil, lost(config.Name)
	} else if missing {
		return n.JetStream.CreateStream(ctx, withFormat(config))
	} else if err != nil {
		return nil, err
	}
	config = stream.CachedInfo().Config
	if mayDrop(config) {
		return nil, mismatch{fmt.Errorf("cluster: NATS would drop records of the stream %s; with `nats stream edit`, remove its limits and set its retention to limits", config.Name)}
	}
	return stream, checkFormat(config)
}

func (n *Node) ensure(ctx context.Context, partition int) error {
	stream, err := n.openStream(ctx, jetstream.StreamConfig{
		Name: n.Stream(partition), Subjects: []string{n.LogSubject(partition)}, Description: "Kept messages of a Mooring cluster",
		Storage: jetstream.FileStorage, Replicas: n.Replicas, Discard: jetstream.DiscardNew, AllowDirect: true, DenyDelete: true,
		Metadata: map[string]string{partitionsKey: strconv.Itoa(n.Partitions)},
	})
	if err != nil {
		return err
	}
	switch config := stream.CachedInfo().Config; {
	case config.Metadata[partitionsKey] != strconv.Itoa(n.Partitions):
		return mismatch{fmt.Errorf("cluster.partitions: is %d, but the cluster %q was made with %s; set that, or start a new cluster under another cluster.name",
			n.Partitions, n.Name, config.Metadata[partitionsKey])}
	case config.Replicas < n.Replicas:
		return mismatch{fmt.Errorf("cluster.replicas: is %d, but the stream %s has %d; set that, or raise each log's with `nats stream edit --replicas`",
			n.Replicas, config.Name, config.Replicas)}
	}
	return nil
}

// mayDrop reports whether a stream gives up old records by itself. A limit for each subject
// does that even under DiscardNew, and retention by interest keeps none, as there is no consumer.
func mayDrop(config jetstream.StreamConfig) bool {
	return config.Retention != jetstream.LimitsPolicy || config.MaxAge > 0 ||
		config.MaxMsgsPerSubject > 0 && !config.DiscardNewPerSubject ||
		config.Discard == jetstream.DiscardOld && (config.MaxMsgs > 0 || config.MaxBytes > 0)
}

// Codes of JetStream's errors that nats.go has no names for.
const (
	codeNoPeers          = 10005
	codeNotAvailable     = 10008
	codeReplicasNeedMore = 10074
	codeOffline          = 10118
)

// explain adds the remedy to an error from JetStream, and says whether it may pass.
func (n *Node) explain(err error) error {
	_, explained := errors.AsType[passing](err)
	if _, own := errors.AsType[mismatch](err); own || explained || err == nil {
		return err
	}
	var code jetstream.ErrorCode
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		code = refusal.ErrorCode
	}
	enabled, _ := n.Conn.ConnectedServerJetStream()
	switch {
	case errors.Is(err, nats.ErrNoResponders) && !enabled, code == jetstream.JSErrCodeJetStreamNotEnabled, code == jetstream.JSErrCodeJetStreamNotEnabledForAccount:
		return errors.New("cluster: JetStream is off; give each NATS server a jetstream block with store_dir and sync_interval: always, and enable it for this account")
	case code == codeReplicasNeedMore:
		return fmt.Errorf("cluster.replicas: is %d, but this NATS server is alone; run that many as a cluster, or set 1 for a trial", n.Replicas)
	case code == codeNoPeers:
		return passing{fmt.Errorf("cluster.replicas: JetStream has no %d servers with room (%w); start them all, or lower the setting", n.Replicas, err)}
	case code == 0, code == codeNotAvailable, code == codeOffline, code == jetstream.JSErrCodeStreamNameInUse, code == jetstream.JSErrCodeStreamNotFound:
		return passing{fmt.Errorf("cluster: JetStream does not answer (%w); a majority of the NATS servers must run and reach each other", err)}
	}
	return fmt.Errorf("cluster: JetStream refuses a log: %w; check the limits and permissions of this NATS account", err)
}
