package journal

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
)

func newScratch(t *testing.T) *store.Scratch {
	scratch, err := store.OpenScratch(store.Options{Dir: t.TempDir()})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, scratch.Close()) })
	return scratch
}

// fillLogs sets the key "k" to value in every partition, and returns the states of the logs.
func fillLogs(t *testing.T, node *cluster.Node, scratch *store.Scratch, value string) []jetstream.StreamState {
	ctx := rig.Context(t)
	var states []jetstream.StreamState
	for partition := range node.Partitions {
		j := Open(node, partition, scratch.Section())
		_, err := j.Claim(ctx)
		rig.Check(t, err)
		rig.Check(t, set(j, "k", value))
		stream, err := node.JetStream.Stream(ctx, j.stream)
		rig.Check(t, err)
		states = append(states, stream.CachedInfo().State)
	}
	return states
}

func TestReadingManyLogsAtOnceStaysWithinMaxPending(t *testing.T) {
	t.Parallel()
	// A third of NATS's default, so that the logs which exceed it are quick to write.
	servers := natsrig.New(t, 1, func(o *server.Options) { o.MaxPending = 21 << 20 })
	settings := servers.Settings(20)
	scratch := newScratch(t)
	value := strings.Repeat("x", 2<<20)
	states := fillLogs(t, natsrig.Join(t, settings), scratch, value)

	proxy := rig.NewProxy(t, settings.NATS[0])
	settings.NATS = []string{proxy.Addr()}
	node := natsrig.Join(t, settings)
	var logs []*Journal
	for partition := range states {
		logs = append(logs, Open(node, partition, scratch.Section()))
	}

	// While the proxy passes nothing to the gateway, all that it asks for piles up in the server.
	proxy.Stall()
	ctx, giveUp := context.WithCancel(rig.Context(t))
	defer giveUp()
	var readers sync.WaitGroup
	for partition, j := range logs {
		readers.Go(func() {
			_ = j.readTo(ctx, states[partition], always) // no answer can arrive
			giveUp()
		})
	}
	readers.Wait()
	if servers.Server(0).NumSlowConsumers() > 0 {
		t.Fatal("the gateway asked for more than max_pending, and NATS closed its connection")
	}

	proxy.Cut()
	ctx = rig.Context(t)
	for _, j := range logs {
		rig.Eventually(t, "the log is read", func() bool { return j.Load(ctx) == nil })
		got, err := j.Get([]byte("k"))
		if err != nil || string(got) != value {
			t.Fatalf("%s gives %d of %d bytes: %v", j.stream, len(got), len(value), err)
		}
	}
}

func TestShortLogsAreReadAllAtOnce(t *testing.T) {
	t.Parallel()
	node := natsrig.Join(t, natsrig.New(t, 1).Settings(32))
	scratch := newScratch(t)
	fillLogs(t, node, scratch, strings.Repeat("x", 100<<10))

	// No reader finishes its batch until every one has been sent its own.
	arrived := make(chan struct{}, node.Partitions)
	proceed := make(chan struct{})
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	defer close(proceed)
	for partition := range node.Partitions {
		j := Open(node, partition, hookedCopy{scratch.Section(), func() error {
			arrived <- struct{}{}
			<-proceed
			return nil
		}})
		readers.Go(func() {
			for j.Load(ctx) != nil && ctx.Err() == nil {
				t.Log("a look-up has timed out, and is tried again")
			}
		})
	}
	for range node.Partitions {
		rig.Next(t, arrived)
	}
}

// A hookedCopy calls before ahead of each commit, and fails with its error.
type hookedCopy struct {
	Copy
	before func() error
}

func (c hookedCopy) Commit(writes []queue.Write, sync bool) error {
	if err := c.before(); err != nil {
		return err
	}
	return c.Copy.Commit(writes, sync)
}

func TestALargeCommitIsReadAgainAfterTheCopyRefusedIt(t *testing.T) {
	t.Parallel()
	node := natsrig.Join(t, natsrig.New(t, 1).Settings(1))
	scratch := newScratch(t)
	value := strings.Repeat("x", 3*maxFragment/2)
	fillLogs(t, node, scratch, value)

	refusal := errors.New("not now")
	j := Open(node, 0, hookedCopy{scratch.Section(), func() error { return refusal }})
	rig.Eventually(t, "the copy refuses", func() bool { return errors.Is(j.Load(t.Context()), refusal) })
	refusal = nil
	rig.Eventually(t, "the log is read", func() bool {
		err := j.Load(t.Context())
		if errors.Is(err, errDamaged) {
			t.Fatal(err)
		}
		return err == nil
	})
	if got, err := j.Get([]byte("k")); err != nil || string(got) != value {
		t.Errorf("%d of %d bytes: %v", len(got), len(value), err)
	}
}

func TestAHundredCommitsAreReadInOneBatch(t *testing.T) {
	t.Parallel()
	node := natsrig.Join(t, natsrig.New(t, 1).Settings(1))
	scratch := newScratch(t)
	owner := Open(node, 0, scratch.Section())
	_, err := owner.Claim(rig.Context(t))
	rig.Check(t, err)
	for i := range 100 {
		rig.Check(t, set(owner, fmt.Sprint(i), "x"))
	}
	nextOwner := Open(node, 0, scratch.Section())
	err = nextOwner.directGet(rig.Context(t), 1, fetchRecords, nextOwner.read)
	if err != nil || nextOwner.last != owner.last {
		t.Errorf("NATS %s gives %d of %d records: %v", node.Conn.ConnectedServerVersion(), nextOwner.last, owner.last, err)
	}
}

// While NATS is being upgraded, a replica on a server before 2.11 may answer.
// It sends one record, without the headers of a batch, and no end.
func TestAReplicaThatKnowsNoBatchesIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	node := natsrig.Join(t, natsrig.New(t, 1).Settings(1))
	j := Open(node, 0, newScratch(t).Section())
	j.stream = "old"
	_, err := node.Conn.Subscribe("$JS.API.DIRECT.GET.old", func(request *nats.Msg) {
		_ = request.RespondMsg(&nats.Msg{Header: nats.Header{jetstream.SequenceHeader: {"1"}}}) // the test finds it missing
	})
	rig.Check(t, err)
	visits := 0
	err = j.directGet(rig.Context(t), 1, fetchRecords, func(uint64, []byte) error {
		visits++
		return nil
	})
	if err != nil || visits != 1 {
		t.Errorf("%d records, %v", visits, err)
	}
}
