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
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

var byClient = agent.SubscribeOptions{Ack: agent.ClientAck}

func TestAMailboxKeepsMailForAnOfflineAgent(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		a := s.connect("a", nil)
		s.expectErr(s.trySend(a, "cam", nil), agent.ErrNobody)
		s.connect("cam", nil).Close()
		s.restart()
		s.send(a, "cam", "1")
		rig.Check(t, s.trySend(a, "cam", &agent.Message{Body: []byte("transient"), Transient: true}))
		s.send(a, "cam", "2")
		s.restart()
		handler, got := collect()
		s.connect("cam", handler)
		// A cluster keeps transient messages like any other.
		for _, want := range map[backing][]string{embedded: {"1", "2"}, clustered: {"1", "transient", "2"}}[on] {
			if m := rig.Next(t, got); m.Text() != want || m.Redelivered {
				t.Errorf("got %+v, want %q", m, want)
			}
		}

		temporary := s.connectWith(s.config(&wire.Claims{Name: "tool", Temporary: true}))
		s.send(a, temporary.Name(), "x")
		temporary.Close()
		s.expectErr(s.trySend(a, temporary.Name(), nil), agent.ErrNobody)
		s.expectErr(s.trySend(a, "tool", nil), agent.ErrNobody)
	})
}

func TestHeadersPropertiesAndBodiesArriveWhole(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		a := s.connect("a", nil)
		sub := s.subscribe(a, "queue:q", agent.SubscribeOptions{})
		pass := func(m *agent.Message, err error) *agent.Message {
			rig.Check(t, errors.Join(err, s.trySend(a, "queue:q", m)))
			m, err = sub.Receive(s.ctx)
			rig.Check(t, err)
			return m
		}
		receipt, err := a.Send(s.ctx, "queue:q", &agent.Message{
			Type: "bill", CorrelationID: "c", ReplyTo: "queue:r", Priority: new(0), TTL: time.Hour, From: "forged", Body: []byte("x"),
			Properties: map[string]any{"s": "é", "n": int8(-3), "u": uint(4), "f": float32(0.5), "b": false},
		})
		rig.Check(t, err)
		m := s.expect(sub, "x")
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
		var d durationpb.Duration
		m = pass(agent.Proto(durationpb.New(time.Minute)))
		if m.Proto(&d) != nil || d.Seconds != 60 {
			t.Errorf("proto: %v", &d)
		}
		s.expectErr(m.Proto(new(wire.Ping)), agent.ErrInvalid)

		for _, bad := range []*agent.Message{
			{Priority: new(10)}, {TTL: -1}, {Type: "\xff"}, {TTL: time.Second, Delay: time.Minute},
			{Properties: map[string]any{"p": struct{}{}}}, {Properties: map[string]any{"p": nil}}, {Properties: map[string]any{"p": []byte{1}}},
		} {
			s.expectErr(s.trySend(a, "queue:q", bad), agent.ErrInvalid)
		}
		s.expectErr(s.trySend(a, "queue:q", &agent.Message{Type: strings.Repeat("t", wire.MaxHeaders)}), agent.ErrTooLarge)
	})
}

func TestAFullQueueRefusesAndLeavesNoGap(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t, func(s *site) { s.queues.Declare = []queue.Declared{{Name: "queue:small*", MaxBytes: 100}} })
		a := s.connect("a", nil)
		a.SetOnline(false) // so that all four are in flight together
		var receipts []*agent.Receipt
		for _, body := range []string{"fits", strings.Repeat("x", 100), "would fit"} {
			receipt, err := a.Send(s.ctx, "queue:small", agent.Text(body))
			rig.Check(t, err)
			receipts = append(receipts, receipt)
		}
		elsewhere, err := a.Send(s.ctx, "queue:big", nil)
		rig.Check(t, err)
		a.SetOnline(true)
		rig.Check(t, errors.Join(receipts[0].Wait(s.ctx), elsewhere.Wait(s.ctx)))
		s.expectErr(receipts[1].Wait(s.ctx), agent.ErrQueueFull)
		s.expectErr(receipts[2].Wait(s.ctx), agent.ErrQueueFull)
		s.send(a, "queue:small", "afterwards")
		s.expectHolds(a, "queue:small", "fits", "afterwards")
	})
}

