package tracking

import (
	"slices"
	"testing"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/tokens"
	"github.com/mooring/mooring/pkg/wire"
)

func (s *site) connectBridge(name string) *agent.Agent {
	s.Helper()
	return s.trackers.ConnectToken(rig.Must(s.Admin.Issue(s.Ctx, name, tokens.Options{Bridge: true})))
}

func TestABridgesPositionIsLikeATrackersOwn(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		s.keepEvents()
		positions := s.follow(name.Positions)
		bridge := s.connectBridge("flespi")
		position := &wire.Position{Time: epoch.UnixMilli(), Lat: -35, Lon: 4.5, Valid: true, Ignition: new(true), Alarms: []string{"sos"}}
		for range 2 { // as after a lost answer
			s.Check(bridge.ReportPosition(s.Ctx, &wire.BridgedPosition{Id: "7", Position: position, Details: []byte(`{"fuel": 3}`)}))
		}
		s.expectEvents("sos")
		if m := s.Receive(positions); m.From != "flespi/7" || m.Properties["protocol"] != "flespi" || m.Properties["ignition"] != true {
			s.Errorf("the position is %+v", m)
		}
		s.awaitTracker("flespi/7", "it has a place and an SOS", func(t *wire.Tracker) bool { return t.Sos > 0 && string(t.Details) == `{"fuel":3}` })
	})
}

func TestABridgesWrongPositionIsRefusedWithItsRemedy(t *testing.T) {
	t.Parallel()
	s := start(t)
	right := &wire.BridgedPosition{Id: "7", Position: &wire.Position{Lat: 1}}
	s.ExpectError(s.Connect("flespi", nil).ReportPosition(s.Ctx, right), agent.ErrForbidden)
	s.ExpectErrorText(s.connectBridge("line").ReportPosition(s.Ctx, right), "the gateway's own protocols")
	bridge := s.connectBridge("wialon")
	for want, wrong := range map[string]*wire.BridgedPosition{
		"cannot be a tracker's id": {Id: "../7", Position: right.Position},
		"there is no position":     {Id: "7"},
		"give degrees":             {Id: "7", Position: &wire.Position{Lat: 91}},
		"one JSON object":          {Id: "7", Position: right.Position, Details: []byte("[]")},
		"power-cut":                {Id: "7", Position: &wire.Position{Alarms: []string{"powerCut"}}},
	} {
		s.ExpectErrorText(bridge.ReportPosition(s.Ctx, wrong), want)
	}
}

func TestOpenSOSesCannotExceedTheLimitOnNames(t *testing.T) {
	t.Parallel()
	s := start(t, func(s *server.Settings) { s.Fleet.MaxUnregistered = 3 })
	bridge := s.connectBridge("flespi")
	for _, id := range []string{"1", "2", "3", "4", "5"} {
		s.Check(bridge.ReportPosition(s.Ctx, &wire.BridgedPosition{Id: id, Position: &wire.Position{Alarms: []string{"sos"}}}))
	}
	rig.Eventually(t, "only the latest three are left", func() bool {
		var open []string
		for terminal, err := range s.Admin.Select(s.Ctx, "sos") {
			s.Check(err)
			open = append(open, terminal.Name)
		}
		return slices.Equal(open, []string{"flespi/3", "flespi/4", "flespi/5"})
	})
}
