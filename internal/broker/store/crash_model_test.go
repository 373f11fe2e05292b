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

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

// Numbered messages go to one topic, in one group, each as the retained value. Their priorities rise, so only the
// group keeps them in order. After each loss of power, a durable pattern and the retained value must agree with the receipts.
func TestALossOfPowerKeepsAPatternItsGroupAndTheRetainedValueTogether(t *testing.T) {
	random, fs := rand.New(rand.NewPCG(7, 8)), vfs.NewCrashableMem()
	subscription := &wire.Subscribe{To: "topic:cars/*", Durable: "all", Kept: wire.MaxPrefetch}
	consumed, receipted := 0, 0
	for round := range 30 {
		s, err := Open(Options{Dir: "/data/store", FS: spaciousFS{fs}})
		rig.Check(t, err)
		e, err := queue.Open(queue.DefaultSettings(), s, func(*queue.Message) {}, nil)
		rig.Check(t, err)
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { _ = e.Run(ctx) })

		stored := retainedNumber(t, e)
		if stored < receipted {
			t.Fatalf("round %d: the retained value is %d, but %d had a receipt", round, stored, receipted)
		}
		instance := fmt.Sprint("a/~", round)
		deliveries, answers := make(chan *wire.Envelope, wire.MaxPrefetch), make(chan *wire.Failure, 100)
		e.Join(queue.ClientOptions{Client: instance, Sole: true, Sink: func(envelope []byte) {
			deliveries <- codec.DecodeEnvelope(append([]byte(nil), envelope...))
		}})
		e.Subscribe(instance, subscription, nil, func(answer *wire.Answer) { answers <- answer.Failure })
		acks := &wire.Settle{Outcome: wire.Outcome_OUTCOME_ACK}
		for ; consumed < stored; consumed++ {
			m := rig.Next(t, deliveries)
			if got := numberIn(m); got != consumed+1 {
				t.Fatalf("round %d: message %d follows %d", round, got, consumed)
			}
			acks.Tags = append(acks.Tags, m.Id)
		}
		e.Settle(instance, acks, func() { answers <- nil })

		for n := stored + 1; n <= stored+40; n++ {
			content := &wire.Content{Body: []byte(strconv.Itoa(n)), Group: "car", Retain: true, Priority: new(uint32(n % 10))}
			m, _ := queue.NewMessage("a", "topic:cars/1", "id", codec.Encode(content), time.Now())
			e.Enqueue(&queue.Batch{Messages: []*queue.Message{m}}, func(failure *wire.Failure) { answers <- failure })
			if n == stored+20 {
				receipted = stored + random.IntN(20)
				for range 2 + receipted - stored {
					if failure := rig.Next(t, answers); failure != nil {
						t.Fatal(failure)
					}
				}
			}
		}
		fs = fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(2), RNG: random})
		stop()
		running.Wait()
		rig.Check(t, s.Close())
	}
}

func numberIn(m *wire.Envelope) int {
	return rig.Must(strconv.Atoi(string(codec.DecodeContent(m.Content).Body)))
}

// retainedNumber returns the number in the only retained value, or 0 if there is none.
func retainedNumber(t *testing.T, e *queue.Engine) int {
	pages := make(chan *wire.QueuePage, 1)
	all := rig.Must(topic.NewFilter([]string{"topic:*"}, nil))
	e.ReadRetained(queue.RetainedQuery{Topics: all, Done: func(page *wire.QueuePage, _ uint64, _ *wire.Failure) { pages <- page }})
	if values := rig.Next(t, pages).Messages; len(values) > 0 {
		return numberIn(values[0])
	}
	return 0
}