func TestTheLimitsOnAllQueuesTogether(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t, func(s *site) {
			s.queues.TotalMessages, s.queues.MaxQueues = 2, 2
			s.cluster.Partitions = 1 // between partitions they hold only after a beat
		})
		a := s.connect("a", nil)
		s.send(a, "queue:1", "x")
		s.send(a, "queue:2", "y")
		s.expectErr(s.trySend(a, "queue:2", nil), agent.ErrQueueFull)
		rig.Check(t, s.expect(s.subscribe(a, "queue:1", byClient), "x").Ack(s.ctx))
		s.expectErr(s.trySend(a, "queue:3", nil), agent.ErrQueueFull)
		s.send(a, "queue:2", "z")
	})
}

func TestAFullDiskRefusesSendsAndFailsReadinessWhileConsumersDrain(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		a := s.connect("a", nil)
		s.send(a, "queue:q", "1")
		s.disk.full.Store(true)
		s.expectErr(s.trySend(a, "queue:q", nil), agent.ErrDiskFull)
		if s.nodes[0].gateway.Ready() == nil || s.metric("mooring_gateway_disk_full", "") != float64(len(s.nodes)) {
			t.Error("the gateway is ready with a full disk")
		}
		rig.Check(t, s.expect(s.subscribe(a, "queue:q", byClient), "1").Ack(s.ctx))
		s.disk.full.Store(false)
		s.send(a, "queue:q", "2")
		rig.Check(t, s.nodes[0].gateway.Ready())
	})
}

func TestACutConsumerResumesWithoutRepeats(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		line := rig.NewLine(t, s.address)
		a := s.connect("a", nil)
		sub := s.subscribe(s.connect("b", nil, via(line)), "queue:q", byClient)
		s.send(a, "queue:q", "seen")
		s.expect(sub, "seen")
		line.Stall()
		s.send(a, "queue:q", "lost on the way")
		line.SetDown(true)
		rival := s.subscribe(a, "queue:q", byClient)
		s.restart()
		s.send(a, "queue:q", "new")
		s.expect(rival, "new") // not what the cut consumer still holds
		rig.Check(t, errors.Join(rival.Ack(s.ctx), rival.Close(s.ctx)))
		line.SetDown(false)
		s.expect(sub, "lost on the way")
		rig.Check(t, sub.Ack(s.ctx))
		s.expectHolds(a, "queue:q")
	})
}

func TestUnacknowledgedMessagesComeAgainMarkedAfterTheGrace(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t, func(s *site) { s.queues.Grace = 50 * time.Millisecond })
		line := rig.NewLine(t, s.address)
		a, b := s.connect("a", nil), s.connect("b", nil, via(line))
		s.send(a, "queue:q", "1", "2")
		tx := b.Begin()
		rig.Check(t, errors.Join(tx.Ack(s.expect(s.subscribe(b, "queue:q", byClient), "1", "2")), tx.Send("queue:out", nil)))
		line.SetDown(true)
		s.expect(s.subscribe(a, "queue:q", byClient), "1!", "2!")
		line.SetDown(false)
		s.expectErr(tx.Commit(s.ctx), agent.ErrRolledBack)
		s.expectHolds(a, "queue:out")
	})
}

func TestARestartedTerminalNeedNotWaitForItsOwnGrace(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		line := rig.NewLine(t, s.address)
		sub := s.subscribe(s.connect("cam", nil, via(line)), "cam", byClient)
		s.send(s.connect("a", nil), "cam", "1")
		s.expect(sub, "1")
		line.SetDown(true)
		s.expect(s.subscribe(s.connect("cam", nil), "cam", byClient), "1!")
	})
}

func TestOnlyWhatTheApplicationSawIsMarkedRedelivered(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		a := s.connect("a", nil)
		s.send(a, "queue:q", "1", "2", "3", "4")
		b := s.connect("b", nil)
		s.expect(s.subscribe(b, "queue:q", agent.SubscribeOptions{Ack: agent.DupsOK}), "1")
		b.Close()

		sub := s.subscribe(a, "queue:q", byClient)
		s.expect(sub, "2")
		sub.Recover()
		s.expect(sub, "2!", "3")
		rig.Check(t, sub.Close(s.ctx))
		_, err := sub.Receive(s.ctx)
		s.expectErr(err, agent.ErrClosed)
		s.expect(s.subscribe(a, "queue:q", byClient), "2!", "3!", "4")
	})
}

func TestPrefetchBoundsAConsumerButNotItsBatches(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		a := s.connect("a", nil)
		idle := s.subscribe(a, "queue:q", agent.SubscribeOptions{Prefetch: 2})
		s.send(a, "queue:q", "1", "2", "3", "4", "5", "6")
		batch := s.subscribe(a, "queue:q", agent.SubscribeOptions{Prefetch: 1, Ack: agent.ClientAck})
		s.expect(batch, "3", "4", "5", "6")
		rig.Check(t, batch.Ack(s.ctx))
		s.expectHolds(a, "queue:q", "1", "2")
		s.expect(idle, "1", "2")
	})
}

