package messaging

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

var byClient = agent.SubscribeOptions{Ack: agent.ClientAck}

func TestAMailboxKeepsMailForAnOfflineAgent(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a := d.Connect("a", nil)
		d.ExpectError(d.TrySend(a, "cam", nil), agent.ErrNobody)
		d.Connect("cam", nil).Close()
		d.restart()
		d.SendText(a, "cam", "1")
		rig.Check(t, d.TrySend(a, "cam", &agent.Message{Body: []byte("transient"), Transient: true}))
		d.SendText(a, "cam", "2")
		d.restart()
		handler, got := testbed.Collect()
		d.Connect("cam", handler)
		// A cluster keeps transient messages like any other.
		for _, want := range map[backend][]string{embedded: {"1", "2"}, clustered: {"1", "transient", "2"}}[on] {
			if m := rig.Next(t, got); m.Text() != want || m.Redelivered {
				t.Errorf("got %+v, want %q", m, want)
			}
		}

		temporary := d.ConnectWith(d.Config(&wire.Claims{Name: "tool", Temporary: true}))
		d.SendText(a, temporary.Name(), "x")
		temporary.Close()
		d.ExpectError(d.TrySend(a, temporary.Name(), nil), agent.ErrNobody)
		d.ExpectError(d.TrySend(a, "tool", nil), agent.ErrNobody)
	})
}

func TestHeadersPropertiesAndBodiesArriveWhole(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a := d.Connect("a", nil)
		sub := d.Subscribe(a, "queue:q", agent.SubscribeOptions{})
		pass := func(m *agent.Message, err error) *agent.Message {
			rig.Check(t, errors.Join(err, d.TrySend(a, "queue:q", m)))
			m, err = sub.Receive(d.Ctx)
			rig.Check(t, err)
			return m
		}
		receipt, err := a.Send(d.Ctx, "queue:q", &agent.Message{
			Type: "bill", CorrelationID: "c", ReplyTo: "queue:r", Priority: new(0), TTL: time.Hour, From: "forged", Body: []byte("x"),
			Properties: map[string]any{"s": "é", "n": int8(-3), "u": uint(4), "f": float32(0.5), "b": false},
		})
		rig.Check(t, err)
		m := d.Expect(sub, "x")
		if m.ID != receipt.ID() || m.From != "a" || m.To != "queue:q" || m.Type != "bill" || m.CorrelationID != "c" || m.ReplyTo != "queue:r" ||
			*m.Priority != 0 || m.Expires.Sub(m.Time) != time.Hour || m.Deliveries != 1 ||
			!reflect.DeepEqual(m.Properties, map[string]any{"s": "é", "n": int64(-3), "u": int64(4), "f": 0.5, "b": false}) {
			t.Errorf("received %+v", m)
		}

		entries := map[string]any{"n": int64(1), "raw": []byte{0}}
		if got, err := pass(agent.Map(entries)).Map(); err != nil || !reflect.DeepEqual(got, entries) {
			t.Errorf("map: %v, %v", got, err)
		}
		if got, err := pass(agent.Stream("a", 2.5, true)).Stream(); err != nil || !reflect.DeepEqual(got, []any{"a", 2.5, true}) {
			t.Errorf("stream: %v, %v", got, err)
		}
		var duration durationpb.Duration
		m = pass(agent.Proto(durationpb.New(time.Minute)))
		if m.Proto(&duration) != nil || duration.Seconds != 60 {
			t.Errorf("proto: %v", &duration)
		}
		d.ExpectError(m.Proto(new(wire.Ping)), agent.ErrInvalid)

		for _, bad := range []*agent.Message{
			{Priority: new(10)}, {TTL: -1}, {Type: "\xff"}, {TTL: time.Second, Delay: time.Minute},
			{Properties: map[string]any{"p": struct{}{}}}, {UserProperties: []agent.UserProperty{{}}}, {Properties: map[string]any{"p": []byte{1}}},
		} {
			d.ExpectError(d.TrySend(a, "queue:q", bad), agent.ErrInvalid)
		}
		d.ExpectError(d.TrySend(a, "queue:q", &agent.Message{Type: strings.Repeat("t", wire.MaxHeaders)}), agent.ErrTooLarge)
	})
}

