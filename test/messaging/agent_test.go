package messaging

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func withoutTLS(d *fixture) { d.Settings.Gateway.TLS = false }

// A haltingConn is a connection whose Agent may write only so many subscriptions.
type haltingConn struct {
	net.Conn
	allowed int
}

func (c *haltingConn) Write(data []byte) (int, error) {
	frames := wire.Splitter{Limit: wire.FrameLimit(wire.MaxBody)}
	return len(data), frames.Feed(data, func(kind wire.Kind, payload []byte) error {
		if kind == wire.KindSubscribe {
			c.allowed--
			if c.allowed < 0 {
				return nil
			}
		}
		_, err := c.Conn.Write(append(wire.AppendHeader(nil, kind, len(payload)), payload...))
		return err
	})
}

// A shared token has two mailboxes. Mail comes from the first while Connect waits in vain for the second.
func TestAConnectThatFailsRunsNoHandlerAndLosesNoMail(t *testing.T) {
	d := embedded.start(t, withoutTLS)
	admin := d.ConnectAs(testbed.Admin("admin"), nil)
	d.ConnectAs(testbed.Shared("shared"), nil).Close()
	d.SendText(admin, "shared", "mail")

	var handled atomic.Int32
	config := d.Config(&wire.Claims{Name: "shared", Shared: true})
	config.Handlers = map[string]agent.Handler{"*": func(context.Context, *agent.Message) (*agent.Message, error) {
		handled.Add(1)
		return nil, nil
	}}
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return &haltingConn{Conn: conn, allowed: 1}, err
	}
	connecting, giveUp := context.WithCancel(d.Ctx)
	defer giveUp()
	result := make(chan error, 1)
	go func() {
		_, err := agent.Connect(connecting, config)
		result <- err
	}()
	rig.Eventually(t, "the mail is delivered", func() bool {
		for q, err := range admin.Queues(d.Ctx) {
			rig.Check(t, err)
			if q.Name == "shared" && q.Unacknowledged == 1 {
				return true
			}
		}
		return handled.Load() > 0
	})
	giveUp()
	d.ExpectError(rig.Next(t, result), context.Canceled)
	if handled.Load() > 0 {
		t.Fatal("a handler ran although Connect failed")
	}
	d.Expect(d.Subscribe(d.ConnectAs(testbed.Shared("shared"), nil), "shared", byClient), "mail")
}

func TestAHandlerFindsItsAgentInItsContext(t *testing.T) {
	d := embedded.start(t)
	d.Connect("cam", nil).Close()
	d.SendText(d.ConnectAs(testbed.Admin("admin"), nil), "cam", "waiting")
	found := make(chan *agent.Agent, 1)
	cam := d.Connect("cam", func(ctx context.Context, _ *agent.Message) (*agent.Message, error) {
		found <- agent.FromContext(ctx)
		return nil, nil
	})
	if rig.Next(t, found) != cam || agent.FromContext(d.Ctx) != nil {
		t.Error("FromContext gives the wrong Agent")
	}
}

func TestASubscriptionThatCannotResumeSaysSo(t *testing.T) {
	d := embedded.start(t, withoutTLS)
	breaker := rig.NewSubscriptionBreaker(t, d.Gateways[0])
	mailbox := make(chan error, 16)
	cam := d.Connect("cam", testbed.Echo, testbed.Via(breaker.Proxy), func(c *agent.Config) {
		c.OnChange = func(status agent.Status) {
			if status.MailboxErr != nil {
				mailbox <- status.MailboxErr
			}
		}
	})
	jobs := d.Subscribe(cam, "queue:jobs", agent.SubscribeOptions{Handler: testbed.Echo})
	rig.Check(t, jobs.Err())

	breaker.RefuseResumptions()
	rig.Next(t, jobs.Done())
	if err := jobs.Err(); !errors.Is(err, agent.ErrSelector) || !strings.Contains(err.Error(), "queue:jobs") {
		t.Errorf("the subscription ended with %v", err)
	}
	d.ExpectError(rig.Next(t, mailbox), agent.ErrSelector)
	_, err := d.ConnectAs(testbed.Admin("admin"), nil).Request(d.Ctx, "cam", nil)
	rig.Check(t, err)
}

func TestASubscriptionIsDoneWhenClosedOrWhenItsAgentEnds(t *testing.T) {
	d := embedded.start(t)
	cam := d.Connect("cam", nil)
	closed, orphaned := d.Subscribe(cam, "queue:a", byClient), d.Subscribe(cam, "queue:b", byClient)
	rig.Check(t, closed.Close(d.Ctx))
	rig.Next(t, closed.Done())
	d.ExpectError(closed.Err(), agent.ErrClosed)
	d.Connect("cam", nil)
	rig.Next(t, orphaned.Done())
	d.ExpectError(orphaned.Err(), agent.ErrReplaced)
}