func TestAFailingMessageBecomesADeadLetterAndIsReplayed(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t, func(s *site) { s.queues.Tries = 3 })
		admin, counts := s.connect("admin", nil), make(chan int, 9)
		failing := s.subscribe(admin, "queue:q", agent.SubscribeOptions{Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
			counts <- m.Deliveries
			return nil, errors.New("no")
		}})
		s.send(admin, "queue:q", "poison")
		if got := []int{rig.Next(t, counts), rig.Next(t, counts), rig.Next(t, counts)}; !slices.Equal(got, []int{1, 2, 3}) {
			t.Errorf("delivery counts %v", got)
		}
		rig.Check(t, failing.Close(s.ctx))
		s.restart()
		s.expectHolds(admin, "queue:dead-letters", "poison")
		for _, c := range []struct {
			origin, selector string
			want             int
		}{{"queue:other", "", 0}, {"", "JMSPriority = 9", 0}, {"queue:q", "JMSPriority = 4", 1}} {
			if n, err := admin.Replay(s.ctx, c.origin, c.selector); n != c.want || err != nil {
				t.Errorf("Replay(%q, %q) = %d, %v", c.origin, c.selector, n, err)
			}
		}
		s.expectHolds(admin, "queue:dead-letters")
		sub := s.subscribe(admin, "queue:q", byClient)
		for _, body := range []string{"poison", "poison!", "poison!"} { // it has all its tries again
			s.expect(sub, body).Reject()
		}
		rig.Eventually(t, "it is a dead letter again", func() bool { return len(s.browse(admin, "queue:dead-letters", "")) == 1 })
	})
}

func TestATransactionIsAllOrNothing(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t, func(s *site) { s.queues.MaxMessages = 2 })
		a := s.connect("a", nil)
		s.send(a, "queue:in", "job")
		sub, tx := s.subscribe(a, "queue:in", byClient), a.Begin()
		work := func(body string, outputs int) {
			rig.Check(t, errors.Join(tx.Ack(s.expect(sub, body)), tx.Send("queue:audit", agent.Text("done"))))
			for i := range outputs {
				rig.Check(t, tx.Send("queue:out", agent.Text(strconv.Itoa(i))))
			}
		}
		work("job", 1)
		tx.Rollback()
		work("job!", 3)
		s.expectErr(tx.Commit(s.ctx), agent.ErrQueueFull)
		s.expectHolds(a, "queue:audit")
		work("job!", 2)
		rig.Check(t, tx.Commit(s.ctx))
		s.expectHolds(a, "queue:in")
		s.expectHolds(a, "queue:audit", "done")
		s.expectHolds(a, "queue:out", "0", "1")
	})
}

func TestDurableSubscriptions(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t, func(s *site) {
			s.queues.MaxMessages = 2
			s.queues.Declare = []queue.Declared{{Name: "durable:b:declared", Topic: "topic:t", MaxMessages: 9}}
		})
		a, b := s.connect("a", nil), s.connect("b", nil)
		strict := agent.SubscribeOptions{Durable: "strict", NoLocal: true}
		lossy := agent.SubscribeOptions{Durable: "lossy", DropOldest: true, Selector: "JMSType IS NULL"}
		rig.Check(t, errors.Join(s.subscribe(b, "topic:t", strict).Close(s.ctx), s.subscribe(b, "topic:t", lossy).Close(s.ctx)))
		s.restart()
		s.send(a, "topic:t", "1")
		s.send(b, "topic:t", "own")
		rig.Check(t, s.trySend(a, "topic:t", &agent.Message{Type: "typed", Body: []byte("2")}))
		s.expectErr(s.trySend(a, "topic:t", agent.Text("refused")), agent.ErrQueueFull)
		s.send(b, "topic:t", "own too")

		sub := s.subscribe(b, "topic:t", strict)
		s.expect(sub, "1", "2")
		s.expect(s.subscribe(b, "topic:t", lossy), "own", "own too")
		s.expect(s.subscribe(b, "topic:t", agent.SubscribeOptions{Durable: "declared"}), "1", "own", "2", "own too")

		_, err := b.Subscribe(s.ctx, "topic:other", strict)
		s.expectErr(err, agent.ErrBusy)
		s.expectErr(b.Unsubscribe(s.ctx, "strict"), agent.ErrBusy)
		s.expectErr(a.Unsubscribe(s.ctx, "strict"), agent.ErrNobody)
		rig.Check(t, errors.Join(sub.Close(s.ctx), b.Unsubscribe(s.ctx, "strict")))
		s.send(a, "topic:t", "3", "4", "5")
	})
}

