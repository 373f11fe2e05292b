package messaging

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestTheNewestConnectionWinsAndTheOldOneStaysAway(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a := d.Connect("a", nil)
		events := d.Subscribe(a, "topic:presence", agent.SubscribeOptions{Selector: "terminal = 'cam'"})
		old := d.Connect("cam", nil)
		for range 10 {
			successor := d.Connect("cam", testbed.Echo)
			rig.Next(t, old.Done())
			d.ExpectError(old.Status().Err, agent.ErrReplaced)
			_, err := a.Request(d.Ctx, "cam", nil) // the old connection's end has not erased the route
			rig.Check(t, err)
			old = successor
		}
		old.Close()
		for i, online := range []bool{true, false} {
			m, err := events.Receive(d.Ctx)
			if err != nil || m.Properties["online"] != online || m.Properties["sequence"] != int64(i+1) {
				t.Fatalf("event %d is %+v (%v); replacements must not show", i, m, err)
			}
		}
	})
}

func TestOnlyAnAuthenticatedRefusalEndsTheTrying(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		for _, tls := range []bool{true, false} {
			t.Run(fmt.Sprint("tls=", tls), func(t *testing.T) {
				d := on.start(t, func(d *fixture) { d.Settings.Gateway.TLS = tls })
				good := d.Config(&wire.Claims{Name: "cam"})
				wrong, foreign, mismatched := good, good, good
				tok, err := token.Parse(good.Token)
				rig.Check(t, err)
				tok.Secret[0]++
				wrong.Token = tok.Text()
				tok, err = token.NewKey().Issue(&wire.Claims{Name: "cam"}, time.Now())
				rig.Check(t, err)
				foreign.Token, mismatched.NoTLS = tok.Text(), tls

				for _, c := range []struct {
					config agent.Config
					text   string
					final  bool
				}{
					{d.Config(&wire.Claims{Name: "cam", Expires: 1}), "expired", true},
					{wrong, "secret", tls},
					{foreign, "another cluster", false},
					{mismatched, "TLS", false},
				} {
					ctx, cancel := context.WithCancel(d.Ctx)
					refusals := 0
					c.config.OnChange = func(status agent.Status) {
						if errors.Is(status.Err, agent.ErrRefused) {
							refusals++
							if refusals == 2 {
								cancel()
							}
						}
					}
					_, err := agent.Connect(ctx, c.config)
					if !errors.Is(err, agent.ErrRefused) || !strings.Contains(err.Error(), c.text) || (ctx.Err() == nil) != c.final {
						t.Errorf("%s: %v; tried again: %v", c.text, err, ctx.Err() != nil)
					}
					cancel()
				}
				cam, err := d.Connect("a", nil).Who(d.Ctx, "cam")
				if err != nil || cam.Online || cam.Refusal == "" {
					t.Errorf("who cam = %v, %v; want its last refusal", cam, err)
				}
			})
		}
	})
}

func TestGrants(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		d.Connect("door", testbed.Echo)
		config := d.Config(&wire.Claims{Name: "cam", Send: []string{"queue:cam-*"}, Receive: []string{"topic:news"}})
		config.Handlers = map[string]agent.Handler{"*": testbed.Echo}
		cam, other := d.ConnectWith(config), d.Connect("other", nil)

		d.SendText(cam, "queue:cam-1", "x")
		d.Subscribe(cam, "topic:news", agent.SubscribeOptions{})
		_, err := other.Request(d.Ctx, "cam", nil) // a reply needs no grant
		rig.Check(t, err)

		d.ExpectError(cam.Notify(d.Ctx, "door", nil), agent.ErrForbidden)
		d.ExpectError(d.TrySend(other, "topic:presence", nil), agent.ErrForbidden)
		for _, c := range []struct {
			reader *agent.Agent
			dest   string
		}{{cam, "queue:cam-1"}, {other, "door"}, {other, "queue:dead-letters"}, {other, cam.TemporaryQueue()}} {
			_, err = c.reader.Subscribe(d.Ctx, c.dest, agent.SubscribeOptions{})
			d.ExpectError(err, agent.ErrForbidden)
			next, stop := iter.Pull2(c.reader.Browse(d.Ctx, c.dest, ""))
			_, err, _ = next()
			stop()
			d.ExpectError(err, agent.ErrForbidden)
		}
		_, err = other.Purge(d.Ctx, "queue:cam-1")
		d.ExpectError(err, agent.ErrForbidden)
		_, err = cam.Who(d.Ctx, "door")
		d.ExpectError(err, agent.ErrForbidden)
	})
}

