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
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestTheNewestLinkWinsAndTheOldOneStaysAway(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		a := s.connect("a", nil)
		events := s.subscribe(a, "topic:presence", agent.SubscribeOptions{Selector: "terminal = 'cam'"})
		old := s.connect("cam", nil)
		for range 10 {
			successor := s.connect("cam", echo)
			rig.Next(t, old.Done())
			s.expectErr(old.Status().Err, agent.ErrReplaced)
			_, err := a.Request(s.ctx, "cam", nil) // the old link's end has not erased the route
			rig.Check(t, err)
			old = successor
		}
		old.Close()
		for i, online := range []bool{true, false} {
			m, err := events.Receive(s.ctx)
			if err != nil || m.Properties["online"] != online || m.Properties["sequence"] != int64(i+1) {
				t.Fatalf("event %d is %+v (%v); replacements must not show", i, m, err)
			}
		}
	})
}

func TestOnlyAnAuthenticatedRefusalEndsTheTrying(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		for _, tls := range []bool{true, false} {
			t.Run(fmt.Sprint("tls=", tls), func(t *testing.T) {
				s := on.newSite(t, func(s *site) { s.settings.TLS = tls })
				good := s.config(&wire.Claims{Name: "cam"})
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
					{s.config(&wire.Claims{Name: "cam", Expires: 1}), "expired", true},
					{wrong, "secret", tls},
					{foreign, "another cluster", false},
					{mismatched, "TLS", false},
				} {
					ctx, cancel := context.WithCancel(s.ctx)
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
				cam, err := s.connect("a", nil).Who(s.ctx, "cam")
				if err != nil || cam.Online || cam.Refusal == "" {
					t.Errorf("who cam = %v, %v; want its last refusal", cam, err)
				}
			})
		}
	})
}

func TestGrants(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		s.connect("door", echo)
		config := s.config(&wire.Claims{Name: "cam", Send: []string{"queue:cam-*"}, Receive: []string{"topic:news"}})
		config.Handlers = map[string]agent.Handler{"*": echo}
		cam, other := s.connectWith(config), s.connect("other", nil)

		s.send(cam, "queue:cam-1", "x")
		s.subscribe(cam, "topic:news", agent.SubscribeOptions{})
		_, err := other.Request(s.ctx, "cam", nil) // a reply needs no grant
		rig.Check(t, err)

		s.expectErr(cam.Notify(s.ctx, "door", nil), agent.ErrForbidden)
		s.expectErr(s.trySend(other, "topic:presence", nil), agent.ErrForbidden)
		for _, c := range []struct {
			reader *agent.Agent
			dest   string
		}{{cam, "queue:cam-1"}, {other, "door"}, {other, "queue:dead-letters"}, {other, cam.TemporaryQueue()}} {
			_, err = c.reader.Subscribe(s.ctx, c.dest, agent.SubscribeOptions{})
			s.expectErr(err, agent.ErrForbidden)
			next, stop := iter.Pull2(c.reader.Browse(s.ctx, c.dest, ""))
			_, err, _ = next()
			stop()
			s.expectErr(err, agent.ErrForbidden)
		}
		_, err = other.Purge(s.ctx, "queue:cam-1")
		s.expectErr(err, agent.ErrForbidden)
		_, err = cam.Who(s.ctx, "door")
		s.expectErr(err, agent.ErrForbidden)
	})
}

func TestSendsHeldThroughAnOutageKeepTheirOrder(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		line := rig.NewLine(t, s.address)
		a := s.connect("a", nil, via(line))
		var want []string
		var last *agent.Receipt
		send := func() {
			for range 100 {
				want = append(want, strconv.Itoa(len(want)))
				var err error
				last, err = a.Send(s.ctx, "queue:q", agent.Text(want[len(want)-1]))
				rig.Check(t, err)
			}
		}
		line.Stall() // these are kept, but their receipts are lost
		send()
		rig.Eventually(t, "they are kept", func() bool { return s.metric("mooring_queue_kept_total", "") == 100 })
		line.SetDown(true)
		send()
		s.restart()
		line.SetDown(false)
		send()
		rig.Check(t, last.Wait(s.ctx))
		s.expectHolds(a, "queue:q", want...)
		if resent := s.metric("mooring_queue_resends_total", ""); resent != 100 {
			t.Errorf("%v resends were recognised after the restart, want 100", resent)
		}
	})
}

