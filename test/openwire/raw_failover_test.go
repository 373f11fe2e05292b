package openwire

import (
	"errors"
	"testing"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/testkit/openwirerig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

func TestASendThatIsRepeatedOnAnotherConnectionIsStoredOnce(t *testing.T) {
	aloneAndClustered(t, func(r *rawCase) {
		first := r.connectFailover("ID:a", false)
		plain := first.Text(jobs, "plain")
		composite := first.Text(openwirerig.Queue("jobs,audit"), "composite")
		r.Check(first.Do(plain))
		r.Check(first.Do(composite))

		second := r.connectFailover("ID:a", true)
		next := first.Text(jobs, "next")
		r.Check(second.Do(plain, composite))
		r.Check(second.Do(next))
		r.ExpectStored(r.Admin, "queue:jobs", "plain", "composite", "next")
		r.ExpectStored(r.Admin, "queue:audit", "composite")
	})
}

// The gateway numbers these itself, and starts again at 1 on each connection.
func TestNewWorkOnAnotherConnectionIsNotTakenForAResend(t *testing.T) {
	aloneAndClustered(t, func(r *rawCase) {
		for i, text := range []string{"first", "second"} {
			c := r.connectFailover("ID:a", i > 0)
			begin := c.Transaction(1, command.Begin)
			transacted := c.Text(jobs, text+" committed")
			transacted.Transaction = begin.ID
			r.Check(c.Do(begin, transacted, c.Transaction(1, command.Commit)))
			unannounced := c.Text(jobs, text+" sent")
			unannounced.Producer = &command.ProducerID{Connection: c.ID, Session: 9, Producer: 9}
			r.Check(c.Do(unannounced))
		}
		r.ExpectStored(r.Admin, "queue:jobs", "first committed", "first sent", "second committed", "second sent")
	})
}

func TestASequenceThatFallsOnOneConnectionIsNoResend(t *testing.T) {
	t.Parallel()
	r := startRaw(t)
	c := r.connectFailover("ID:a", false)
	first, overtaken, third := c.Text(jobs, "1"), c.Text(jobs, "2"), c.Text(jobs, "3")
	r.Check(c.Do(first, third, overtaken))
	r.ExpectStored(r.Admin, "queue:jobs", "1", "3", "2")
}

func TestAReconnectedConsumerKeepsItsMessagesUnderTheSameIDs(t *testing.T) {
	aloneAndClustered(t, func(r *rawCase) {
		r.SendText(r.Admin, "queue:jobs", "acknowledged late", "dropped as a duplicate", "unread")
		first := r.connectFailover("ID:a", false)
		r.Check(first.Do(first.Consumer(1, jobs, 10)))
		late := r.expect(first, 1, "acknowledged late")
		duplicate := r.expect(first, 1, "dropped as a duplicate")
		r.expect(first, 1, "unread")
		first.Conn.Close()

		// The client restores the consumer without a prefetch, and its rival must not get the messages meanwhile.
		rival := r.Subscribe(r.Admin, "queue:jobs", agent.SubscribeOptions{})
		second := r.connectFailover("ID:a", true)
		restored := second.Consumer(1, jobs, 0)
		r.Check(second.Do(restored))
		r.SendText(r.Admin, "queue:jobs", "new")
		r.Check(r.Expect(rival, "new").Ack(r.Ctx))
		r.Check(second.Do(&command.ConsumerControl{Consumer: restored.ID, Prefetch: 10}))
		again := r.expect(second, 1, "acknowledged late!", "dropped as a duplicate!")
		if got, want := again.Message.ID.Key(), duplicate.Message.ID.Key(); got != want {
			r.Errorf("the message came back as %s, want %s", got, want)
		}
		r.expect(second, 1, "unread!")

		poison := openwirerig.Ack(again, command.AckPoison)
		poison.Cause = &command.Exception{Class: "java.lang.Throwable", Text: "Suppressing duplicate delivery on connection, consumer 1"}
		r.Check(second.Do(openwirerig.Ack(late, command.AckStandard), poison))
		r.ExpectStored(r.Admin, "queue:jobs", "unread")
		r.ExpectStored(r.Admin, "queue:dead-letters", "dropped as a duplicate")
	})
}

func TestAReplayedDeadLetterIsANewMessageToTheClient(t *testing.T) {
	t.Parallel()
	r := startRaw(t)
	r.SendText(r.Admin, "queue:jobs", "mistaken")
	c := r.connectFailover("ID:a", false)
	r.Check(c.Do(c.Consumer(1, jobs, 10)))
	original := r.expect(c, 1, "mistaken")
	poison := openwirerig.Ack(original, command.AckPoison)
	poison.Cause = &command.Exception{Text: "Suppressing duplicate delivery on connection"}
	r.Check(c.Do(poison))
	r.ExpectStored(r.Admin, "queue:dead-letters", "mistaken")

	_, err := r.Admin.Replay(r.Ctx, "queue:jobs", "")
	r.Check(err)
	if replayed := r.expect(c, 1, "mistaken"); replayed.Message.ID.Key() == original.Message.ID.Key() {
		t.Error("the replayed message has its old producer and sequence, so the client would drop it again")
	}
}

func TestACommitFailsIfItsMessageHasGoneToAnotherConsumer(t *testing.T) {
	aloneAndClustered(t, func(r *rawCase) {
		r.SendText(r.Admin, "queue:jobs", "job")
		first := r.connectFailover("ID:a", false)
		r.Check(first.Do(first.Consumer(1, jobs, 10)))
		job := r.expect(first, 1, "job")
		first.Conn.Close()
		r.Expect(r.Subscribe(r.Admin, "queue:jobs", agent.SubscribeOptions{}), "job!")

		second := r.connectFailover("ID:a", true)
		begin := second.Transaction(1, command.Begin)
		ack := openwirerig.Ack(job, command.AckStandard)
		result := second.Text(openwirerig.Queue("results"), "done twice")
		ack.Transaction = begin.ID
		result.Transaction = begin.ID
		r.Check(second.Do(second.Consumer(1, jobs, 10), begin, result, ack))
		r.expectException(second.Do(second.Transaction(1, command.Commit)), "TransactionRolledBackException", "taken back")
		r.ExpectStored(r.Admin, "queue:results")
	}, func(s *server.Settings) { s.Queues.Grace = shortGrace })
}

func TestATemporaryQueueKeepsItsMessagesAcrossAReconnection(t *testing.T) {
	aloneAndClustered(t, func(r *rawCase) {
		first := r.connectFailover("ID:a", false)
		replies := first.TemporaryQueue(1)
		r.Check(first.Do(&command.DestinationInfo{Destination: replies}))
		first.Conn.Close()
		responder := r.connect("ID:b")
		r.Check(responder.Do(responder.Text(replies, "reply")))

		second := r.connectFailover("ID:a", true)
		r.Check(second.Do(&command.DestinationInfo{Destination: replies}, second.Consumer(1, replies, 10)))
		r.expect(second, 1, "reply")
		r.Check(second.LogOut())
		r.expectException(responder.Do(responder.Text(replies, "late")), "InvalidDestinationException", "has gone")
	})
}

func TestAPullGoesOnWhenTheClientDropsItsAnswer(t *testing.T) {
	t.Parallel()
	r := startRaw(t)
	r.SendText(r.Admin, "queue:jobs", "consumed", "in the open transaction", "new")
	first := r.connectFailover("ID:a", false)
	consumer := first.Consumer(1, jobs, 0)
	r.Check(first.Do(consumer))
	for _, text := range []string{"consumed", "in the open transaction"} {
		r.Check(first.Do(pullFor(consumer, 0)))
		r.expect(first, 1, text)
	}

	second := r.connectFailover("ID:a", true)
	r.Check(second.Do(consumer, pullFor(consumer, 0)))
	poison := openwirerig.Ack(r.expect(second, 1, "consumed!"), command.AckPoison)
	poison.Cause = &command.Exception{Text: "Suppressing duplicate delivery on connection"}
	r.Check(second.Do(poison))
	r.Check(second.Do(openwirerig.Ack(r.expect(second, 1, "in the open transaction!"), command.AckDelivered)))
	r.expect(second, 1, "new")
}

// The client still has 0 and 2 from its last connection, and acknowledges them as one range.
func TestARangeDoesNotConsumeWhatTheClientHasNotCounted(t *testing.T) {
	t.Parallel()
	r := startRaw(t)
	r.SendText(r.Admin, "queue:jobs", "0", "1", "2", "3", "4")
	c := r.connect("ID:a")
	r.Check(c.Do(c.Consumer(1, jobs, 10)))
	first, third, fifth := r.expect(c, 1, "0"), r.expect(c, 1, "1", "2"), r.expect(c, 1, "3", "4")
	commit := func(last *command.Dispatch, count int32) error {
		begin := c.Transaction(1, command.Begin)
		ack := openwirerig.Ack(last, command.AckStandard)
		ack.First = first.Message.ID
		ack.Count = count
		ack.Transaction = begin.ID
		return c.Do(begin, ack, c.Transaction(1, command.Commit))
	}
	r.expectException(commit(fifth, 3), "TransactionRolledBackException", "taken back")
	r.Check(commit(third, 2))
	r.ExpectStored(r.Admin, "queue:jobs", "1", "3", "4")
}

func TestOnlyARepeatedTransactionMustAcknowledge(t *testing.T) {
	t.Parallel()
	r := startRaw(t)
	c := r.connectFailover("ID:a", true)
	r.Check(c.Do(c.Consumer(1, jobs, 10)))
	send := func(text string) error {
		begin := c.Transaction(1, command.Begin)
		m := c.Text(openwirerig.Queue("results"), text)
		m.Transaction = begin.ID
		return c.Do(begin, m, c.Transaction(1, command.Commit))
	}
	r.expectException(send("repeated"), "TransactionRolledBackException", "may have been lost")
	r.Check(send("new"))

	c = r.connectFailover("ID:a", true)
	r.Check(c.Do(c.Consumer(1, jobs, 10)))
	r.Check(c.Write(new(command.KeepAlive)))
	r.Check(send("after a pause"))
	r.ExpectStored(r.Admin, "queue:results", "new", "after a pause")
}

func TestAGatewayThatIsCutOffFromItsClusterSendsFailoverClientsAway(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	var toNATS *rig.Proxy
	r := startRaw(t, testbed.Clustered(t, 2), func(s *server.Settings) {
		toNATS = rig.NewProxy(t, s.Cluster.NATS[0])
		s.Cluster.NATS = []string{toNATS.Addr()}
	})
	moving, staying := r.connectFailover("ID:moving", false), r.connect("ID:staying")
	toNATS.SetDown(true)
	rig.Eventually(t, "the gateway is not ready", func() bool { return r.Server.Ready() != nil })

	// An exception would reach the application. Without any answer, the client repeats the command elsewhere.
	expectClosedUnanswered := func(c *openwirerig.Client, next command.Command) {
		t.Helper()
		err := c.Do(next)
		if _, answered := errors.AsType[*command.Exception](err); err == nil || answered || len(c.Errors) > 0 {
			t.Errorf("got %v and %v, want the connection closed in silence", err, c.Errors)
		}
	}
	expectClosedUnanswered(moving, moving.Text(jobs, "a"))
	returning := openwirerig.New(r.Dial("openwire"), "ID:moving")
	login := returning.Login(r.token)
	login.Failover = true
	r.Check(returning.Greet())
	expectClosedUnanswered(returning, login)
	r.expectException(staying.Do(staying.Text(jobs, "a")), "ResourceAllocationException", "NATS")
}
