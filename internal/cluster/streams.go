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

const (
	// format is the version of the data in the streams.
	format = 1

	// These are keys in a stream's metadata.
	formatKey     = "mooring.format"
	partitionsKey = "mooring.partitions" // the number of partitions
)

// Stream returns the name of the JetStream stream that is a partition's log.
func (n *Node) Stream(partition int) string { return n.Name + "_log_" + strconv.Itoa(partition) }

// LogSubject returns the subject of the records in a partition's log.
func (n *Node) LogSubject(partition int) string { return n.Subject("log." + strconv.Itoa(partition)) }

// prepareStreams checks the cluster's streams, and creates them if the cluster is new.
func (n *Node) prepareStreams(ctx context.Context) error {
	if limit := n.Conn.MaxPayload(); limit < MinPayload {
		return fmt.Errorf("cluster: the NATS server's max_payload is %d bytes, and Mooring needs %d; set max_payload: 1MB on every server",
			limit, MinPayload)
	}
	if err := n.retryJetStream(ctx, n.detectUse); err != nil {
		return err
	}
	prepare := func(partition int) error {
		return n.retryJetStream(ctx, func(ctx context.Context) error { return n.prepareLog(ctx, partition) })
	}
	// The first log fixes the number of partitions, even if several gateways start together.
	if err := prepare(0); err != nil {
		return err
	}
	var rest errgroup.Group
	rest.SetLimit(8)
	for partition := 1; partition < n.Partitions; partition++ {
		rest.Go(func() error { return prepare(partition) })
	}
	rest.Go(func() error {
		_, err := n.Revocations(ctx)
		return err
	})
	return rest.Wait()
}

// detectUse finds out whether any log has ever had a record. No record is written until all
// of the cluster's streams exist, so a stream that is missing after that has been lost.
func (n *Node) detectUse(ctx context.Context) error {
	for partition := 0; partition < n.Partitions && !n.clusterUsed; partition++ {
		stream, err := n.JetStream.Stream(ctx, n.Stream(partition))
		if err == nil {
			n.clusterUsed = stream.CachedInfo().State.LastSeq > 0
		} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
	}
	return nil
}

func (n *Node) prepareLog(ctx context.Context, partition int) error {
	stream, err := n.openStream(ctx, jetstream.StreamConfig{
		Name: n.Stream(partition), Subjects: []string{n.LogSubject(partition)}, Description: "Kept messages of a Mooring cluster",
		AllowDirect: true, Metadata: map[string]string{partitionsKey: strconv.Itoa(n.Partitions)},
	})
	if err != nil {
		return err
	}
	config := stream.CachedInfo().Config
	switch {
	case config.Metadata[partitionsKey] != strconv.Itoa(n.Partitions):
		return permanentf("cluster.partitions: is %d, but the cluster %q was made with %s; "+
			"set that, or start a new cluster under another cluster.name", n.Partitions, n.Name, config.Metadata[partitionsKey])
	case config.Replicas < n.Replicas:
		return permanentf("cluster.replicas: is %d, but the stream %s has %d; "+
			"set that, or raise each log's with `nats stream edit --replicas`", n.Replicas, config.Name, config.Replicas)
	}
	return nil
}

// openStream returns the stream that config names, after checking that it is safe to use. If the
// cluster is new, it creates the stream from config and the settings that all streams share.
func (n *Node) openStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := n.JetStream.Stream(ctx, config.Name)
	missing := errors.Is(err, jetstream.ErrStreamNotFound)
	switch {
	case missing && n.clusterUsed: // A NATS server that is starting denies streams that it has yet to load.
		return nil, retryableError{fmt.Errorf("cluster: the stream %s is missing, though the cluster has been in use; "+
			"restore the streams from a back-up, or to go on without what it held, add an empty one like it", config.Name)}
	case missing:
		config.Storage = jetstream.FileStorage
		config.Replicas = n.Replicas
		config.Discard = jetstream.DiscardNew
		config.DenyDelete = true
		config.Metadata[formatKey] = strconv.Itoa(format)
		return n.JetStream.CreateStream(ctx, config)
	case err != nil:
		return nil, err
	}
	config = stream.CachedInfo().Config
	if mayDropRecords(config) {
		return nil, permanentf("cluster: NATS would drop records of the stream %s; "+
			"with `nats stream edit`, remove its limits and set its retention to limits", config.Name)
	}
	if found, _ := strconv.Atoi(config.Metadata[formatKey]); found > format {
		return nil, permanentf("cluster: the stream %s has format %d, and this release reads up to %d; "+
			"run the newer release that wrote it", config.Name, found, format)
	}
	return stream, nil
}

// mayDropRecords reports whether NATS would remove old records from a stream by itself. A limit for each
// subject does so even under DiscardNew. Retention by interest retains nothing, because there is no consumer.
func mayDropRecords(config jetstream.StreamConfig) bool {
	bySubject := config.MaxMsgsPerSubject > 0 && !config.DiscardNewPerSubject
	bySize := config.Discard == jetstream.DiscardOld && (config.MaxMsgs > 0 || config.MaxBytes > 0)
	return config.Retention != jetstream.LimitsPolicy || config.MaxAge > 0 || bySubject || bySize
}

// A permanentError says that a stream is damaged or contradicts the settings. It already names its remedy.
type permanentError struct{ error }

func permanentf(format string, args ...any) error { return permanentError{fmt.Errorf(format, args...)} }

// These are JetStream error codes for which nats.go has no names.
const (
	codeNoPeers          = 10005
	codeNotAvailable     = 10008
	codeReplicasNeedMore = 10074
	codeOffline          = 10118
)

// retryJetStream repeats a call while JetStream starts or elects a leader.
func (n *Node) retryJetStream(ctx context.Context, call func(context.Context) error) error {
	return n.retry(ctx, func(ctx context.Context) error { return n.explain(call(ctx)) })
}

// explain adds the remedy to an error from JetStream, and makes it a retryableError if it may pass.
func (n *Node) explain(err error) error {
	_, retryable := errors.AsType[retryableError](err)
	_, permanent := errors.AsType[permanentError](err)
	if err == nil || retryable || permanent {
		return err
	}
	var code jetstream.ErrorCode
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		code = refusal.ErrorCode
	}
	if enabled, _ := n.Conn.ConnectedServerJetStream(); !enabled && errors.Is(err, nats.ErrNoResponders) {
		code = jetstream.JSErrCodeJetStreamNotEnabled
	}
	switch code {
	case jetstream.JSErrCodeJetStreamNotEnabled, jetstream.JSErrCodeJetStreamNotEnabledForAccount:
		return errors.New("cluster: JetStream is off; " +
			"give each NATS server a jetstream block with store_dir and sync_interval: always, and enable it for this account")
	case codeReplicasNeedMore:
		return fmt.Errorf("cluster.replicas: is %d, but this NATS server is alone; run that many as a cluster, or set 1 for a trial",
			n.Replicas)
	case codeNoPeers:
		return retryableError{fmt.Errorf("cluster.replicas: JetStream has no %d servers with free space (%w); "+
			"start them all, or lower the setting", n.Replicas, err)}
	case 0, codeNotAvailable, codeOffline, jetstream.JSErrCodeStreamNameInUse, jetstream.JSErrCodeStreamNotFound:
		return retryableError{fmt.Errorf("cluster: JetStream does not answer (%w); %s", err, majorityRemedy)}
	}
	return fmt.Errorf("cluster: JetStream refuses a log: %w; check the limits and permissions of this NATS account", err)
}
