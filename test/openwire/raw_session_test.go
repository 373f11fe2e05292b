package openwire

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/testkit/openwirerig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

const shortGrace = 10 * time.Millisecond

func TestALateReplyDoesNotBringADeletedQueueBack(t *testing.T) {
	aloneAndClustered(t, func(r *rawCase) {
		owner, responder := r.connect("ID:owner"), r.connect("ID:responder")
		replies := owner.TemporaryQueue(1)
		r.Check(owner.Do(&command.DestinationInfo{Destination: replies}))
		r.expectException(responder.Do(&command.DestinationInfo{Destination: replies, Remove: true}), "InvalidDestinationException", "its own connection")
		r.Check(responder.Do(responder.Text(replies, "in time")))
		r.Check(owner.Do(&command.DestinationInfo{Destination: replies, Remove: true}))
		r.expectException(responder.Do(responder.Text(replies, "late")), "InvalidDestinationException", "deleted")

		// A worker's transaction must not fail because its caller has given up.
		begin := responder.Transaction(1, command.Begin)
		reply, result := responder.Text(replies, "late"), responder.Text(jobs, "result")
		reply.Transaction = begin.ID
		result.Transaction = begin.ID
		r.Check(responder.Do(begin, reply, result, responder.Transaction(1, command.Commit)))
		r.ExpectStored(r.Admin, "queue:jobs", "result")
	})
}

// A pool's threads share one connection, each with a JMS session of its own.
func TestARefusedCommitDoesNotFailTheNext(t *testing.T) {
	aloneAndClustered(t, func(r *rawCase) {
		c := r.connect("ID:a")
		for number, to := range []*command.Destination{openwirerig.Queue("mooring://never-connected"), jobs} {
			begin := c.Transaction(int64(number), command.Begin)
			m := c.Text(to, "work")
			m.Transaction = begin.ID
			r.Check(c.Do(begin, m))
		}
		results := c.DoEach(c.Transaction(0, command.Commit), c.Transaction(1, command.Commit))
		r.expectException(results[0], "TransactionRolledBackException", "no mailbox")
		r.Check(results[1])
		r.ExpectStored(r.Admin, "queue:jobs", "work")
	})
}

func TestAPullThatDoesNotWaitFindsAMatchDeepInABacklog(t *testing.T) {
	aloneAndClustered(t, func(r *rawCase) {
		for range 5000 { // That takes the search several turns.
			rig.Must(r.Admin.Send(r.Ctx, "queue:jobs", agent.Text("other")))
		}
		wanted := agent.Text("wanted")
		wanted.Type = "rare"
		r.Send(r.Admin, "queue:jobs", wanted)
		c := r.connect("ID:a")
		consumer := c.Consumer(1, jobs, 0)
		consumer.Selector = "JMSType LIKE '%are'"
		r.Check(c.Do(consumer, pullFor(consumer, -1)))
		r.expect(c, 1, "wanted")
		r.Check(c.Do(pullFor(consumer, -1)))
		r.expect(c, 1, "")

		r.Send(r.Admin, "queue:jobs", wanted)
		if held := r.Queue(r.Admin, "queue:jobs").Unacknowledged; held != 1 {
			r.Errorf("the consumer holds %d messages, and has asked for 1", held)
		}
	})
}

// The client reads its socket whatever its application does, so only the prefetch keeps its memory bounded.
func TestATopicSendsNoMoreThanThePrefetch(t *testing.T) {
	t.Parallel()
	r := startRaw(t)
	c := r.connect("ID:a")
	r.Check(c.Do(c.Consumer(1, alarms, 2), c.Consumer(2, alarms, 10)))
	r.SendText(r.Admin, "topic:alarms", "1", "2", "3", "4", "5")
	r.expect(c, 2, "1", "2", "3", "4", "5")
	first := r.expect(c, 1, "1")
	second := r.expect(c, 1, "2")
	expectUnread := func(want int) {
		t.Helper()
		r.Check(c.Do(&command.SessionInfo{}))
		if got := c.Unread(1); got != want {
			t.Fatalf("%d further messages have come, want %d", got, want)
		}
	}
	expectUnread(0)
	r.Check(c.Do(openwirerig.Ack(first, command.AckStandard)))
	expectUnread(1)
	r.Check(c.Do(openwirerig.Ack(second, command.AckDelivered)))
	expectUnread(2)
	r.expect(c, 1, "3", "4")
}