func TestADurableSubscriptionIsSharedByATokensInstances(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		handler, got := collect()
		for range 2 {
			s.subscribe(s.connect("shared", nil), "topic:t", agent.SubscribeOptions{Durable: "d", Handler: handler})
		}
		s.send(s.connect("a", nil), "topic:t", "1", "2", "3", "4")
		for range 4 {
			rig.Next(t, got)
		}
		if delivered := s.metric("mooring_queue_delivered_total", ""); delivered != 4 {
			t.Errorf("%v deliveries of 4 messages", delivered)
		}
	})
}

func TestADelayHoldsForLiveSubscribersToo(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		a := s.connect("a", nil)
		sub := s.subscribe(a, "topic:t", agent.SubscribeOptions{})
		rig.Check(t, s.trySend(a, "topic:t", &agent.Message{Body: []byte("never"), Delay: time.Hour}))
		rig.Check(t, s.trySend(a, "topic:t", &agent.Message{Body: []byte("soon"), Delay: time.Millisecond}))
		s.expect(sub, "soon")
	})
}

func TestTemporaryDestinationsTakeMessagesForTheirOwnerAlone(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		config := s.config(&wire.Claims{Name: "cam", Send: []string{"nobody"}})
		config.Handlers = map[string]agent.Handler{"*": func(context.Context, *agent.Message) (*agent.Message, error) { return agent.Text("ok"), nil }}
		cam, a := s.connectWith(config), s.connect("a", nil)
		replies := a.TemporaryQueue()
		receipt, err := a.Send(s.ctx, "cam", &agent.Message{ReplyTo: replies})
		rig.Check(t, err)
		if m := s.expect(s.subscribe(a, replies, byClient), "ok"); m.CorrelationID != receipt.ID() {
			t.Errorf("correlation id %q, want %q", m.CorrelationID, receipt.ID())
		}
		news := a.TemporaryTopic()
		if _, err := cam.Subscribe(s.ctx, news, byClient); !errors.Is(err, agent.ErrForbidden) {
			t.Errorf("another Agent subscribes to a temporary topic: %v", err)
		}
		sub := s.subscribe(a, news, byClient)
		s.send(cam, news, "news")
		s.expect(sub, "news")
		a.Close()
		s.expectErr(s.trySend(cam, replies, nil), agent.ErrNobody)
	})
}

func TestSelectorsBrowsingAndPurgingReachAnyDepth(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		a := s.connect("admin", nil)
		const depth = 20_000
		for i := range depth {
			_, err := a.Send(s.ctx, "queue:q", &agent.Message{Body: []byte(strconv.Itoa(i)), Properties: map[string]any{"n": i}})
			rig.Check(t, err)
		}
		rig.Check(t, s.trySend(a, "queue:q", &agent.Message{Body: []byte("urgent"), Priority: new(9)}))
		if got := s.browse(a, "queue:q", "n IS NULL OR n = 7 OR n = 19999"); !slices.Equal(got, []string{"urgent", "7", "19999"}) {
			t.Errorf("browsed %v", got)
		}
		sub := s.subscribe(a, "queue:q", agent.SubscribeOptions{Selector: "n = 19999"})
		s.expect(sub, "19999")

		_, err := a.Subscribe(s.ctx, "queue:q", agent.SubscribeOptions{Selector: "n == 1"})
		if !errors.Is(err, agent.ErrSelector) || !strings.Contains(err.Error(), "column 3") {
			t.Errorf("a bad selector: %v", err)
		}
		_, err = a.DeleteQueue(s.ctx, "queue:q")
		s.expectErr(err, agent.ErrBusy)
		rig.Check(t, sub.Close(s.ctx))
		if n, err := a.DeleteQueue(s.ctx, "queue:q"); n != depth || err != nil {
			t.Errorf("DeleteQueue = %d, %v", n, err)
		}
		s.restart()
		for q, err := range a.Queues(s.ctx) {
			t.Errorf("left over: %v, %v", q, err)
		}
	})
}

func TestABackupOfARunningGatewayRestores(t *testing.T) {
	s := embedded.newSite(t)
	a := s.connect("admin", nil)
	s.send(a, "queue:q", "before")
	path, err := a.Backup(s.ctx)
	rig.Check(t, err)
	s.send(a, "queue:q", "after")
	s.nodes[0].dir = path
	s.restart()
	s.send(a, "queue:q", "restored")
	s.expectHolds(a, "queue:q", "before", "restored")
}
