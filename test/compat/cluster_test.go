package compat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/cluster/journal"
	"github.com/mooring/mooring/internal/cluster/partition"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

// cluster.txt has each stream's settings under this label, and then each record under its subject.
const streamLabel = "stream"

// The queues of transactions. They are in different partitions.
var spread = [...]string{"queue:east", "queue:north"}

// inCluster gives the fixture a NATS server of its own.
func (s *fixture) inCluster() jetstream.JetStream {
	c := &s.Settings.Cluster
	*c = natsrig.New(s, 1).Settings(2)
	c.Name, c.Lease = "frozen", time.Second
	conn, err := nats.Connect(c.NATS[0])
	rig.Check(s, err)
	s.Cleanup(conn.Close)
	return rig.Must(jetstream.New(conn))
}

func (s *fixture) scratch() *store.Scratch {
	scratch, err := store.OpenScratch(store.Options{Dir: s.TempDir()})
	rig.Check(s, err)
	s.Cleanup(func() { rig.Check(s, scratch.Close()) })
	return scratch
}

// freezeCluster moves the data folder into a cluster, and commits two transactions there.
// It keeps the streams as a crash would have left them while the second was half done.
func freezeCluster(t *testing.T, r release) {
	s := newFixture(t, r)
	streams := s.inCluster()
	if c := s.Settings.Cluster; cluster.PartitionOf(c, spread[0]) == cluster.PartitionOf(c, spread[1]) {
		t.Fatalf("%s share a partition", spread)
	}
	_, err := partition.Move(s.Ctx, newFixture(t, r).withData().openStore(), natsrig.Join(t, s.Settings.Cluster), s.scratch())
	rig.Check(t, err)
	tx := s.start().connect("billing").Begin()
	for _, text := range []string{"delivered", "in the outbox"} {
		rig.Check(t, errors.Join(tx.Send(spread[0], agent.Text(text)), tx.Send(spread[1], agent.Text(text)), tx.Commit(s.Ctx)))
	}

	var capture sheet
	var records []*jetstream.RawStreamMsg
	for info := range streams.ListStreams(s.Ctx).Info() {
		capture = append(capture, line{streamLabel, string(rig.Must(json.Marshal(info.Config)))})
		stream := rig.Must(streams.Stream(s.Ctx, info.Config.Name))
		for number := range info.State.LastSeq {
			records = append(records, rig.Must(stream.GetMsg(s.Ctx, number+1)))
		}
	}
	slices.SortStableFunc(records, func(a, b *jetstream.RawStreamMsg) int { return a.Time.Compare(b.Time) })
	for _, m := range records {
		capture.add(m.Subject, m.Data)
		if bytes.Contains(m.Data, []byte("in the outbox")) {
			break
		}
	}
	r.save(t, "cluster.txt", capture)
}

// withStreams gives the fixture the release's cluster.
func (s *fixture) withStreams(change func(*jetstream.StreamConfig)) *fixture {
	streams := s.inCluster()
	for _, l := range s.sheet("cluster.txt") {
		if l.label != streamLabel {
			rig.Must(streams.Publish(s.Ctx, l.label, l.bytes()))
			continue
		}
		var config jetstream.StreamConfig
		rig.Check(s, json.Unmarshal([]byte(l.text), &config))
		if change != nil {
			change(&config)
		}
		rig.Must(streams.CreateStream(s.Ctx, config))
	}
	return s
}

func TestAnEarlierClusterOpens(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		s := newFixture(t, r).withStreams(nil)
		admin := s.expectData()
		for _, queue := range spread {
			sub := s.Subscribe(admin, queue, agent.SubscribeOptions{})
			s.Expect(sub, "delivered")
			s.Expect(sub, "in the outbox")
		}
	})
}

func TestALaterClusterIsRefused(t *testing.T) {
	t.Parallel()
	s := newFixture(t, releases(t)[0]).withStreams(func(c *jetstream.StreamConfig) { c.Metadata["mooring.format"] = "99" })
	if _, err := cluster.Connect(s.Ctx, s.Settings.Cluster, nil); !strings.Contains(fmt.Sprint(err), "newer release") {
		t.Errorf("Connect = %v", err)
	}
}

// kindsInLogs returns the kind of each record that the release's cluster holds.
func kindsInLogs(t *testing.T, r release) (kinds []string) {
	s := newFixture(t, r).withStreams(nil)
	node, scratch := natsrig.Join(t, s.Settings.Cluster), s.scratch()
	for number := range node.Partitions {
		log := journal.Open(node, number, scratch.Section())
		rig.Check(t, log.Load(s.Ctx))
		rig.Check(t, log.Scan(nil, nil, func(key, _ []byte) bool {
			kinds = append(kinds, string(key[:1]))
			return true
		}))
	}
	return kinds
}