func TestRequestsToAConsumerWithoutRoomAreRefusedPastALimit(t *testing.T) {
	t.Parallel()
	r := startRaw(t)
	c := r.connect("ID:a")
	consumer := c.Consumer(1, jobs, 0)
	r.Check(c.Do(consumer))
	results := make(chan error, 3)
	for range cap(results) {
		wait := r.StartRequest(r.Admin, "queue:jobs", agent.Text(strings.Repeat("x", 600<<10)))
		go func() {
			_, err := wait()
			results <- err
		}()
	}
	r.ExpectError(rig.Next(t, results), agent.ErrBusy)
	r.Check(c.Do(&command.Remove{ID: consumer.ID}))
	r.ExpectError(rig.Next(t, results), agent.ErrLeft)
	r.ExpectError(rig.Next(t, results), agent.ErrLeft)
}

func TestAReplyOnAnotherConnectionIsRefused(t *testing.T) {
	t.Parallel()
	r := startRaw(t)
	c, other := r.connect("ID:a"), r.connect("ID:b")
	r.Check(c.Do(c.Consumer(1, jobs, 10)))
	wait := r.StartRequest(r.Admin, "queue:jobs", agent.Text("question"))
	replyTo := r.expect(c, 1, "question").Message.ReplyTo
	r.expectException(other.Do(other.Text(replyTo, "forged")), "InvalidDestinationException", "the connection that got the request")
	r.Check(c.Do(c.Text(replyTo, "answer")))
	r.ExpectBody(rig.Must(wait()), "answer")
}

func TestRedeliveriesInTheClientCountAfterItHasGone(t *testing.T) {
	aloneAndClustered(t, func(r *rawCase) {
		r.SendText(r.Admin, "queue:jobs", "job")
		c := r.connect("ID:a")
		r.Check(c.Do(c.Consumer(1, jobs, 10)))
		job := r.expect(c, 1, "job")
		r.Check(c.Do(openwirerig.Ack(job, command.AckRedelivered), openwirerig.Ack(job, command.AckRedelivered)))
		r.Check(c.LogOut())
		c = r.connect("ID:b")
		r.Check(c.Do(c.Consumer(1, jobs, 10)))
		if got := r.expect(c, 1, "job!").Redeliveries; got != 3 {
			r.Errorf("it counts %d redeliveries, want 3", got)
		}
	})
}

func TestUnsubscribingDeletesABacklogOfSeveralPages(t *testing.T) {
	t.Parallel()
	r := startRaw(t)
	c := r.connect("ID:a")
	consumer := c.Consumer(1, alarms, 0)
	consumer.Subscription = "archive"
	r.Check(c.Do(consumer))
	r.Check(c.Do(&command.Remove{ID: consumer.ID}))
	for range 20_000 {
		rig.Must(r.Admin.Send(r.Ctx, "topic:alarms", agent.Text("old")))
	}
	r.SendText(r.Admin, "topic:alarms", "last")
	const durable = "durable:java:archive@ID%3Aa"
	if r.Queue(r.Admin, durable).GetMessages() == 0 {
		t.Fatal("the subscription has stored nothing")
	}
	r.Check(c.Do(&command.RemoveSubscription{Name: "archive"}))
	if left := r.Queue(r.Admin, durable); left != nil {
		t.Errorf("it is still there: %v", left)
	}
}

func TestAClientIDIsFreeOnceItsGatewayHasStopped(t *testing.T) {
	aloneAndClustered(t, func(r *rawCase) {
		r.connect("ID:holder")
		logIn := func() error {
			c := openwirerig.New(r.next.Dial("openwire"), "ID:rival")
			defer c.Conn.Close()
			login := c.Login(r.token)
			login.ClientID = "ID:holder"
			r.Check(c.Greet())
			return c.Do(login)
		}
		r.expectException(logIn(), "InvalidClientIDException", "in use")
		r.Restart()
		rig.Eventually(r, "the client id is free", func() bool { return logIn() == nil })
	})
}