func TestACallWhoseContextHasEndedDoesNothing(t *testing.T) {
	d := embedded.start(t)
	admin, cam := d.ConnectAs(testbed.Admin("admin"), nil), d.Connect("cam", nil)
	live := d.Subscribe(cam, "queue:live", agent.SubscribeOptions{})
	rig.Check(t, admin.Notify(d.Ctx, "queue:live", agent.Text("first"))) // so that later ones take the fast path
	d.SendText(admin, "queue:q", "kept")
	rig.Check(t, d.TrySend(admin, "queue:asked", &agent.Message{ReplyTo: "queue:q"}))
	asked := d.Expect(d.Subscribe(admin, "queue:asked", byClient), "")

	cancelled, cancel := context.WithCancel(d.Ctx)
	cancel()
	expired, cancel := context.WithDeadline(d.Ctx, time.Unix(0, 0))
	defer cancel()
	for ctx, want := range map[context.Context]error{cancelled: context.Canceled, expired: agent.ErrTimeout} {
		tx := admin.Begin()
		rig.Check(t, tx.Send("queue:q", agent.Text("committed")))
		for call, err := range map[string]error{
			"Notify":    admin.Notify(ctx, "queue:live", agent.Text("notified")),
			"Request":   errorOf(admin.Request(ctx, "queue:live", agent.Text("requested"))),
			"Send":      errorOf(admin.Send(ctx, "queue:q", agent.Text("sent"))),
			"Reply":     asked.Reply(ctx, agent.Text("replied")),
			"Commit":    tx.Commit(ctx),
			"Purge":     errorOf(admin.Purge(ctx, "queue:q")),
			"Revoke":    admin.Revoke(ctx, "nobody"),
			"Subscribe": errorOf(admin.Subscribe(ctx, "topic:t", agent.SubscribeOptions{Durable: "unwanted"})),
			"Dial":      errorOf(admin.Dial(ctx, "cam")),
			"Connect":   errorOf(agent.Connect(ctx, d.Config(&wire.Claims{Name: "cam"}))),
		} {
			if !errors.Is(err, want) {
				t.Errorf("%s returned %v, want %v", call, err, want)
			}
		}
	}

	rig.Check(t, admin.Notify(d.Ctx, "queue:live", agent.Text("last")))
	d.SendText(admin, "queue:q", "last")
	d.ExpectStored(admin, "queue:q", "kept", "last")
	d.Expect(live, "first", "last")
	for q, err := range admin.Queues(d.Ctx) {
		if err != nil || q.Topic != "" {
			t.Errorf("the queues include %v (%v)", q, err)
		}
	}
	if revoked, err := admin.Revocations(d.Ctx); err != nil || len(revoked) > 0 {
		t.Errorf("the revocations are %v (%v)", revoked, err)
	}

	_ = asked.Ack(cancelled) // which only spares the wait
	rig.Eventually(t, "the acknowledgement took effect", func() bool { return len(d.Bodies(admin, "queue:asked", "")) == 0 })
}

func errorOf[T any](_ T, err error) error { return err }

func TestAHandlerThatFinishesDuringCloseStillHasItsReplySent(t *testing.T) {
	d := embedded.start(t)
	admin, began := d.ConnectAs(testbed.Admin("admin"), nil), make(chan bool, 1)
	cam := d.Connect("cam", func(ctx context.Context, _ *agent.Message) (*agent.Message, error) {
		began <- true
		<-ctx.Done()
		return agent.Text("done"), nil
	})
	rig.Check(t, d.TrySend(admin, "cam", &agent.Message{ReplyTo: "queue:replies"}))
	rig.Next(t, began)
	cam.Close()
	d.Expect(d.Subscribe(admin, "queue:replies", byClient), "done")
}

func TestStrictWorkersBoundHandlersThatWaitForTheNetwork(t *testing.T) {
	d := embedded.start(t)
	backend := d.Subscribe(d.Connect("backend", nil), "queue:backend", agent.SubscribeOptions{})
	var inside, crowded atomic.Int32
	d.Connect("cam", func(ctx context.Context, _ *agent.Message) (*agent.Message, error) {
		if inside.Add(1) > 2 {
			crowded.Add(1)
		}
		defer inside.Add(-1)
		return agent.FromContext(ctx).Request(ctx, "queue:backend", nil)
	}, func(c *agent.Config) { c.Workers, c.StrictWorkers = 2, true })

	const senders = 8
	for i := range senders {
		d.SendText(d.Connect(fmt.Sprint("sender", i), nil), "cam", "work")
	}
	for range senders {
		rig.Check(t, d.Expect(backend, "").Reply(d.Ctx, nil))
	}
	if n := crowded.Load(); n > 0 {
		t.Errorf("%d handlers began while two others had not returned", n)
	}
}

func TestWhoDoesNotDenyThatASharedNameHasConnected(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		admin, instance := d.ConnectAs(testbed.Admin("admin"), nil), d.ConnectAs(testbed.Shared("shared"), nil)
		instance.Close()
		left := func() bool {
			who, err := admin.Who(d.Ctx, "shared")
			return err == nil && !who.Online && who.LastSeen > 0 && strings.Contains(who.Left, "closed by the application")
		}
		rig.Eventually(t, "the name has left", left)
		d.restart()
		rig.Eventually(t, "the name is remembered", left)
		for _, who := range []string{instance.Name(), "mooring/console"} {
			if _, err := admin.Who(d.Ctx, who); !errors.Is(err, agent.ErrNobody) || strings.Contains(err.Error(), "never") {
				t.Errorf("who %s: %v", who, err)
			}
		}
	})
}
