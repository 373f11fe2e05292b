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

// A ledger is a stream of wire.Revocations. Every gateway reads all of it, and only
// from its leader, since a replica may be behind.
type ledger struct {
	node   *Node
	stream jetstream.Stream
	read   uint64 // the last record that the list has
}

// Ledger returns the cluster's revocations.
func (n *Node) Ledger(ctx context.Context) (revocation.Store, error) {
	l := &ledger{node: n}
	config := jetstream.StreamConfig{
		Name: n.Name + "_revoked", Subjects: []string{l.subject()}, Description: "Revocations of a Mooring cluster",
		Storage: jetstream.FileStorage, Replicas: n.Replicas, Discard: jetstream.DiscardNew, DenyDelete: true, DenyPurge: true,
	}
	return l, n.persist(ctx, func(ctx context.Context) (err error) {
		l.stream, err = n.openStream(ctx, config)
		return n.explain(err)
	})
}

func (l *ledger) subject() string { return l.node.Subject("revoked") }

func (l *ledger) Record(ctx context.Context, revocations ...*wire.Revocation) error {
	record, err := proto.Marshal(&wire.Revocations{Revocations: revocations})
	if err != nil {
		return err
	}
	return l.insist(ctx, func(ctx context.Context) error { // a record that is there twice does no harm
		_, err := l.node.JetStream.Publish(ctx, l.subject(), record)
		return err
	})
}

func (l *ledger) Load(ctx context.Context, list *revocation.List) error {
	var last uint64
	err := l.insist(ctx, func(ctx context.Context) error {
		info, err := l.stream.Info(ctx)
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
	readers.SetLimit(32) // their order does not matter
	for number := l.read + 1; number <= last && reading.Err() == nil; number++ {
		readers.Go(func() error { return l.fetch(reading, number, list) })
	}
	if err = cmp.Or(readers.Wait(), ctx.Err()); err == nil {
		l.read = last
	}
	return err
}

func (l *ledger) fetch(ctx context.Context, number uint64, list *revocation.List) error {
	return l.insist(ctx, func(ctx context.Context) error {
		m, err := l.stream.GetMsg(ctx, number)
		if err != nil {
			return err
		}
		var record wire.Revocations
		if err := proto.Unmarshal(m.Data, &record); err != nil {
			return mismatch{fmt.Errorf("cluster: record %d on %s is damaged (%w); restore its stream from a back-up", number, l.subject(), err)}
		}
		list.Merge(record.Revocations...)
		return nil
	})
}

// insist repeats a call while JetStream elects a leader.
func (l *ledger) insist(ctx context.Context, call func(context.Context) error) error {
	return l.node.persist(ctx, func(ctx context.Context) error { return l.node.explain(call(ctx)) })
}
