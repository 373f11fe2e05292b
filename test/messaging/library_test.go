package messaging

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// startWithOutbox starts an Agent without waiting for a connection.
func (d *fixture) startWithOutbox(proxy *rig.Proxy, outbox agent.Outbox) *agent.Agent {
	d.Helper()
	config := d.Config(&wire.Claims{Name: "meter"}, testbed.Via(proxy))
	config.Outbox = &outbox
	a, err := agent.Start(config)
	d.Check(err)
	d.Cleanup(a.Close)
	return a
}

func TestAnOutboxHoldsMessagesUntilThereIsANetworkAndRoom(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, declaring(queue.Declared{Name: "queue:small", MaxMessages: 1}))
		proxy := rig.NewProxy(t, d.Gateways[0])
		proxy.SetDown(true)
		refused := make(chan string, 1)
		meter := d.startWithOutbox(proxy, agent.Outbox{MaxBytes: 1000, OnRefusal: func(m *agent.Message, _ error) { refused <- m.Text() }})
		send := func(to, body string) *agent.Receipt { return rig.Must(meter.Send(d.Ctx, to, agent.Text(body))) }
		send("queue:small", "1")
		send("queue:small", "2")
		third, lost, other := send("queue:small", "3"), send("never-seen", "lost"), send("queue:other", "other")
		_, err := meter.Send(d.Ctx, "queue:other", &agent.Message{Body: make([]byte, 700)})
		d.ExpectError(err, agent.ErrQueueFull)
		if stats := meter.Stats(); stats.OutboxMessages != 5 || stats.Sent != 5 || stats.Connections != 0 {
			t.Errorf("offline, its statistics are %+v", stats)
		}

		proxy.SetDown(false)
		d.Check(other.Wait(d.Ctx)) // The full queue holds up no other destination.
		d.ExpectError(lost.Wait(d.Ctx), agent.ErrNobody)
		if body := rig.Next(t, refused); body != "lost" {
			t.Errorf("%q is reported as refused", body)
		}
		d.Expect(d.Subscribe(d.Connect("reader", nil), "queue:small", agent.SubscribeOptions{}), "1", "2", "3")
		d.Check(third.Wait(d.Ctx))
		if stats := meter.Stats(); stats.OutboxBytes != 0 || stats.Stored != 4 || stats.Refused != 1 || stats.Connections != 1 {
			t.Errorf("in the end, its statistics are %+v", stats)
		}
	})
}

func TestAnOutboxOnDiskSendsEachMessageOnceAcrossRestarts(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		reader := d.Connect("reader", nil)
		proxy := rig.NewProxy(t, d.Gateways[0])
		proxy.SetDown(true)
		outbox := agent.Outbox{File: filepath.Join(t.TempDir(), "outbox")}
		var want []string
		for run := range 2 {
			meter := d.startWithOutbox(proxy, outbox)
			want = append(want, strconv.Itoa(run))
			receipt := rig.Must(meter.Send(d.Ctx, "queue:q", agent.Text(want[run])))
			meter.Close()
			d.ExpectErrorText(receipt.Wait(d.Ctx), "stays in the outbox")
		}
		config := d.Config(&wire.Claims{Name: "another"})
		config.Outbox = &outbox
		_, err := agent.Start(config)
		d.ExpectErrorText(err, `2 messages of "meter"`)

		// The second run finds the file as a crash just before the receipts would have left it.
		beforeReceipts := rig.Must(os.ReadFile(outbox.File))
		proxy.SetDown(false)
		meter := d.startWithOutbox(proxy, outbox)
		d.Check(meter.Drain(d.Ctx))
		d.ExpectStored(reader, "queue:q", want...)
		d.Check(os.WriteFile(outbox.File, beforeReceipts, 0o600))
		meter = d.startWithOutbox(proxy, outbox)
		rig.Must(meter.SendSync(d.Ctx, "queue:q", agent.Text("new")))
		d.ExpectStored(reader, "queue:q", append(want, "new")...)
	})
}

func TestOneProducersJobsRunConcurrentlyUpToTheLimit(t *testing.T) {
	d := embedded.start(t)
	const limit = 5
	a := d.Connect("a", nil)
	started, finish := make(chan string, 20), make(chan struct{})
	var mu sync.Mutex
	running := 0
	d.Subscribe(a, "queue:jobs", agent.SubscribeOptions{Concurrency: limit, Handler: func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
		mu.Lock()
		running++
		if running > limit {
			t.Errorf("%d handlers are running", running)
		}
		mu.Unlock()
		started <- m.Text()
		select {
		case <-finish:
		case <-ctx.Done():
		}
		mu.Lock()
		defer mu.Unlock()
		running--
		return nil, nil
	}})
	for job := range 20 {
		d.SendText(a, "queue:jobs", strconv.Itoa(job))
	}
	for range limit {
		rig.Next(t, started)
	}
	for job := limit; job < 20; job++ {
		finish <- struct{}{}
		if got := rig.Next(t, started); got != strconv.Itoa(job) {
			t.Fatalf("job %s starts, want %d", got, job)
		}
	}
}

