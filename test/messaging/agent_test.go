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
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func withoutTLS(s *site) { s.settings.TLS = false }

// A haltingConn is a link whose Agent may write only so many subscriptions.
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
	s := embedded.newSite(t, withoutTLS)
	admin := s.connect("admin", nil)
	s.connect("shared", nil).Close()
	s.send(admin, "shared", "mail")

	var handled atomic.Int32
	config := s.config(&wire.Claims{Name: "shared", Shared: true})
	config.Handlers = map[string]agent.Handler{"*": func(context.Context, *agent.Message) (*agent.Message, error) {
		handled.Add(1)
		return nil, nil
	}}
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return &haltingConn{Conn: conn, allowed: 1}, err
	}
	connecting, giveUp := context.WithCancel(s.ctx)
	defer giveUp()
	result := make(chan error, 1)
	go func() {
		_, err := agent.Connect(connecting, config)
		result <- err
	}()
	rig.Eventually(t, "the mail is delivered", func() bool {
		for q, err := range admin.Queues(s.ctx) {
			rig.Check(t, err)
			if q.Name == "shared" && q.Unacknowledged == 1 {
				return true
			}
		}
		return handled.Load() > 0
	})
	giveUp()
	s.expectErr(rig.Next(t, result), context.Canceled)
	if handled.Load() > 0 {
		t.Fatal("a handler ran although Connect failed")
	}
	s.expect(s.subscribe(s.connect("shared", nil), "shared", byClient), "mail")
}

func TestAHandlerFindsItsAgentInItsContext(t *testing.T) {
	s := embedded.newSite(t)
	s.connect("cam", nil).Close()
	s.send(s.connect("admin", nil), "cam", "waiting")
	found := make(chan *agent.Agent, 1)
	cam := s.connect("cam", func(ctx context.Context, _ *agent.Message) (*agent.Message, error) {
		found <- agent.FromContext(ctx)
		return nil, nil
	})
	if rig.Next(t, found) != cam || agent.FromContext(s.ctx) != nil {
		t.Error("FromContext gives the wrong Agent")
	}
}

func TestASubscriptionThatCannotResumeSaysSo(t *testing.T) {
	s := embedded.newSite(t, withoutTLS)
	spoiler := rig.NewSpoiler(t, s.address)
	mailbox := make(chan error, 16)
	cam := s.connect("cam", echo, via(spoiler.Line), func(c *agent.Config) {
		c.OnChange = func(status agent.Status) {
			if status.MailboxErr != nil {
				mailbox <- status.MailboxErr
			}
		}
	})
	jobs := s.subscribe(cam, "queue:jobs", agent.SubscribeOptions{Handler: echo})
	rig.Check(t, jobs.Err())

	spoiler.RefuseResumptions()
	rig.Next(t, jobs.Done())
	if err := jobs.Err(); !errors.Is(err, agent.ErrSelector) || !strings.Contains(err.Error(), "queue:jobs") {
		t.Errorf("the subscription ended with %v", err)
	}
	s.expectErr(rig.Next(t, mailbox), agent.ErrSelector)
	_, err := s.connect("admin", nil).Request(s.ctx, "cam", nil)
	rig.Check(t, err)
}

func TestASubscriptionIsDoneWhenClosedOrWhenItsAgentEnds(t *testing.T) {
	s := embedded.newSite(t)
	cam := s.connect("cam", nil)
	closed, orphaned := s.subscribe(cam, "queue:a", byClient), s.subscribe(cam, "queue:b", byClient)
	rig.Check(t, closed.Close(s.ctx))
	rig.Next(t, closed.Done())
	s.expectErr(closed.Err(), agent.ErrClosed)
	s.connect("cam", nil)
	rig.Next(t, orphaned.Done())
	s.expectErr(orphaned.Err(), agent.ErrReplaced)
}

