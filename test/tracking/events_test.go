package tracking

import (
	"maps"
	"slices"
	"testing"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/tokens"
	"github.com/mooring/mooring/pkg/wire"
)

func TestEachAlarmIsAnEventWithOrWithoutAPlace(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		s.keepEvents()
		logIn(s.trackers, "van").report(
			alarmed(1, device.SOS|device.LowBattery),
			device.Position{Absent: true, Alarms: device.Other, OtherCode: 17},
			device.Position{Alarms: device.PowerCut}, // It has never had a fix.
		)
		events := s.expectEvents("sos", "low-battery", "other", "power-cut")
		for i, want := range map[int]map[string]any{
			0: {"event": "sos", "time": at(1).Time.UnixMilli(), "lat": -35.0, "lon": 4.5, "speed": 1.0, "valid": true},
			2: {"event": "other", "code": int64(17)},
			3: {"event": "power-cut"},
		} {
			got := events[i].Properties
			maps.Copy(want, map[string]any{"terminal": van, "protocol": "line", "received": got["received"]})
			if !maps.Equal(got, want) || events[i].From != van {
				s.Errorf("%s raised %v, want %v", events[i].From, got, want)
			}
		}

		var recorded []string
		for record, err := range s.Admin.History(s.Ctx, &wire.HistoryQuery{Name: van, Kinds: []wire.HistoryKind{wire.HistoryKind_HISTORY_KIND_EVENT}}) {
			s.Check(err)
			recorded = append(recorded, record.Type+record.Detail)
		}
		if want := []string{"power-cut", "other17", "low-battery", "sos"}; !slices.Equal(recorded, want) {
			s.Errorf("history has %q, want %q", recorded, want)
		}
	})
}

func TestABitThatStaysSetIsOneEventAcrossConnectionsAndRestarts(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		s.keepEvents()
		logIn(s.trackers, "van").report(withBits(1, device.SOS), withBits(2, device.SOS), at(3), withBits(4, device.SOS|device.PowerCut))
		s.expectEvents("sos", "power-cut")

		logIn(s.Deployment, "van").report(withBits(5, device.SOS|device.PowerCut))
		s.restart()
		again := logIn(s.trackers, "van")
		again.report(withBits(6, device.SOS|device.PowerCut), withBits(7, device.PowerCut))
		s.expectEvents("sos", "power-cut")

		// The gateway that it returns to must know that the bit was cleared.
		logIn(s.Deployment, "van").report(withBits(8, device.SOS|device.PowerCut))
		s.expectEvents("sos", "power-cut", "sos")
	})
}

func TestAFrameThatIsSentAgainRaisesNoSecondEvent(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		s.keepEvents()
		logIn(s.trackers, "van").report(alarmed(1, device.SOS), alarmed(1, device.SOS))
		logIn(s.Deployment, "van").report(alarmed(1, device.SOS))
		s.expectEvents("sos")

		// Nothing tells two heartbeats apart, so each may be a press of the button.
		heartbeat := device.Position{Absent: true, Alarms: device.SOS}
		logIn(s.trackers, "van").report(alarmed(2, device.SOS), heartbeat, heartbeat)
		s.expectEvents("sos", "sos", "sos", "sos")
	})
}

func TestARefusedEventIsUnansweredAndIsRaisedAgain(t *testing.T) {
	t.Parallel()
	const archive = "durable:archive:all"
	s := start(t, func(s *server.Settings) {
		s.Queues.Declare = []server.Queue{{Name: archive, Topic: name.Events, MaxMessages: 1}}
	})
	tracker := logIn(s.trackers, "van")
	tracker.report(withBits(1, device.PowerCut))
	tracker.write("report " + encode(withBits(2, device.SOS)))
	tracker.exchange("twice a", "aa")
	s.AwaitMetric(`mooring_devices_events_total{outcome="refused",protocol="line"}`, 1)
	s.awaitTracker(van, "the SOS is open all the same", func(t *wire.Tracker) bool { return t.Sos > 0 })

	rig.Must(s.Admin.Purge(s.Ctx, archive))
	tracker.report(withBits(3, device.SOS))
	s.expectEvents("sos")
}

func TestAnSOSStaysUntilThatOneIsAcknowledged(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		expectOpen := func(want ...string) {
			s.Helper()
			var got []string
			for terminal, err := range s.Admin.Select(s.Ctx, "sos") {
				s.Check(err)
				got = append(got, terminal.Name)
			}
			if !slices.Equal(got, want) {
				s.Errorf("%q have an open SOS, want %q", got, want)
			}
		}
		as := func(options tokens.Options) *agent.Agent {
			return s.ConnectToken(rig.Must(s.Admin.Issue(s.Ctx, "desk", options)))
		}
		logIn(s.trackers, "van").report(alarmed(1, device.SOS), at(2))
		s.restart()
		expectOpen(van)
		seen := rig.Must(s.Admin.Who(s.Ctx, van)).Tracker.Sos
		s.ExpectError(as(tokens.Options{Role: tokens.Viewer}).AcknowledgeSOS(s.Ctx, van, seen), agent.ErrForbidden)
		s.ExpectError(as(tokens.Options{Role: tokens.Operator, Scope: []string{"acme/*"}}).AcknowledgeSOS(s.Ctx, van, seen), agent.ErrForbidden)

		operator := as(tokens.Options{Role: tokens.Operator})
		tracker := logIn(s.trackers, "van")
		tracker.report(alarmed(3, device.SOS))
		s.Check(operator.AcknowledgeSOS(s.Ctx, van, seen))
		expectOpen(van)
		s.Check(operator.AcknowledgeSOS(s.Ctx, van, 0))
		s.ExpectError(operator.AcknowledgeSOS(s.Ctx, van, 0), agent.ErrNobody)

		tracker.report(at(4)) // Its gateway has not heard of the acknowledgement, and must not undo it.
		s.restart()
		expectOpen()
	})
}

// Programs could publish to the topic before the gateway did, and still can.
func TestAClientsEventShowsItsSenderAndOpensNoSOS(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.keepEvents()
	logIn(s.trackers, "van").report(at(1))
	s.Send(s.Connect("app", nil), name.Events, &agent.Message{Properties: map[string]any{"terminal": van, "event": "sos"}})
	if from := s.expectEvents("sos")[0].From; from != "app" {
		t.Errorf("the event is from %s", from)
	}
	s.restart()
	if got := rig.Must(s.Admin.Who(s.Ctx, van)).Tracker; got.Sos != 0 {
		t.Errorf("the tracker is %v", got)
	}
}

func TestARefusedEventDoesNotHideTheEndOfAnotherAlarm(t *testing.T) {
	t.Parallel()
	const archive = "durable:archive:all"
	s := start(t, func(s *server.Settings) {
		s.Queues.Declare = []server.Queue{{Name: archive, Topic: name.Events, MaxMessages: 1}}
	})
	tracker := logIn(s.trackers, "van")
	tracker.report(withBits(1, device.SOS))
	tracker.write("report " + encode(withBits(2, device.PowerCut)))
	tracker.exchange("twice a", "aa")
	rig.Must(s.Admin.Purge(s.Ctx, archive))
	tracker.report(withBits(3, device.SOS))
	s.expectEvents("sos")
}
