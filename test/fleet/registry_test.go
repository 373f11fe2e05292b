package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/app/simulator"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/tokens"
	"github.com/mooring/mooring/pkg/wire"
)

func TestANameHasLabelsAndMailBeforeItsFirstBoot(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		s.ExpectError(s.TrySend(s.Admin, "door", agent.Text("too early")), agent.ErrNobody)
		s.register("door", "Site=north", "floor=3", "note=old")
		s.register("door", "floor=4", "note=")
		s.register("gate", "site=south")
		s.nextMillisecond()
		s.SendText(s.Admin, "door", "welcome")
		s.restart()

		s.expectSelected("site = 'north' AND floor = 4 AND note IS NULL AND NOT online", "door")
		s.Expect(s.Subscribe(s.terminals.Connect("door", nil), "door", agent.SubscribeOptions{}), "welcome")
		s.expectSelected("registered AND reachable", "door")
		s.expectHistory("door", audit, "admin registered floor=3, note=old, site=north", "admin labelled floor=4, without note", "admin commanded send")
	})
}

func TestALargeChangeIsAppliedWholeOrNotAtAll(t *testing.T) {
	const size = 3000
	aloneAndInACluster(t, func(s *site) {
		var all []*wire.Registration
		for i := range size { // They need several requests.
			all = append(all, &wire.Registration{Name: fmt.Sprint("door-", i), Labels: map[string]string{"note": strings.Repeat("x", 200)}})
		}
		var full []string
		for i := range 32 {
			full = append(full, fmt.Sprintf("k%d=v", i))
		}
		s.register("full", full...)
		for cause, last := range map[string]*wire.Registration{
			"given twice":      {Name: "door-0"},
			"control":          {Name: "bad\nname"},
			"own servers":      {Name: "mooring/cli"},
			"terminal's state": {Name: "last", Labels: map[string]string{"online": "yes"}},
			"33 labels":        {Name: "full", Labels: map[string]string{"more": "v"}},
		} {
			_, err := s.Admin.Register(s.Ctx, append(slices.Clip(all), last)...)
			s.ExpectErrorText(err, cause)
			if refused, ok := errors.AsType[*agent.RegistrationError](err); !ok || refused.Index != size {
				s.Errorf("%s: the error does not point to the last registration: %v", cause, err)
			}
		}
		_, err := s.Admin.Register(s.Ctx, append(slices.Clip(all), &wire.Registration{Name: "one too many"})...)
		s.ExpectErrorText(err, "fleet.max-registered")
		s.expectSelected("registered", "full")

		for _, want := range []int{size, 0} {
			if created, err := s.Admin.Register(s.Ctx, all...); err != nil || created != want {
				s.Errorf("Register = %d, %v; want %d", created, err, want)
			}
		}
		_, err = s.Admin.Issue(s.Ctx, "one too many", tokens.Options{})
		s.ExpectErrorText(err, "fleet.max-registered")
	}, func(s *server.Settings) { s.Fleet.MaxRegistered = size + 1 })
}

func TestRemovalLeavesNothingAndFreesTheName(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		factory := rig.Must(s.Admin.Issue(s.Ctx, "factory", tokens.Options{Enrol: []string{"door*"}}))
		old := rig.Must(s.enrol(factory, "door"))
		config := s.terminals.TokenConfig(old)
		config.Server, config.Gateways, config.NoLogin = s.terminals.Addr["balancer"], nil, false
		door := s.ConnectWith(config)
		s.AwaitWho("door", "it has a login session", func(t *wire.Terminal) bool { return t.Session != nil })
		neighbour := s.terminals.Connect("door:2", nil)
		for _, a := range []*agent.Agent{door, neighbour} {
			s.Subscribe(a, "topic:news", agent.SubscribeOptions{Durable: "news", Ack: agent.ClientAck})
		}
		s.SendText(s.Admin, "door", "mail")
		s.SendText(s.Admin, "topic:news", "news")

		if messages, err := s.Admin.Unregister(s.Ctx, "door"); err != nil || messages != 2 {
			s.Fatalf("Unregister = %d, %v", messages, err)
		}
		rig.Next(s, door.Done())
		s.restart()

		_, err := s.Admin.Who(s.Ctx, "door")
		s.ExpectError(err, agent.ErrNobody)
		_, err = s.Admin.Unregister(s.Ctx, "door")
		s.ExpectError(err, agent.ErrNobody)
		s.ExpectError(s.TrySend(s.Admin, "door", agent.Text("late")), agent.ErrNobody)
		s.expectHistory("door", presence)
		s.expectHistory("door", audit, "admin removed with 2 messages")
		if s.Queue(s.Admin, "durable:door:news") != nil || s.Queue(s.Admin, "durable:door:2:news") == nil {
			s.Error("its subscription is left, or its neighbour's has gone")
		}

		s.terminals.ConnectToken(rig.Must(s.enrol(factory, "door")))
		_, err = agent.Connect(s.Ctx, s.terminals.TokenConfig(old))
		s.ExpectError(err, agent.ErrRefused)
	})
}