func TestACallWhoseContextHasEndedDoesNothing(t *testing.T) {
	s := embedded.newSite(t)
	admin, cam := s.connect("admin", nil), s.connect("cam", nil)
	live := s.subscribe(cam, "queue:live", agent.SubscribeOptions{})
	rig.Check(t, admin.Notify(s.ctx, "queue:live", agent.Text("first"))) // so that later ones take the fast path
	s.send(admin, "queue:q", "kept")
	rig.Check(t, s.trySend(admin, "queue:asked", &agent.Message{ReplyTo: "queue:q"}))
	asked := s.expect(s.subscribe(admin, "queue:asked", byClient), "")

	cancelled, cancel := context.WithCancel(s.ctx)
	cancel()
	expired, cancel := context.WithDeadline(s.ctx, time.Unix(0, 0))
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
			"Connect":   errorOf(agent.Connect(ctx, s.config(&wire.Claims{Name: "cam"}))),
		} {
			if !errors.Is(err, want) {
				t.Errorf("%s returned %v, want %v", call, err, want)
			}
		}
	}

	rig.Check(t, admin.Notify(s.ctx, "queue:live", agent.Text("last")))
	s.send(admin, "queue:q", "last")
	s.expectHolds(admin, "queue:q", "kept", "last")
	s.expect(live, "first", "last")
	for q, err := range admin.Queues(s.ctx) {
		if err != nil || q.Topic != "" {
			t.Errorf("the queues include %v (%v)", q, err)
		}
	}
	if revoked, err := admin.Revocations(s.ctx); err != nil || len(revoked) > 0 {
		t.Errorf("the revocations are %v (%v)", revoked, err)
	}

	_ = asked.Ack(cancelled) // which only spares the wait
	rig.Eventually(t, "the acknowledgement took effect", func() bool { return len(s.browse(admin, "queue:asked", "")) == 0 })
}

func errorOf[T any](_ T, err error) error { return err }

func TestAHandlerThatFinishesDuringCloseStillHasItsReplySent(t *testing.T) {
	s := embedded.newSite(t)
	admin, began := s.connect("admin", nil), make(chan bool, 1)
	cam := s.connect("cam", func(ctx context.Context, _ *agent.Message) (*agent.Message, error) {
		began <- true
		<-ctx.Done()
		return agent.Text("done"), nil
	})
	rig.Check(t, s.trySend(admin, "cam", &agent.Message{ReplyTo: "queue:replies"}))
	rig.Next(t, began)
	cam.Close()
	s.expect(s.subscribe(admin, "queue:replies", byClient), "done")
}

func TestStrictWorkersBoundHandlersThatWaitForTheNetwork(t *testing.T) {
	s := embedded.newSite(t)
	backend := s.subscribe(s.connect("backend", nil), "queue:backend", agent.SubscribeOptions{})
	var inside, crowded atomic.Int32
	s.connect("cam", func(ctx context.Context, _ *agent.Message) (*agent.Message, error) {
		if inside.Add(1) > 2 {
			crowded.Add(1)
		}
		defer inside.Add(-1)
		return agent.FromContext(ctx).Request(ctx, "queue:backend", nil)
	}, func(c *agent.Config) { c.Workers, c.StrictWorkers = 2, true })

	const senders = 8
	for i := range senders {
		s.send(s.connect(fmt.Sprint("sender", i), nil), "cam", "work")
	}
	for range senders {
		rig.Check(t, s.expect(backend, "").Reply(s.ctx, nil))
	}
	if n := crowded.Load(); n > 0 {
		t.Errorf("%d handlers began while two others had not returned", n)
	}
}

func TestWhoDoesNotDenyThatASharedNameHasConnected(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		admin, instance := s.connect("admin", nil), s.connect("shared", nil)
		instance.Close()
		left := func() bool {
			who, err := admin.Who(s.ctx, "shared")
			return err == nil && !who.Online && who.LastSeen > 0 && strings.Contains(who.Left, "closed by the application")
		}
		rig.Eventually(t, "the name has left", left)
		s.restart()
		rig.Eventually(t, "the name is remembered", left)
		for _, who := range []string{instance.Name(), "mooring/console"} {
			if _, err := admin.Who(s.ctx, who); !errors.Is(err, agent.ErrNobody) || strings.Contains(err.Error(), "never") {
				t.Errorf("who %s: %v", who, err)
			}
		}
	})
}