func TestAConsumerChoosesWhenARejectedMessageComesAgain(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		admin := d.ConnectAs(testbed.Admin("admin"), nil)
		d.Subscribe(admin, "queue:handled", agent.SubscribeOptions{Handler: func(context.Context, *agent.Message) (*agent.Message, error) {
			return nil, agent.RetryAfter(time.Hour, errors.New("the bank is closed"))
		}})
		d.SendText(admin, "queue:handled", "tomorrow")
		sub := d.Subscribe(admin, "queue:q", agent.SubscribeOptions{Ack: agent.ClientAck})
		d.SendText(admin, "queue:q", "tomorrow", "soon")
		d.Expect(sub, "tomorrow").RejectAfter(time.Hour)
		d.Expect(sub, "soon").RejectAfter(time.Millisecond)
		d.Check(d.Expect(sub, "soon!").Ack(d.Ctx))
		rig.Eventually(t, "the handler has put its message off", func() bool { return d.Queue(admin, "queue:handled").Delayed == 1 })

		d.restart() // The gateway's own schedule has no wait at all.
		d.SendText(admin, "queue:q", "end")
		d.Expect(sub, "end")
	})
}

func TestAMessageThatIsNotAcknowledgedInTimeComesAgain(t *testing.T) {
	d := embedded.start(t)
	a := d.Connect("a", nil)
	sub := d.Subscribe(a, "queue:q", agent.SubscribeOptions{Ack: agent.ClientAck, AckDeadline: 10 * time.Millisecond})
	d.SendText(a, "queue:q", "forgotten")
	late := d.Expect(sub, "forgotten")
	d.Expect(sub, "forgotten!")
	d.ExpectError(late.Ack(d.Ctx), agent.ErrTimeout)

	// A handler that hangs holds up neither its own message nor the next.
	hung, handled := make(chan struct{}), make(chan string, 100)
	defer close(hung)
	d.Subscribe(a, "queue:hangs", agent.SubscribeOptions{AckDeadline: 50 * time.Millisecond, Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		if m.Text() == "1" && !m.Redelivered {
			<-hung
		}
		handled <- m.Text()
		return nil, nil
	}})
	d.SendText(a, "queue:hangs", "1", "2")
	seen := make(map[string]bool)
	for len(seen) < 2 {
		seen[rig.Next(t, handled)] = true
	}
}

func TestARestartWithMessagesInTheOutboxFreesWhatTheLastRunHeld(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Queues.Grace = time.Hour })
		proxy, backend := rig.NewProxy(t, d.Gateways[0]), d.Connect("backend", nil)
		outbox := agent.Outbox{File: filepath.Join(t.TempDir(), "outbox")}
		meter := d.startWithOutbox(proxy, outbox)
		d.SendText(backend, "queue:commands", "1")
		d.Expect(d.Subscribe(meter, "queue:commands", byClient), "1")
		proxy.SetDown(true)
		rig.Must(meter.Send(d.Ctx, "queue:readings", nil))
		meter.Close()

		proxy.SetDown(false)
		d.SendText(backend, "queue:commands", "2")
		d.Expect(d.Subscribe(d.startWithOutbox(proxy, outbox), "queue:commands", byClient), "1!")
	})
}

func TestAnOutboxTriesARefusingDestinationWithOneMessage(t *testing.T) {
	d := embedded.start(t, declaring(queue.Declared{Name: "queue:full", MaxMessages: 1}))
	d.SendText(d.Connect("backend", nil), "queue:full", "x")
	meter := d.startWithOutbox(rig.NewProxy(t, d.Gateways[0]), agent.Outbox{})
	refusals := func() float64 { return d.metric("mooring_queue_refused_total", "") }
	rig.Must(meter.Send(d.Ctx, "queue:full", nil))
	rig.Eventually(t, "it is refused", func() bool { return refusals() > 0 })
	for range 500 {
		rig.Must(meter.Send(d.Ctx, "queue:full", nil))
	}
	before := refusals()
	rig.Eventually(t, "it is tried again", func() bool { return refusals() > before })
	d.SendText(meter, "queue:alarms", "fire")
	if n := refusals(); n > 100 {
		t.Errorf("the gateway has had to refuse %v messages", n)
	}
}