func TestAFullQueueRefusesAndLeavesNoGap(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Queues.Declare = []queue.Declared{{Name: "queue:small*", MaxBytes: 100}} })
		a := d.Connect("a", nil)
		a.SetOnline(false) // so that all four are in flight together
		var receipts []*agent.Receipt
		for _, body := range []string{"fits", strings.Repeat("x", 100), "would fit"} {
			receipt, err := a.Send(d.Ctx, "queue:small", agent.Text(body))
			rig.Check(t, err)
			receipts = append(receipts, receipt)
		}
		elsewhere, err := a.Send(d.Ctx, "queue:big", nil)
		rig.Check(t, err)
		a.SetOnline(true)
		rig.Check(t, errors.Join(receipts[0].Wait(d.Ctx), elsewhere.Wait(d.Ctx)))
		d.ExpectError(receipts[1].Wait(d.Ctx), agent.ErrQueueFull)
		d.ExpectError(receipts[2].Wait(d.Ctx), agent.ErrQueueFull)
		d.SendText(a, "queue:small", "afterwards")
		d.ExpectStored(a, "queue:small", "fits", "afterwards")
	})
}

func TestTheLimitsOnAllQueuesTogether(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) {
			d.Settings.Queues.TotalMessages, d.Settings.Queues.MaxQueues = 2, 2
			d.Settings.Cluster.Partitions = 1 // between partitions they hold only after a beat
		})
		a := d.Connect("a", nil)
		d.SendText(a, "queue:1", "x")
		d.SendText(a, "queue:2", "y")
		d.ExpectError(d.TrySend(a, "queue:2", nil), agent.ErrQueueFull)
		rig.Check(t, d.Expect(d.Subscribe(a, "queue:1", byClient), "x").Ack(d.Ctx))
		d.ExpectError(d.TrySend(a, "queue:3", nil), agent.ErrQueueFull)
		d.SendText(a, "queue:2", "z")
	})
}

func TestAFullDiskRefusesSendsAndFailsReadinessWhileConsumersDrain(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a := d.Connect("a", nil)
		d.SendText(a, "queue:q", "1")
		d.disk.full.Store(true)
		d.ExpectError(d.TrySend(a, "queue:q", nil), agent.ErrDiskFull)
		if d.nodes[0].gateway.Ready() == nil || d.metric("mooring_gateway_disk_full", "") != float64(len(d.nodes)) {
			t.Error("the gateway is ready with a full disk")
		}
		rig.Check(t, d.Expect(d.Subscribe(a, "queue:q", byClient), "1").Ack(d.Ctx))
		d.disk.full.Store(false)
		d.SendText(a, "queue:q", "2")
		rig.Check(t, d.nodes[0].gateway.Ready())
	})
}

func TestACutConsumerResumesWithoutRepeats(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		proxy := rig.NewProxy(t, d.Gateways[0])
		a := d.Connect("a", nil)
		sub := d.Subscribe(d.Connect("b", nil, testbed.Via(proxy)), "queue:q", byClient)
		d.SendText(a, "queue:q", "seen")
		d.Expect(sub, "seen")
		proxy.Stall()
		d.SendText(a, "queue:q", "lost on the way")
		proxy.SetDown(true)
		rival := d.Subscribe(a, "queue:q", byClient)
		d.restart()
		d.SendText(a, "queue:q", "new")
		d.Expect(rival, "new") // not what the cut consumer still holds
		rig.Check(t, errors.Join(rival.Ack(d.Ctx), rival.Close(d.Ctx)))
		proxy.SetDown(false)
		d.Expect(sub, "lost on the way")
		rig.Check(t, sub.Ack(d.Ctx))
		d.ExpectStored(a, "queue:q")
	})
}

