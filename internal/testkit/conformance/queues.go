package conformance

import (
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

// queueCases are about persistent messages in queues.
var queueCases = []testCase{
	{name: "a receipt means stored across a restart", needs: Queues, run: receiptMeansStored},
	{
		name: "a full queue gives no receipt", needs: Queues, run: fullQueueRefuses,
		configure: func(c *server.Settings) { c.Queues.MaxMessages = 1 },
	},
	{name: "order is kept in both directions", needs: Queues, run: orderIsKept},
	{
		name: "a cut brings redelivery", needs: Queues, run: cutBringsRedelivery,
		// Some protocols could resume within the grace, so the gateway waits for them.
		configure: func(c *server.Settings) { c.Queues.Grace = time.Millisecond },
	},
	{
		name: "rejects end in the dead letters", needs: Queues | Rejects, run: rejectsEndInDeadLetters,
		configure: func(c *server.Settings) { c.Queues.Tries = 2 },
	},
	{name: "prefetch leaves the rest to others", needs: Queues | Prefetch, run: prefetchBoundsAConsumer},
	{name: "a selector leaves the rest in the queue", needs: Queues | Selectors, run: selectorFiltersAQueue},
	{
		name: "a body over the limit is refused", needs: Queues, run: bodyLimitHolds,
		configure: func(c *server.Settings) { c.Gateway.MaxBody = maxBody },
	},
	{name: "headers cross to and from a Go Agent", needs: Queues | Headers, run: headersCross},
	{name: "a transaction is all or nothing", needs: Queues | Transactions, run: transactionIsAtomic},
}

const maxBody = 1000

func receiptMeansStored(f *fixture) {
	client := f.messenger(f.login())
	f.Check(client.Send("queue:q", agent.Text("first")))
	f.ExpectStored(f.Admin, "queue:q", "first") // There is no wait: the receipt came after the write.
	f.Check(client.Send("queue:q", agent.Text("second")))
	client.Close()
	f.Restart()

	client = f.messenger(f.login())
	source := f.subscribe(client, "queue:q", SubscribeOptions{})
	f.Check(f.expect(source, "first").Ack())
	client.Close()
	f.Restart()
	f.ExpectStored(f.Admin, "queue:q", "second") // An acknowledgement is as lasting as a message.
}

func fullQueueRefuses(f *fixture) {
	client := f.messenger(f.login())
	f.Check(client.Send("queue:q", agent.Text("fits")))
	f.ExpectError(client.Send("queue:q", agent.Text("one too many")), agent.ErrQueueFull)
	f.ExpectStored(f.Admin, "queue:q", "fits")
}

func orderIsKept(f *fixture) {
	const count = 100
	var bodies []string
	var messages []*agent.Message
	for i := range count {
		bodies = append(bodies, strconv.Itoa(i))
		messages = append(messages, agent.Text(bodies[i]))
	}
	client := f.messenger(f.login())
	f.Check(client.SendAll("queue:up", messages))
	f.Expect(f.Subscribe(f.Admin, "queue:up", agent.SubscribeOptions{}), bodies...)

	source := f.subscribe(client, "queue:down", SubscribeOptions{})
	for _, m := range messages {
		rig.Must(f.Admin.Send(f.Ctx, "queue:down", m))
	}
	for _, body := range bodies {
		f.Check(f.expect(source, body).Ack())
	}
	f.ExpectStored(f.Admin, "queue:down")
}

func cutBringsRedelivery(f *fixture) {
	f.SendText(f.Admin, "queue:q", "acknowledged", "unacknowledged")
	login := f.login()
	proxy := rig.NewProxy(f, login.Address)
	login.Address = proxy.Addr()
	source := f.subscribe(f.messenger(login), "queue:q", SubscribeOptions{})
	f.Check(f.expect(source, "acknowledged").Ack())
	f.expect(source, "unacknowledged")
	proxy.SetDown(true)

	source = f.subscribe(f.messenger(f.login()), "queue:q", SubscribeOptions{})
	f.Check(f.expect(source, "unacknowledged!").Ack())
	f.ExpectStored(f.Admin, "queue:q")
}

func rejectsEndInDeadLetters(f *fixture) {
	f.SendText(f.Admin, "queue:q", "poison")
	source := f.subscribe(f.messenger(f.login()), "queue:q", SubscribeOptions{})
	f.Check(f.expect(source, "poison").Reject())
	f.Check(f.expect(source, "poison!").Reject())
	dead := f.Receive(f.Subscribe(f.Admin, "queue:dead-letters", agent.SubscribeOptions{}))
	if dead.Text() != "poison" || dead.Origin != "queue:q" {
		f.Errorf("the dead letter is %+v", dead)
	}
	f.ExpectStored(f.Admin, "queue:q")
}

func prefetchBoundsAConsumer(f *fixture) {
	source := f.subscribe(f.messenger(f.login()), "queue:q", SubscribeOptions{Prefetch: 2})
	f.SendText(f.Admin, "queue:q", "1", "2", "3", "4")
	rival := f.Subscribe(f.Admin, "queue:q", agent.SubscribeOptions{})
	f.Expect(rival, "3", "4")
	f.Check(rival.Close(f.Ctx))

	f.SendText(f.Admin, "queue:q", "5")
	for _, body := range []string{"1", "2", "5"} { // Acknowledging makes way for more.
		f.Check(f.expect(source, body).Ack())
	}
}

// withSpeed returns a message whose body and whose property "speed" are both the number.
func withSpeed(speed int) *agent.Message {
	m := agent.Text(strconv.Itoa(speed))
	m.Properties = map[string]any{"speed": speed}
	return m
}

func selectorFiltersAQueue(f *fixture) {
	for _, speed := range []int{50, 90, 80, 100} {
		f.Send(f.Admin, "queue:q", withSpeed(speed))
	}
	client := f.messenger(f.login())
	source := f.subscribe(client, "queue:q", SubscribeOptions{Selector: "speed > 80"})
	for _, body := range []string{"90", "100"} {
		f.Check(f.expect(source, body).Ack())
	}
	f.ExpectStored(f.Admin, "queue:q", "50", "80")

	_, err := client.Subscribe("queue:q", SubscribeOptions{Selector: "speed > > 80"})
	f.ExpectError(err, agent.ErrSelector)
}

func bodyLimitHolds(f *fixture) {
	largest := strings.Repeat("x", maxBody)
	client := f.messenger(f.login())
	f.Check(client.Send("queue:q", agent.Text(largest)))
	f.expect(f.subscribe(client, "queue:q", SubscribeOptions{}), largest)
	f.ExpectError(client.Send("queue:q", agent.Text(largest+"x")), agent.ErrTooLarge)
	f.ExpectStored(f.Admin, "queue:q", largest)
}

func headersCross(f *fixture) {
	sent := &agent.Message{
		Type: "order", Body: []byte("größer"), Kind: agent.TextBody,
		CorrelationID: "c-1", ReplyTo: "queue:replies", Properties: map[string]any{"colour": "grün"},
	}
	check := func(got *agent.Message, from string) {
		f.Helper()
		same := got.Text() == sent.Text() && got.Type == sent.Type && got.CorrelationID == sent.CorrelationID &&
			got.ReplyTo == sent.ReplyTo && got.Properties["colour"] == sent.Properties["colour"]
		if !same || got.From != from {
			f.Errorf("received %+v, want %+v from %s", got, sent, from)
		}
	}
	client := f.messenger(f.login())
	f.Check(client.Send("queue:up", sent))
	check(f.Receive(f.Subscribe(f.Admin, "queue:up", agent.SubscribeOptions{})), f.frontEnd.Name)

	f.Send(f.Admin, "queue:down", sent)
	check(f.expect(f.subscribe(client, "queue:down", SubscribeOptions{}), sent.Text()).Message(), adminName)
}

func transactionIsAtomic(f *fixture) {
	f.SendText(f.Admin, "queue:in", "job")
	// work has a new client take the job and pass it on to the destinations, and leaves that transaction open.
	work := func(body string, destinations ...string) (Messenger, Transaction) {
		client := f.messenger(f.login())
		job := f.expect(f.subscribe(client, "queue:in", SubscribeOptions{}), body)
		tx, err := as[Transactor](f, client).Begin()
		f.Check(err)
		f.Check(tx.Ack(job))
		for _, to := range destinations {
			f.Check(tx.Send(to, agent.Text("done")))
		}
		return client, tx
	}
	expectNoEffect := func() {
		f.Helper()
		f.ExpectStored(f.Admin, "queue:left")
		// A job that waits for its redelivery is not shown by Browse, but it is counted.
		if held := f.Queue(f.Admin, "queue:in").GetMessages(); held != 1 {
			f.Fatalf("queue:in holds %d messages, want the job", held)
		}
	}

	client, tx := work("job", "queue:left")
	expectNoEffect()
	f.Check(tx.Abort())
	client.Close()
	expectNoEffect()

	client, tx = work("job!", "queue:left", "never-connected")
	f.ExpectError(tx.Commit(), agent.ErrNobody)
	client.Close()
	expectNoEffect()

	_, tx = work("job!", "queue:left", "queue:right")
	f.Check(tx.Commit())
	f.ExpectStored(f.Admin, "queue:in")
	f.ExpectStored(f.Admin, "queue:left", "done")
	f.ExpectStored(f.Admin, "queue:right", "done")
}
