package store

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

func TestALossOfPowerLosesDoublesAndSplitsNothing(t *testing.T) {
	rounds := 100
	if testing.Short() {
		rounds = 10
	}
	rig.Check(t, loseThePower(t, rounds, func(s *Store) queue.Store { return s }))
}

func TestThatTestFailsWithoutFsync(t *testing.T) {
	err := loseThePower(t, 100, func(s *Store) queue.Store { return unsynced{s} })
	t.Log(err)
	if err == nil {
		t.Error("a store that never syncs passed")
	}
}

type unsynced struct{ *Store }

func (s unsynced) Commit(writes []queue.Write, _ bool) error { return s.Store.Commit(writes, false) }

const client = "a/~1"

// A history is what one client has been told, and what it must send again. It
// sends to queue:in, and moves what it is delivered to two queues in one transaction.
type history struct {
	lastID, highest uint64
	unanswered      []*queue.Batch
	kept, moved     []string
	seen            map[string]bool
}

// loseThePower runs the queues on a file system that forgets what was not synced,
// and returns the first broken promise.
func loseThePower(t *testing.T, rounds int, wrap func(*Store) queue.Store) error {
	random, fs := rand.New(rand.NewPCG(5, 6)), vfs.NewCrashableMem()
	h := &history{seen: make(map[string]bool)}
	for round := range rounds {
		s, err := Open(Options{Dir: "/data/store", FS: spaciousFS{fs}})
		rig.Check(t, err)
		e, err := queue.Open(queue.DefaultSettings(), wrap(s), nil, nil)
		rig.Check(t, err)
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { _ = e.Run(ctx) })

		if err = h.check(t, e); err == nil {
			err = h.load(t, e, 20+random.IntN(100))
		}
		// The Engine is still at work, and nothing that it says from here on is heard.
		fs = fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(2), RNG: random})
		stop()
		running.Wait()
		rig.Check(t, s.Close())
		if err != nil {
			return fmt.Errorf("round %d: %w", round, err)
		}
	}
	return nil
}

func (h *history) load(t *testing.T, e *queue.Engine, events int) error {
	heard := make(chan func() error, 1<<12)
	submit := func(b *queue.Batch) {
		e.Enqueue(b, func(failure *wire.Failure) { heard <- func() error { return h.answered(b, failure) } })
	}
	start := func(chain, id string, acks []*wire.Settle, dests ...string) {
		h.lastID++
		b := &queue.Batch{Client: client, Chain: chain, ID: h.lastID, Acks: acks}
		for _, earlier := range h.unanswered { // as an Agent does, it names the last that is still open
			if earlier.Chain == chain {
				b.Previous = earlier.ID
			}
		}
		for _, dest := range dests {
			m, _ := queue.NewMessage("a", dest, id, nil, time.Now())
			b.Messages = append(b.Messages, m)
		}
		h.unanswered = append(h.unanswered, b)
		submit(b)
	}
	e.Join(queue.ClientOptions{Client: client, Sink: func(envelope []byte) {
		m := new(wire.Envelope)
		if err := proto.Unmarshal(envelope, m); err != nil {
			t.Error(err)
		}
		heard <- func() error {
			if h.seen[m.MessageId] {
				return fmt.Errorf("message %s was delivered twice", m.MessageId)
			}
			h.seen[m.MessageId], h.highest = true, m.Id
			start("*", m.MessageId, []*wire.Settle{{Subscription: 1, Tags: []uint64{m.Id}}}, "queue:left", "queue:right")
			return nil
		}
	}})
	for _, b := range h.unanswered {
		submit(b)
	}
	e.Subscribe(client, &wire.Subscribe{Id: 1, To: "queue:in", Kept: wire.MaxPrefetch, After: h.highest}, nil, func(*wire.Answer) {})
	for range events {
		for len(h.unanswered) < 8 {
			start("queue:in", strconv.FormatUint(h.lastID, 10), nil, "queue:in")
		}
		if err := rig.Next(t, heard)(); err != nil {
			return err
		}
	}
	return nil
}

func (h *history) answered(b *queue.Batch, failure *wire.Failure) error {
	if failure != nil {
		return failure
	}
	h.unanswered = h.unanswered[1:] // answers come in order
	if id := b.Messages[0].MessageId; b.Acks == nil {
		h.kept = append(h.kept, id)
	} else {
		h.moved = append(h.moved, id)
	}
	return nil
}

func (h *history) check(t *testing.T, e *queue.Engine) error {
	places := make(map[string]string)
	for _, dest := range []string{"in", "left", "right"} {
		pages := make(chan *wire.QueuePage, 1)
		query := queue.Query{Queue: "queue:" + dest, Done: func(page *wire.QueuePage, _ *wire.Failure) { pages <- page }}
		for more := true; more; more = len(query.Cursor) > 0 {
			e.Browse(query)
			page := rig.Next(t, pages)
			for _, m := range page.Messages {
				places[m.MessageId] += " " + dest
			}
			query.Cursor = page.Cursor
		}
	}
	for id, place := range places {
		if place != " in" && place != " left right" {
			return fmt.Errorf("message %s is in:%s", id, place)
		}
	}
	for _, id := range h.kept {
		if places[id] == "" {
			return fmt.Errorf("message %s was receipted and is lost", id)
		}
	}
	for _, id := range h.moved {
		if places[id] != " left right" {
			return fmt.Errorf("the transaction on message %s was confirmed and is undone", id)
		}
	}
	return nil
}

// spaciousFS gives a file system in memory the free space that it cannot tell.
type spaciousFS struct{ vfs.FS }

func (spaciousFS) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: 1 << 40}, nil
}