func TestUnacknowledgedMessagesComeAgainMarkedAfterTheGrace(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Queues.Grace = 50 * time.Millisecond })
		proxy := rig.NewProxy(t, d.Gateways[0])
		a, b := d.Connect("a", nil), d.Connect("b", nil, testbed.Via(proxy))
		d.SendText(a, "queue:q", "1", "2")
		tx := b.Begin()
		rig.Check(t, errors.Join(tx.Ack(d.Expect(d.Subscribe(b, "queue:q", byClient), "1", "2")), tx.Send("queue:out", nil)))
		proxy.SetDown(true)
		d.Expect(d.Subscribe(a, "queue:q", byClient), "1!", "2!")
		proxy.SetDown(false)
		d.ExpectError(tx.Commit(d.Ctx), agent.ErrRolledBack)
		d.ExpectStored(a, "queue:out")
	})
}

func TestARestartedTerminalNeedNotWaitForItsOwnGrace(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		proxy := rig.NewProxy(t, d.Gateways[0])
		sub := d.Subscribe(d.Connect("cam", nil, testbed.Via(proxy)), "cam", byClient)
		d.SendText(d.Connect("a", nil), "cam", "1")
		d.Expect(sub, "1")
		proxy.SetDown(true)
		d.Expect(d.Subscribe(d.Connect("cam", nil), "cam", byClient), "1!")
	})
}

func TestOnlyWhatTheApplicationSawIsMarkedRedelivered(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a := d.Connect("a", nil)
		d.SendText(a, "queue:q", "1", "2", "3", "4")
		b := d.Connect("b", nil)
		d.Expect(d.Subscribe(b, "queue:q", agent.SubscribeOptions{Ack: agent.DupsOK}), "1")
		b.Close()

		sub := d.Subscribe(a, "queue:q", byClient)
		d.Expect(sub, "2")
		sub.Recover()
		d.Expect(sub, "2!", "3")
		rig.Check(t, sub.Close(d.Ctx))
		_, err := sub.Receive(d.Ctx)
		d.ExpectError(err, agent.ErrClosed)
		d.Expect(d.Subscribe(a, "queue:q", byClient), "2!", "3!", "4")
	})
}

func TestPrefetchBoundsAConsumerButNotItsBatches(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a := d.Connect("a", nil)
		idle := d.Subscribe(a, "queue:q", agent.SubscribeOptions{Prefetch: 2})
		d.SendText(a, "queue:q", "1", "2", "3", "4", "5", "6")
		batch := d.Subscribe(a, "queue:q", agent.SubscribeOptions{Prefetch: 1, Ack: agent.ClientAck})
		d.Expect(batch, "3", "4", "5", "6")
		rig.Check(t, batch.Ack(d.Ctx))
		d.ExpectStored(a, "queue:q", "1", "2")
		d.Expect(idle, "1", "2")
	})
}

func TestAFailingMessageBecomesADeadLetterAndIsReplayed(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Queues.Tries = 3 })
		admin, counts := d.ConnectAs(testbed.Admin("admin"), nil), make(chan int, 9)
		failing := d.Subscribe(admin, "queue:q", agent.SubscribeOptions{Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
			counts <- m.Deliveries
			return nil, errors.New("no")
		}})
		d.SendText(admin, "queue:q", "poison")
		if got := []int{rig.Next(t, counts), rig.Next(t, counts), rig.Next(t, counts)}; !slices.Equal(got, []int{1, 2, 3}) {
			t.Errorf("delivery counts %v", got)
		}
		rig.Check(t, failing.Close(d.Ctx))
		d.restart()
		d.ExpectStored(admin, "queue:dead-letters", "poison")
		for _, c := range []struct {
			origin, selector string
			want             int
		}{{"queue:other", "", 0}, {"", "JMSPriority = 9", 0}, {"queue:q", "JMSPriority = 4", 1}} {
			if n, err := admin.Replay(d.Ctx, c.origin, c.selector); n != c.want || err != nil {
				t.Errorf("Replay(%q, %q) = %d, %v", c.origin, c.selector, n, err)
			}
		}
		d.ExpectStored(admin, "queue:dead-letters")
		sub := d.Subscribe(admin, "queue:q", byClient)
		for _, body := range []string{"poison", "poison!", "poison!"} { // it has all its tries again
			d.Expect(sub, body).Reject()
		}
		rig.Eventually(t, "it is a dead letter again", func() bool { return len(d.Bodies(admin, "queue:dead-letters", "")) == 1 })
	})
}

