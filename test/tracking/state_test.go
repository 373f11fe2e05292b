package tracking

import (
	"slices"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestAParkedTrackersPlaceAndReadingsOutliveARestart(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		parked := at(20)
		parked.Details = map[string]int{"odometer": 7}
		logIn(s.trackers, "van").report(
			parked,
			at(10),            // It was saved without coverage.
			device.Position{}, // The fix is lost.
			device.Position{Absent: true, Ignition: device.IgnitionOff, Details: map[string]int{"battery": 90, "signal": 3}},
			device.Position{Absent: true, Details: map[string]int{"battery": 80}},
		)
		s.restart()
		got := rig.Must(s.Admin.Who(s.Ctx, van)).Tracker
		if got.GetPosition().GetSpeed() != 20 || got.Ignition == nil || *got.Ignition ||
			string(got.Details) != `{"odometer":7}` || string(got.Readings) != `{"battery":80,"signal":3}` {
			s.Errorf("the tracker is %v", got)
		}

		logIn(s.trackers, "van").report(device.Position{Absent: true, Details: map[string]int{"battery": 70}})
		got = s.awaitTracker(van, "it has the new reading", func(t *wire.Tracker) bool { return string(t.Readings) == `{"battery":70,"signal":3}` })
		if got.GetPosition().GetSpeed() != 20 {
			s.Errorf("after a heartbeat, the tracker is %v", got)
		}
	})
}

func TestAPlaceFromTheFutureDoesNotKeepOutLaterOnes(t *testing.T) {
	t.Parallel()
	s := start(t)
	future := at(1)
	future.Time = time.Now().AddDate(19, 0, 0)
	logIn(s.trackers, "van").report(future, at(2))
	s.awaitTracker(van, "it has the second place", func(t *wire.Tracker) bool { return t.Position.GetSpeed() == 2 })
}

func TestARemovedTrackerLeavesNoState(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		tracker := logIn(s.trackers, "van")
		tracker.report(alarmed(1, device.SOS), at(2))
		rig.Must(s.Admin.Unregister(s.Ctx, van))
		s.restart()
		_, err := s.Admin.Who(s.Ctx, van)
		s.ExpectError(err, agent.ErrNobody)
	})
}

func TestALabelOverridesTheListenersOptionWhileTheTrackerIsConnected(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		s.label("line/truck", map[string]string{"device_model": "NEW", "device_zone": "-03:00", "device_colour": "red"})
		logIn(s.trackers, "truck").exchange("options", "new -03")

		tracker := logIn(s.trackers, "van")
		tracker.exchange("options", "old +08")
		s.label(van, map[string]string{"device_model": "new", "device_zone": "Mars"})
		rig.Eventually(s, "the tracker has its own model", func() bool {
			tracker.write("options")
			return tracker.read() == "new +08"
		})
		s.awaitTracker(van, "the wrong label is named", func(t *wire.Tracker) bool { return slices.Equal(t.Unknown, []string{"label device_zone=Mars"}) })
	}, func(s *server.Settings) {
		s.Devices[0].Options = []string{"Model = Old"}
		s.Devices[0].Zone = "+08:00"
	})
}

func TestAWrongListenerIsRefusedWithItsRemedy(t *testing.T) {
	t.Parallel()
	for want, listener := range map[string]server.Listener{
		`has no option "colour"; it has model`: {Protocol: "line", Options: []string{"colour=red"}},
		"with one of old, new":                 {Protocol: "line", Options: []string{"model=next"}},
		"model is given twice":                 {Protocol: "line", Options: []string{"model=old", "model=new"}},
		"use tcp or udp":                       {Protocol: "line", Network: "sctp"},
		"tls: does not work over udp":          {Protocol: "line", Network: "udp", TLS: true},
		"web does not work over udp":           {Protocol: "web", Network: "udp"},
	} {
		d := testbed.New(t)
		listener.Listen = "127.0.0.1:0"
		listener.Allow = []string{"*"}
		d.Settings.Devices = []server.Listener{listener}
		_, err := server.New(d.Settings, server.All, nil, lineProtocol("line"), webProtocol())
		d.ExpectErrorText(err, want)
	}
}

func TestProgramsKeepTheNamesThatWereOnceTheirs(t *testing.T) {
	t.Parallel()
	d := testbed.New(t)
	d.Protocols = []*device.Protocol{lineProtocol("h02")}
	d.Settings.Devices = []server.Listener{{Protocol: "h02", Listen: "127.0.0.1:0", Allow: []string{"*"}}}
	d.Start()
	newTracker(t, d.Dial("h02")).exchange("login van", "ok")
	d.Connect("teltonika/router", nil)
	_, err := agent.Connect(d.Ctx, d.Config(&wire.Claims{Name: "h02/van"}))
	d.ExpectError(err, agent.ErrRefused)
}
