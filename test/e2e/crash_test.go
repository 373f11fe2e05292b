package e2e

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

// A tally counts how often each body reached one stage.
type tally struct {
	mu    sync.Mutex
	times map[string]int
}

func (t *tally) add(m *agent.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.times == nil {
		t.times = make(map[string]int)
	}
	t.times[m.Text()]++
}

func (t *tally) distinct() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.times)
}

// A producer feeds queue:in. Two workers compete for it, and pass each message to
// two queues in one transaction. The gateway is killed over and over.
func TestKillingTheGatewayLosesDoublesAndSplitsNothing(t *testing.T) {
	t.Parallel()
	rounds := 4
	if rig.IsLong() {
		rounds = 100
	}
	d := startTiers(t, "--queues.grace", "5m")
	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()

	var worked, left, right tally
	for dest, sink := range map[string]*tally{"queue:left": &left, "queue:right": &right} {
		_, err := d.Connect("sink of "+dest, nil).Subscribe(ctx, dest, agent.SubscribeOptions{
			Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) { sink.add(m); return nil, nil },
		})
		rig.Check(t, err)
	}
	for _, name := range []string{"worker 1", "worker 2"} {
		a := d.Connect(name, nil)
		sub, err := a.Subscribe(ctx, "queue:in", agent.SubscribeOptions{Ack: agent.ClientAck})
		rig.Check(t, err)
		load.Go(func() {
			if err := work(ctx, a, sub, &worked); ctx.Err() == nil {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
	producer := d.Connect("producer", nil)
	var enough atomic.Bool
	produced := make(chan int, 1)
	load.Go(func() {
		n, err := produce(ctx, producer, func(sent int) bool { return sent-left.distinct() < 2000 }, &enough)
		if err != nil && ctx.Err() == nil {
			t.Errorf("producer: %v", err)
		}
		produced <- n
	})

	random := rand.New(rand.NewPCG(3, 4))
	for range rounds {
		goal := min(left.distinct(), right.distinct()) + 100 + random.IntN(500)
		rig.Eventually(t, "messages flow from end to end", func() bool { return min(left.distinct(), right.distinct()) >= goal })
		d.Gateway.Stop(os.Kill)
		d.Gateway.Start()
	}
	enough.Store(true)
	total := rig.Next(t, produced)
	rig.Eventually(t, "the queues are empty", func() bool { return d.Gateway.Metric("mooring_queue_messages") == 0 })
	stop()
	load.Wait()
	for stage, tally := range map[string]*tally{"the workers": &worked, "queue:left": &left, "queue:right": &right} {
		tally.mu.Lock()
		for i := range total {
			if n := tally.times[strconv.Itoa(i)]; n != 1 {
				t.Fatalf("message %d reached %s %d times", i, stage, n)
			}
		}
		tally.mu.Unlock()
	}
	t.Logf("%d messages through %d kills", total, rounds)
}

// produce sends numbered messages while there is capacity, and returns how many were stored.
func produce(ctx context.Context, a *agent.Agent, hasCapacity func(sent int) bool, enough *atomic.Bool) (int, error) {
	var receipts []*agent.Receipt
	for !enough.Load() && ctx.Err() == nil {
		if !hasCapacity(len(receipts)) {
			time.Sleep(time.Millisecond)
			continue
		}
		receipt, err := a.Send(ctx, "queue:in", agent.Text(strconv.Itoa(len(receipts))))
		if err != nil {
			return 0, err
		}
		receipts = append(receipts, receipt)
	}
	for _, receipt := range receipts {
		if err := receipt.Wait(ctx); err != nil {
			return 0, err
		}
	}
	return len(receipts), nil
}

// work commits up to ten messages at a time, until something fails.
func work(ctx context.Context, a *agent.Agent, sub *agent.Subscription, worked *tally) error {
	prefetchedOnly, cancel := context.WithCancel(ctx) // so Receive takes only what is prefetched
	cancel()
	for tx := a.Begin(); ; {
		m, err := sub.Receive(ctx)
		if err != nil {
			return err
		}
		for n := 1; m != nil; n++ {
			worked.add(m)
			if err := errors.Join(tx.Send("queue:left", m), tx.Ack(m), tx.Send("queue:right", m)); err != nil {
				return err
			}
			m = nil
			if n < 10 {
				m, _ = sub.Receive(prefetchedOnly)
			}
		}
		if err := tx.Commit(ctx); err != nil {
			return err
		}
	}
}