func TestARegisteredTrackerIsAllowedUntilItIsRemoved(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		config := simulator.VehicleConfig{Protocol: "jt808", Address: s.terminals.Addr["jt808"], Count: 1, Every: 100 * time.Millisecond}
		drive := func(ctx context.Context) error { return rig.Must(simulator.NewVehicleFleet(config)).Run(ctx) }
		van := rig.Must(simulator.NewVehicleFleet(config)).Name(0)
		s.ExpectError(drive(s.Ctx), device.ErrRefused)
		s.AwaitWho(van, "it is refused", func(t *wire.Terminal) bool { return strings.Contains(t.Refusal, "is not registered") })

		s.register(van, "site=depot")
		defer await.Start(func(ctx context.Context) { _ = drive(ctx) })()
		rig.Eventually(s, "it has a track", func() bool { return len(s.history(van, position)) >= 2 })
		if p := s.history(van, position)[0].Position; p.Lat == 0 || p.Lon == 0 || p.Time == 0 || !p.Valid {
			s.Errorf("its first position is %v", p)
		}
		s.Check(s.terminals.Server.AllowDevices(s.Settings.Devices)) // A reload of the allow list must not close it.
		rig.Must(s.Admin.Request(s.Ctx, van, &agent.Message{Type: "locate"}))
		s.expectHistory(van, presence, "linked")

		rig.Must(s.Admin.Unregister(s.Ctx, van))
		s.AwaitWho(van, "it is refused again", func(t *wire.Terminal) bool { return t.Refusal != "" && !t.Registered && t.Sequence == 0 })
		s.expectHistory(van, position)
	}, func(s *server.Settings) {
		s.Devices = []server.Listener{{Protocol: "jt808", Listen: "127.0.0.1:0", Allow: []string{}}}
	})
}

func TestACommandToManyIsBoundedAndTalliesEachCause(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		for i := range 8 {
			name := fmt.Sprint("door-", i)
			s.register(name, "site=north")
			switch i {
			case 0:
			case 1:
				s.terminals.Connect(name, func(context.Context, *agent.Message) (*agent.Message, error) { return nil, errors.New("jammed") })
			default:
				s.terminals.Connect(name, testbed.Echo)
			}
		}
		s.register("gate", "site=south")
		var running atomic.Int64
		var progress []int
		options := agent.EachOptions{Concurrency: 2, Progress: func(done, _ int) { progress = append(progress, done) }}
		tally, err := s.Admin.ForEach(s.Ctx, "site = 'north'", options, func(ctx context.Context, terminal string) error {
			defer running.Add(-1)
			if running.Add(1) > 2 {
				s.Error("more than two commands run at once")
			}
			_, err := s.Admin.Request(ctx, terminal, &agent.Message{Type: "open"})
			return err
		})
		if err != nil || tally.Selected != 8 || tally.Succeeded != 6 || !slices.Equal(progress, []int{0, 1, 2, 3, 4, 5, 6, 7, 8}) {
			s.Fatalf("ForEach = %+v, %v, with the progress %v", tally, err, progress)
		}
		s.ExpectError(tally.Failures[0].Err, agent.ErrNobody)
		s.ExpectErrorText(tally.Failures[1].Err, "jammed")

		for where, want := range map[string]error{"": agent.ErrInvalid, "site =": agent.ErrSelector} {
			_, err := s.Admin.ForEach(s.Ctx, where, options, nil)
			s.ExpectError(err, want)
		}
	})
}

func TestMetricsCountGroupsAndFlappingWithoutASeriesForEachTerminal(t *testing.T) {
	t.Parallel()
	s := start(t)
	for _, name := range []string{"online", "offline", "never"} {
		s.register(name, "site=north", "serial="+name)
	}
	s.Connect("online", nil)
	for range 5 {
		s.Connect("offline", nil).Close()
	}
	s.AwaitMetric("mooring_fleet_flapping", 1)
	s.AwaitMetric(`mooring_fleet_group_terminals{label="site",value="north"}`, 2)
	s.AwaitMetric(`mooring_fleet_group_online{label="site",value="north"}`, 1)
	s.expectSelected("flapping", "offline")
	if _, page := rig.Get(t, "http://"+s.Addr["http"]+"/metrics"); strings.Contains(page, "serial") {
		t.Error("a label that is not in fleet.groups has a series")
	}
}