func TestATransactionIsAllOrNothing(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Queues.MaxMessages = 2 })
		a := d.Connect("a", nil)
		d.SendText(a, "queue:in", "job")
		sub, tx := d.Subscribe(a, "queue:in", byClient), a.Begin()
		work := func(body string, outputs int) {
			rig.Check(t, errors.Join(tx.Ack(d.Expect(sub, body)), tx.Send("queue:audit", agent.Text("done"))))
			for i := range outputs {
				rig.Check(t, tx.Send("queue:out", agent.Text(strconv.Itoa(i))))
			}
		}
		work("job", 1)
		tx.Rollback()
		work("job!", 3)
		d.ExpectError(tx.Commit(d.Ctx), agent.ErrQueueFull)
		d.ExpectStored(a, "queue:audit")
		work("job!", 2)
		rig.Check(t, tx.Commit(d.Ctx))
		d.ExpectStored(a, "queue:in")
		d.ExpectStored(a, "queue:audit", "done")
		d.ExpectStored(a, "queue:out", "0", "1")
	})
}

func TestDurableSubscriptions(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) {
			d.Settings.Queues.MaxMessages = 2
			d.Settings.Queues.Declare = []queue.Declared{{Name: "durable:b:declared", Topic: "topic:t", MaxMessages: 9}}
		})
		a, b := d.Connect("a", nil), d.Connect("b", nil)
		strict := agent.SubscribeOptions{Durable: "strict", NoLocal: true}
		lossy := agent.SubscribeOptions{Durable: "lossy", DropOldest: true, Selector: "JMSType IS NULL"}
		rig.Check(t, errors.Join(d.Subscribe(b, "topic:t", strict).Close(d.Ctx), d.Subscribe(b, "topic:t", lossy).Close(d.Ctx)))
		d.restart()
		d.SendText(a, "topic:t", "1")
		d.SendText(b, "topic:t", "own")
		rig.Check(t, d.TrySend(a, "topic:t", &agent.Message{Type: "typed", Body: []byte("2")}))
		d.ExpectError(d.TrySend(a, "topic:t", agent.Text("refused")), agent.ErrQueueFull)
		d.SendText(b, "topic:t", "own too")

		sub := d.Subscribe(b, "topic:t", strict)
		d.Expect(sub, "1", "2")
		d.Expect(d.Subscribe(b, "topic:t", lossy), "own", "own too")
		d.Expect(d.Subscribe(b, "topic:t", agent.SubscribeOptions{Durable: "declared"}), "1", "own", "2", "own too")

		_, err := b.Subscribe(d.Ctx, "topic:other", strict)
		d.ExpectError(err, agent.ErrBusy)
		d.ExpectError(b.Unsubscribe(d.Ctx, "strict"), agent.ErrBusy)
		d.ExpectError(a.Unsubscribe(d.Ctx, "strict"), agent.ErrNobody)
		rig.Check(t, errors.Join(sub.Close(d.Ctx), b.Unsubscribe(d.Ctx, "strict")))
		d.SendText(a, "topic:t", "3", "4", "5")
	})
}

func TestADurableSubscriptionIsSharedByATokensInstances(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		handler, got := testbed.Collect()
		for range 2 {
			d.Subscribe(d.ConnectAs(testbed.Shared("shared"), nil), "topic:t", agent.SubscribeOptions{Durable: "d", Handler: handler})
		}
		d.SendText(d.Connect("a", nil), "topic:t", "1", "2", "3", "4")
		for range 4 {
			rig.Next(t, got)
		}
		if delivered := d.metric("mooring_queue_delivered_total", ""); delivered != 4 {
			t.Errorf("%v deliveries of 4 messages", delivered)
		}
	})
}

