package cluster

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/pkg/wire"
)

// A revocationStream stores the cluster's revocations, as records of wire.Revocations. Every
// gateway reads all of it, and only from the stream's leader, because a replica may be behind.
type revocationStream struct {
	node    *Node
	subject string
	stream  jetstream.Stream
	loaded  uint64 // the number of the last record that Load has read
}

// Revocations returns the store of the cluster's revocations.
func (n *Node) Revocations(ctx context.Context) (revocation.Store, error) {
	r := &revocationStream{node: n, subject: n.Subject("revoked")}
	return r, n.retryJetStream(ctx, func(ctx context.Context) (err error) {
		r.stream, err = n.openStream(ctx, jetstream.StreamConfig{
			Name: n.Name + "_revoked", Subjects: []string{r.subject}, Description: "Revocations of a Mooring cluster",
			DenyPurge: true, Metadata: make(map[string]string),
		})
		return err
	})
}

func (r *revocationStream) Record(ctx context.Context, revocations ...*wire.Revocation) error {
	record, err := proto.Marshal(&wire.Revocations{Revocations: revocations})
	if err != nil {
		return err
	}
	return r.node.retryJetStream(ctx, func(ctx context.Context) error { // A duplicate record does no harm.
		_, err := r.node.JetStream.Publish(ctx, r.subject, record)
		return err
	})
}

func (r *revocationStream) Load(ctx context.Context, list *revocation.List) error {
	var last uint64
	err := r.node.retryJetStream(ctx, func(ctx context.Context) error {
		info, err := r.stream.Info(ctx)
		if err != nil {
			return err
		}
		last = info.State.LastSeq
		if info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
			return fmt.Errorf("the stream %s has no leader", info.Config.Name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	readers, reading := errgroup.WithContext(ctx)
	readers.SetLimit(32) // The order of the records does not matter.
	for number := r.loaded + 1; number <= last && reading.Err() == nil; number++ {
		readers.Go(func() error { return r.fetch(reading, number, list) })
	}
	err = cmp.Or(readers.Wait(), ctx.Err())
	if err == nil {
		r.loaded = last
	}
	return err
}

func (r *revocationStream) fetch(ctx context.Context, number uint64, list *revocation.List) error {
	return r.node.retryJetStream(ctx, func(ctx context.Context) error {
		m, err := r.stream.GetMsg(ctx, number)
		if err != nil {
			return err
		}
		var record wire.Revocations
		if err := proto.Unmarshal(m.Data, &record); err != nil {
			return permanentf("cluster: record %d on %s is damaged (%w); restore its stream from a back-up", number, r.subject, err)
		}
		list.Merge(record.Revocations...)
		return nil
	})
}