func TestAClientCanLogInAgainOnTheSameSocket(t *testing.T) {
	t.Parallel()
	r := startRaw(t)
	r.SendText(r.Admin, "queue:jobs", "job")
	c := r.connect("ID:a")
	r.Check(c.Do(c.Consumer(1, jobs, 10)))
	r.expect(c, 1, "job")
	r.Check(c.Do(&command.Remove{ID: &command.ConnectionID{Value: c.ID}, LastDelivered: command.NoneDelivered}, c.Login(r.token), c.Consumer(1, jobs, 10)))
	r.expect(c, 1, "job")
	r.AwaitMetric("mooring_openwire_connections", 1)
}

func TestOldReplyTosAreWithdrawnFromAClient(t *testing.T) {
	t.Parallel()
	r := startRaw(t)
	c := r.connect("ID:a")
	advisories := c.Consumer(2, openwirerig.Topic("ActiveMQ.Advisory.TempQueue,ActiveMQ.Advisory.TempTopic"), 1000)
	const count = 9000
	r.Check(c.Do(advisories, c.Consumer(1, jobs, count)))
	for i := range count {
		m := agent.Text("request")
		m.ReplyTo = fmt.Sprintf("queue:caller/~%016x/1", i)
		rig.Must(r.Admin.Send(r.Ctx, "queue:jobs", m))
	}
	known := make(map[string]bool)
	for range count {
		request := r.expect(c, 1, "request")
		for !known[request.Message.ReplyTo.Name] {
			if c.Unread(2) == 0 {
				t.Fatalf("the request came before the advisory about %s", request.Message.ReplyTo.Name)
			}
			advisory := rig.Must(c.Receive(2)).Message.Attached.(*command.DestinationInfo)
			known[advisory.Destination.Name] = true
			if advisory.Remove {
				delete(known, advisory.Destination.Name)
			}
		}
	}
	if len(known) < 4096 || len(known) > 8192 {
		t.Errorf("the client is left with %d temporary destinations, want 4096 to 8192", len(known))
	}
}

func TestEachLimitOfAConnectionIsRefusedWithItsRemedy(t *testing.T) {
	t.Parallel()
	r := startRaw(t)
	for what, limit := range map[string]struct {
		count int
		make  func(c *openwirerig.Client, i int) command.Command
	}{
		"producers": {16384, func(c *openwirerig.Client, i int) command.Command {
			return &command.ProducerInfo{ID: &command.ProducerID{Connection: c.ID, Producer: int64(i)}}
		}},
		"open transactions": {4096, func(c *openwirerig.Client, i int) command.Command { return c.Transaction(int64(i), command.Begin) }},
		"subscriptions":     {4096, func(c *openwirerig.Client, i int) command.Command { return c.Consumer(int64(i), alarms, 1) }},
		"temporary queues": {256, func(c *openwirerig.Client, i int) command.Command {
			return &command.DestinationInfo{Destination: c.TemporaryQueue(i)}
		}},
		"temporary destinations": {1024, func(c *openwirerig.Client, i int) command.Command {
			return &command.DestinationInfo{Destination: &command.Destination{Kind: command.TypeTemporaryTopic, Name: c.TemporaryQueue(i).Name}}
		}},
	} {
		c := r.connect("ID:" + what)
		var commands []command.Command
		for i := range limit.count {
			commands = append(commands, limit.make(c, i))
		}
		r.Check(c.Do(commands...))
		r.expectException(c.Do(limit.make(c, limit.count)), "ResourceAllocationException", strconv.Itoa(limit.count)+" "+what)
		r.Check(c.LogOut())
	}
}