func TestTheApplicationGoesOfflineAndOnline(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		a, b := s.connect("a", nil), s.connect("b", echo)
		b.SetOnline(false)
		s.expectErr(b.Notify(s.ctx, "a", nil), agent.ErrDisconnected)
		receipt, err := b.Send(s.ctx, "a", agent.Text("later"))
		rig.Check(t, err)
		rig.Eventually(t, "b is offline", func() bool {
			who, err := a.Who(s.ctx, "b")
			return err == nil && !who.Online && strings.Contains(who.Left, "went offline")
		})
		b.SetOnline(true)
		rig.Check(t, receipt.Wait(s.ctx))
		_, err = a.Request(s.ctx, "b", nil)
		rig.Check(t, err)
	})
}

func TestDrainingFinishesWhatIsInFlight(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		for _, who := range []string{"agent", "gateway"} {
			t.Run(who, func(t *testing.T) {
				s := on.newSite(t)
				entered, proceed, drained := make(chan bool), make(chan bool), make(chan error)
				b := s.connect("b", func(_ context.Context, m *agent.Message) (*agent.Message, error) {
					if m.Type == "slow" {
						entered <- true
						<-proceed
					}
					return m, nil
				})
				a, replied := s.connect("a", nil), make(chan error)
				go func() {
					_, err := a.Request(s.ctx, "b", &agent.Message{Type: "slow"})
					replied <- err
				}()
				<-entered
				if who == "agent" {
					go func() { drained <- b.Drain(s.ctx) }()
					rig.Eventually(t, "b takes no more", func() bool { _, err := a.Request(s.ctx, "b", nil); return errors.Is(err, agent.ErrNobody) })
				} else {
					go func() { s.stop(); drained <- nil }()
					rig.Eventually(t, "the gateway is not ready", func() bool { return s.nodes[0].gateway.Ready() != nil })
				}
				close(proceed)
				rig.Check(t, errors.Join(rig.Next(t, replied), rig.Next(t, drained)))
			})
		}
	})
}

func TestDrainDeliversAllThatWasSent(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		handler, got := collect()
		b, a := s.connect("b", handler), s.connect("a", nil)
		for range 500 {
			_, err := a.Send(s.ctx, "queue:q", nil)
			rig.Check(t, errors.Join(err, a.Notify(s.ctx, "b", nil)))
		}
		rig.Check(t, a.Drain(s.ctx))
		s.expectErr(a.Notify(s.ctx, "b", nil), agent.ErrClosed)
		for range 500 {
			rig.Next(t, got)
		}
		if n := len(s.browse(b, "queue:q", "")); n != 500 {
			t.Errorf("%d were kept, want 500", n)
		}
	})
}

func TestWhoRemembersALastVisitAcrossARestart(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		s.connect("cam", nil).Close()
		s.restart()
		a := s.connect("a", nil)
		cam, err := a.Who(s.ctx, "cam")
		if err != nil || cam.Online || cam.LastSeen == 0 || cam.Sequence != 2 || !strings.Contains(cam.Left, "closed by the application") {
			t.Errorf("who cam = %v, %v", cam, err)
		}
		_, err = a.Who(s.ctx, "Cam")
		s.expectErr(err, agent.ErrNobody)
	})
}

func TestTheNumberOfSeriesDoesNotDependOnTheClients(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t)
		series := func() (n int) {
			families, err := s.nodes[0].metrics.Gather()
			rig.Check(t, err)
			for _, family := range families {
				n += len(family.Metric)
			}
			return n
		}
		before := series()
		for i := range 20 {
			name := fmt.Sprint("cam", i)
			a := s.connect(name, echo)
			s.send(a, "queue:"+name, "x")
			s.expectErr(s.trySend(a, "ghost"+name, nil), agent.ErrNobody)
			rig.Check(t, errors.Join(a.Notify(s.ctx, "ghost"+name, nil), a.Drain(s.ctx)))
		}
		if after := series(); after != before {
			t.Errorf("%d series grew to %d", before, after)
		}
	})
}