func TestADelayHoldsForNonDurableSubscribersToo(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a := d.Connect("a", nil)
		sub := d.Subscribe(a, "topic:t", agent.SubscribeOptions{})
		rig.Check(t, d.TrySend(a, "topic:t", &agent.Message{Body: []byte("never"), Delay: time.Hour}))
		rig.Check(t, d.TrySend(a, "topic:t", &agent.Message{Body: []byte("soon"), Delay: time.Millisecond}))
		d.Expect(sub, "soon")
	})
}

func TestTemporaryDestinationsTakeMessagesForTheirOwnerAlone(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		config := d.Config(&wire.Claims{Name: "cam", Send: []string{"nobody"}})
		config.Handlers = map[string]agent.Handler{"*": func(context.Context, *agent.Message) (*agent.Message, error) { return agent.Text("ok"), nil }}
		cam, a := d.ConnectWith(config), d.Connect("a", nil)
		replies := a.TemporaryQueue()
		receipt, err := a.Send(d.Ctx, "cam", &agent.Message{ReplyTo: replies})
		rig.Check(t, err)
		if m := d.Expect(d.Subscribe(a, replies, byClient), "ok"); m.CorrelationID != receipt.ID() {
			t.Errorf("correlation id %q, want %q", m.CorrelationID, receipt.ID())
		}
		news := a.TemporaryTopic()
		if _, err := cam.Subscribe(d.Ctx, news, byClient); !errors.Is(err, agent.ErrForbidden) {
			t.Errorf("another Agent subscribes to a temporary topic: %v", err)
		}
		sub := d.Subscribe(a, news, byClient)
		d.SendText(cam, news, "news")
		d.Expect(sub, "news")
		a.Close()
		d.ExpectError(d.TrySend(cam, replies, nil), agent.ErrNobody)
	})
}

func TestSelectorsBrowsingAndPurgingReachAnyDepth(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a := d.ConnectAs(testbed.Admin("admin"), nil)
		const depth = 20_000
		for i := range depth {
			_, err := a.Send(d.Ctx, "queue:q", &agent.Message{Body: []byte(strconv.Itoa(i)), Properties: map[string]any{"n": i}})
			rig.Check(t, err)
		}
		rig.Check(t, d.TrySend(a, "queue:q", &agent.Message{Body: []byte("urgent"), Priority: new(9)}))
		if got := d.Bodies(a, "queue:q", "n IS NULL OR n = 7 OR n = 19999"); !slices.Equal(got, []string{"urgent", "7", "19999"}) {
			t.Errorf("browsed %v", got)
		}
		sub := d.Subscribe(a, "queue:q", agent.SubscribeOptions{Selector: "n = 19999"})
		d.Expect(sub, "19999")

		_, err := a.Subscribe(d.Ctx, "queue:q", agent.SubscribeOptions{Selector: "n == 1"})
		if !errors.Is(err, agent.ErrSelector) || !strings.Contains(err.Error(), "column 3") {
			t.Errorf("a bad selector: %v", err)
		}
		_, err = a.DeleteQueue(d.Ctx, "queue:q")
		d.ExpectError(err, agent.ErrBusy)
		rig.Check(t, sub.Close(d.Ctx))
		if n, err := a.DeleteQueue(d.Ctx, "queue:q"); n != depth || err != nil {
			t.Errorf("DeleteQueue = %d, %v", n, err)
		}
		d.restart()
		for q, err := range a.Queues(d.Ctx) {
			t.Errorf("left over: %v, %v", q, err)
		}
	})
}

func TestABackupOfARunningGatewayRestores(t *testing.T) {
	d := embedded.start(t)
	a := d.ConnectAs(testbed.Admin("admin"), nil)
	d.SendText(a, "queue:q", "before")
	path, err := a.Backup(d.Ctx)
	rig.Check(t, err)
	d.SendText(a, "queue:q", "after")
	d.nodes[0].dir = path
	d.restart()
	d.SendText(a, "queue:q", "restored")
	d.ExpectStored(a, "queue:q", "before", "restored")
}