func TestConnectionsThatNeverLogInMakeWayForOthers(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := startRaw(t)
	oldest := openwirerig.New(r.Dial("openwire"), "ID:oldest")
	r.Check(oldest.Greet())
	for range 4095 {
		r.Check(openwirerig.New(r.Dial("openwire"), "ID:idle").Greet())
	}
	r.connect("ID:newcomer")
	r.expectException(oldest.AwaitClose(), "JMSException", "waiting to log in")
}

func TestAClientThatIsNotServedIsToldWhy(t *testing.T) {
	t.Parallel()
	r := startRaw(t)
	dial := func() *openwirerig.Client { return openwirerig.New(r.Dial("openwire"), "ID:a") }

	c := dial()
	rig.Must(io.WriteString(c.Conn, "CONNECT\n\n\x00"))
	r.expectException(c.AwaitClose(), "JMSException", "check its port")

	c = dial()
	r.Check(c.Greet())
	r.Check(c.Write(c.Text(jobs, "anonymous")))
	r.expectException(c.AwaitClose(), "JMSException", "before the login")

	c = dial()
	r.Check(c.Write(&command.WireFormat{Version: 9}))
	r.expectException(c.Do(c.Login(r.token)), "JMSException", "OpenWire 9")

	c = dial()
	r.Check(c.Write(&command.WireFormat{Version: 12, ProviderVersion: "6.0.1"}))
	r.Check(c.Do(c.Login(r.token)))
	r.expectException(c.Do(c.Text(nil, "nowhere")), "jakarta.jms.InvalidDestinationException", "missing")
	r.ExpectStored(r.Admin, "queue:jobs")
}

// The client sends its token only after the gateway's greeting, so it must not get one.
func TestAClientWithoutTLSIsNotGreetedOnATLSPort(t *testing.T) {
	t.Parallel()
	r := startRaw(t, func(s *server.Settings) { s.OpenWire.TLS = true })
	c := openwirerig.New(r.Dial("openwire"), "ID:a")
	r.Check(c.Write(&command.WireFormat{Version: command.LatestVersion}))
	if first := rig.Must(c.Read()); first.Type() != command.TypeConnectionError {
		t.Fatalf("the gateway sent %+v", first)
	}
	r.expectException(c.AwaitClose(), "SecurityException", "ssl: URL")
	rig.Eventually(t, "the gateway logs the remedy", func() bool { return r.Logs.Count("ssl: URL") == 1 })
}

func TestAClientThatHasNotLoggedInCannotPileUpAnswers(t *testing.T) {
	t.Parallel()
	r := startRaw(t)
	c := openwirerig.New(r.Dial("openwire"), "ID:a")
	r.Check(c.Greet())
	pings := slices.Repeat([]command.Command{&command.KeepAlive{Header: command.Header{ResponseRequired: true}}}, 10_000)
	const rounds = 200 // That makes 20 MB of answers, and the sockets' own buffers hold far less.
	for range rounds {
		_ = c.Write(pings...) // It fails once the connection is closed.
	}
	for range rounds * len(pings) {
		if _, err := c.Read(); err != nil {
			return
		}
	}
	t.Error("the gateway has kept every answer")
}

// The Go library refuses such values itself, so this Agent sends its own encoding.
func TestABodyThatNestsTooDeeplyReachesJavaAsBytes(t *testing.T) {
	t.Parallel()
	r := startRaw(t)
	c := r.connect("ID:a")
	r.Check(c.Do(c.Consumer(1, jobs, 100)))
	value := new(wire.Value)
	for depth := 1; depth <= wire.MaxNesting+1; depth++ {
		value = &wire.Value{Kind: &wire.Value_List{List: &wire.StreamBody{Values: []*wire.Value{value}}}}
		body := codec.Encode(&wire.StreamBody{Values: []*wire.Value{value}})
		r.Send(r.Admin, "queue:jobs", &agent.Message{Kind: agent.StreamBody, Body: body})
		if kind := rig.Must(c.Receive(1)).Message.Kind; (kind == command.TypeBytesMessage) != (depth > wire.MaxNesting) {
			t.Fatalf("at depth %d the message has the type %d", depth, kind)
		}
	}
}
