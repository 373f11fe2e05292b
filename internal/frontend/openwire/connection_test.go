package openwire

import (
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/testkit/openwirerig"
	"github.com/mooring/mooring/internal/testkit/pipes"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

var key = token.NewKey()

func issue(who string) string { return rig.Must(key.Issue(&wire.Claims{Name: who}, time.Now())).Text() }

// withGateway runs a test against a gateway that has a fake clock. dial returns a client that has sent nothing.
func withGateway(t *testing.T, test func(t *testing.T, dial func(id string) *openwirerig.Client)) {
	synctest.Test(t, func(t *testing.T) {
		settings := gateway.DefaultSettings()
		settings.TLS = false
		settings.Park = false // A poller would stop the fake clock.
		g := rig.Must(gateway.New(gateway.Options{
			Settings: settings, Queues: queue.DefaultSettings(), Key: key, Listener: pipes.Listen(), Store: pipes.NullStore{},
		}))
		listener := pipes.Listen()
		g.AddListener(Listener(listener, g.Broker, nil, slog.New(slog.DiscardHandler), nil))
		var running sync.WaitGroup
		running.Go(func() { _ = g.Run(t.Context()) })
		t.Cleanup(running.Wait)
		test(t, func(id string) *openwirerig.Client {
			conn := listener.Dial()
			t.Cleanup(func() { conn.Close() })
			return openwirerig.New(conn, id)
		})
	})
}

func TestASilentClientIsKeptAliveAndThenClosed(t *testing.T) {
	withGateway(t, func(t *testing.T, dial func(string) *openwirerig.Client) {
		c := dial("ID:a")
		rig.Check(t, c.Write(&command.WireFormat{Version: command.LatestVersion, Inactivity: 6 * time.Second}))
		rig.Check(t, c.Do(c.Login(issue("client"))))
		began := time.Now()
		for heard := began; len(c.Errors) == 0; heard = time.Now() {
			rig.Must(c.Read())
			if gap := time.Since(heard); gap >= 6*time.Second {
				t.Fatalf("the gateway was silent for %v, after which the client gives up", gap)
			}
		}
		if took := time.Since(began); took < 16*time.Second || took > 18*time.Second || !strings.Contains(c.Errors[0].Text, "sent nothing") {
			t.Errorf("closed after %v with %v, want 6 s and the initial delay", took, c.Errors[0])
		}
	})
}

func TestARefusedClientGetsAnswersUntilItIsClosed(t *testing.T) {
	withGateway(t, func(t *testing.T, dial func(string) *openwirerig.Client) {
		c := dial("ID:a")
		began := time.Now()
		if c.LogIn("guest") == nil || c.Do(c.Login(issue("client"))) == nil || c.Do(c.Text(openwirerig.Queue("q"), "a")) == nil {
			t.Error("a command has succeeded after a refused login")
		}
		if reason := c.AwaitClose(); reason != nil || time.Since(began) != refusalLinger {
			t.Errorf("closed after %v with %v", time.Since(began), reason)
		}
	})
}

func TestAPullEndsAtItsOwnTimeout(t *testing.T) {
	withGateway(t, func(t *testing.T, dial func(string) *openwirerig.Client) {
		c := dial("ID:a")
		rig.Check(t, c.LogIn(issue("client")))
		consumer := c.Consumer(1, openwirerig.Queue("q"), 0)
		rig.Check(t, c.Do(consumer, &command.Pull{Consumer: consumer.ID, Timeout: 1000}, &command.Pull{Consumer: consumer.ID, Timeout: 5000}))
		began := time.Now()
		if d := rig.Must(c.Receive(1)); d.Message != nil || time.Since(began) != 5*time.Second {
			t.Errorf("got %+v after %v, want nothing after 5s", d.Message, time.Since(began))
		}
	})
}

// A client says anything at all, before or after its login, and the gateway goes on serving others.
func FuzzSession(f *testing.F) {
	c := openwirerig.New(nil, "ID:client")
	frames := func(commands ...command.Command) (b []byte) {
		for _, next := range commands {
			b = command.Append(b, next)
		}
		return b
	}
	q, topic, temporary := openwirerig.Queue("q"), openwirerig.Topic("t.>,queue://q"), c.TemporaryQueue(1)
	puller, browser, durable := c.Consumer(1, q, 0), c.Consumer(2, q, 1), c.Consumer(3, topic, 1)
	browser.Browser = true
	durable.Subscription = "d"
	begin, transacted := c.Transaction(1, command.Begin), c.Text(q, "a")
	transacted.Transaction = begin.ID
	ack := &command.Ack{Consumer: puller.ID, Kind: command.AckStandard, Last: transacted.ID, Transaction: begin.ID}
	logout := &command.Remove{ID: &command.ConnectionID{Value: c.ID}}
	f.Add(true, frames(c.Producer(), puller, begin, transacted, ack, c.Transaction(1, command.Commit), &command.Pull{Consumer: puller.ID, Timeout: 5}, logout))
	f.Add(true, frames(c.Text(q, "a"), browser, durable, &command.ConsumerControl{Consumer: durable.ID},
		&command.Remove{ID: &command.SessionID{Session: 1}}, &command.RemoveSubscription{Name: "d"}))
	f.Add(true, frames(c.Consumer(4, openwirerig.Topic(queueAdvisories+","+topicAdvisories), 1), &command.DestinationInfo{Destination: temporary},
		c.Text(temporary, "a"), &command.DestinationInfo{Destination: temporary, Remove: true}, new(command.KeepAlive), new(command.Shutdown)))
	f.Add(false, frames(&command.WireFormat{Version: 10, Inactivity: 1}, new(command.ConnectionControl), c.Login("mooring1.a.b.c"), puller))
	client, other := issue("client"), issue("other")
	f.Fuzz(func(t *testing.T, loggedIn bool, said []byte) {
		withGateway(t, func(t *testing.T, dial func(string) *openwirerig.Client) {
			c := dial("ID:client")
			if loggedIn {
				rig.Check(t, c.LogIn(client))
			}
			var talking sync.WaitGroup
			talking.Go(func() { _, _ = io.Copy(io.Discard, c.Conn) })
			talking.Go(func() { _, _ = c.Conn.Write(said) }) // It may be closed for that.
			time.Sleep(time.Second)
			c.Conn.Close()
			talking.Wait()

			c = dial("ID:other")
			rig.Check(t, c.LogIn(other))
			rig.Check(t, c.Do(c.Text(openwirerig.Queue("other"), "a")))
		})
	})
}

func FuzzDurableName(f *testing.F) {
	f.Add("billing", "archive")
	f.Add("queue:*@", strings.Repeat("速度/~ ", 40))
	f.Add("a/", "~b")
	f.Fuzz(func(t *testing.T, clientID, subscription string) {
		info := &command.ConnectionInfo{ClientID: clientID, ID: &command.ConnectionID{Value: "ID:a"}}
		c := &connection{login: &login{clientID: fitClientID(info)}}
		whole := c.durableName(subscription+".") + "@" + c.clientID
		if err := name.Check(whole); err != nil || strings.Count(whole, "@") != 1 {
			t.Errorf("the name is %q: %v", whole, err)
		}
	})
}