func TestSendsHeldThroughAnOutageKeepTheirOrder(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		proxy := rig.NewProxy(t, d.Gateways[0])
		a := d.Connect("a", nil, testbed.Via(proxy))
		var want []string
		var last *agent.Receipt
		send := func() {
			for range 100 {
				want = append(want, strconv.Itoa(len(want)))
				var err error
				last, err = a.Send(d.Ctx, "queue:q", agent.Text(want[len(want)-1]))
				rig.Check(t, err)
			}
		}
		proxy.Stall() // these are stored, but their receipts are lost
		send()
		rig.Eventually(t, "they are kept", func() bool { return d.metric("mooring_queue_kept_total", "") == 100 })
		proxy.SetDown(true)
		send()
		d.restart()
		proxy.SetDown(false)
		send()
		rig.Check(t, last.Wait(d.Ctx))
		d.ExpectStored(a, "queue:q", want...)
		if resent := d.metric("mooring_queue_resends_total", ""); resent != 100 {
			t.Errorf("%v resends were recognised after the restart, want 100", resent)
		}
	})
}

func TestTheApplicationGoesOfflineAndOnline(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a, b := d.Connect("a", nil), d.Connect("b", testbed.Echo)
		b.SetOnline(false)
		d.ExpectError(b.Notify(d.Ctx, "a", nil), agent.ErrDisconnected)
		receipt, err := b.Send(d.Ctx, "a", agent.Text("later"))
		rig.Check(t, err)
		rig.Eventually(t, "b is offline", func() bool {
			who, err := a.Who(d.Ctx, "b")
			return err == nil && !who.Online && strings.Contains(who.Left, "went offline")
		})
		b.SetOnline(true)
		rig.Check(t, receipt.Wait(d.Ctx))
		_, err = a.Request(d.Ctx, "b", nil)
		rig.Check(t, err)
	})
}

func TestDrainingFinishesWhatIsInFlight(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		for _, who := range []string{"agent", "gateway"} {
			t.Run(who, func(t *testing.T) {
				d := on.start(t)
				entered, proceed, drained := make(chan bool), make(chan bool), make(chan error)
				b := d.Connect("b", func(_ context.Context, m *agent.Message) (*agent.Message, error) {
					if m.Type == "slow" {
						entered <- true
						<-proceed
					}
					return m, nil
				})
				a, replied := d.Connect("a", nil), make(chan error)
				go func() {
					_, err := a.Request(d.Ctx, "b", &agent.Message{Type: "slow"})
					replied <- err
				}()
				<-entered
				if who == "agent" {
					go func() { drained <- b.Drain(d.Ctx) }()
					rig.Eventually(t, "b takes no more", func() bool { _, err := a.Request(d.Ctx, "b", nil); return errors.Is(err, agent.ErrNobody) })
				} else {
					go func() { d.stop(); drained <- nil }()
					rig.Eventually(t, "the gateway is not ready", func() bool { return d.nodes[0].gateway.Ready() != nil })
				}
				close(proceed)
				rig.Check(t, errors.Join(rig.Next(t, replied), rig.Next(t, drained)))
			})
		}
	})
}

func TestDrainDeliversAllThatWasSent(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		handler, got := testbed.Collect()
		b, a := d.Connect("b", handler), d.Connect("a", nil)
		for range 500 {
			_, err := a.Send(d.Ctx, "queue:q", nil)
			rig.Check(t, errors.Join(err, a.Notify(d.Ctx, "b", nil)))
		}
		rig.Check(t, a.Drain(d.Ctx))
		d.ExpectError(a.Notify(d.Ctx, "b", nil), agent.ErrClosed)
		for range 500 {
			rig.Next(t, got)
		}
		if n := len(d.Bodies(b, "queue:q", "")); n != 500 {
			t.Errorf("%d were kept, want 500", n)
		}
	})
}

func TestWhoRemembersALastVisitAcrossARestart(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		d.Connect("cam", nil).Close()
		d.restart()
		a := d.Connect("a", nil)
		cam, err := a.Who(d.Ctx, "cam")
		if err != nil || cam.Online || cam.LastSeen == 0 || cam.Sequence != 2 || !strings.Contains(cam.Left, "closed by the application") {
			t.Errorf("who cam = %v, %v", cam, err)
		}
		_, err = a.Who(d.Ctx, "Cam")
		d.ExpectError(err, agent.ErrNobody)
	})
}

func TestTheNumberOfSeriesDoesNotDependOnTheClients(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		series := func() (n int) {
			families, err := d.nodes[0].metrics.Gather()
			rig.Check(t, err)
			for _, family := range families {
				n += len(family.Metric)
			}
			return n
		}
		before := series()
		for i := range 20 {
			name := fmt.Sprint("cam", i)
			a := d.Connect(name, testbed.Echo)
			d.SendText(a, "queue:"+name, "x")
			d.ExpectError(d.TrySend(a, "ghost"+name, nil), agent.ErrNobody)
			rig.Check(t, errors.Join(a.Notify(d.Ctx, "ghost"+name, nil), a.Drain(d.Ctx)))
		}
		if after := series(); after != before {
			t.Errorf("%d series grew to %d", before, after)
		}
	})
}
