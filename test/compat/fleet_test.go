package compat

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/tokens"
	"github.com/mooring/mooring/pkg/wire"
)

var doorLabels = map[string]string{"site": "Köln", "floor": "3"}

var vanPosition = &wire.Position{Time: issued, Lat: 50.94, Lon: 6.96, Speed: 12, Valid: true, Ignition: new(true), Alarms: []string{"sos"}}

const vanDetails = `{"battery":80}`

// enrol trades the release's enrolment token, whose limit is two names.
func (s *fixture) enrol(name string) error {
	config := s.config("factory")
	config.Enrolment = &agent.Enrolment{Name: name}
	config.SaveToken = func(string) error { return nil }
	_, err := agent.Enrol(s.Ctx, config)
	return err
}

// freezeFleet leaves what format 5 has brought: labels, an enrolment with its count, a password, history and a tracker's state.
func (s *fixture) freezeFleet(admin *agent.Agent) {
	rig.Must(admin.Register(s.Ctx, &wire.Registration{Name: "acme/door-1", Labels: doorLabels}))
	s.Check(s.enrol("acme/door-1"))
	password := rig.Must(admin.IssuePassword(s.Ctx, "acme/sensor", tokens.Options{}))
	s.save(s, "password.txt", sheet{{"acme/sensor", password}})
	bridge := s.connect("bridge")
	s.Check(bridge.ReportPosition(s.Ctx, &wire.BridgedPosition{Id: "van", Position: vanPosition, Details: []byte(vanDetails)}))
	bridge.Close()
}

func (s *fixture) expectFleet(admin *agent.Agent) {
	var selected []string
	for terminal, err := range admin.Select(s.Ctx, "site = 'Köln'") {
		s.Check(err)
		selected = append(selected, terminal.Name)
		if !maps.Equal(terminal.Labels, doorLabels) {
			s.Errorf("%s has the labels %v", terminal.Name, terminal.Labels)
		}
	}
	if !slices.Equal(selected, []string{"acme/door-1"}) {
		s.Errorf("the selector gives %q", selected)
	}
	for name, want := range map[string][]string{"acme/door-1": {"enrolled", "registered"}, "door": {"unlinked", "linked"}} {
		var got []string
		for record, err := range admin.History(s.Ctx, &wire.HistoryQuery{Name: name}) {
			s.Check(err)
			if record.Type != "commanded" {
				got = append(got, record.Type)
			}
		}
		if !slices.Equal(got, want) {
			s.Errorf("the history of %s is %q, want %q", name, got, want)
		}
	}
	van := rig.Must(admin.Who(s.Ctx, "other/van")).Tracker
	if !proto.Equal(van.GetPosition(), vanPosition) || string(van.Details) != vanDetails || van.Sos == 0 {
		s.Errorf("the tracker is %v", van)
	}
	s.ExpectErrorText(s.enrol("acme/door-1"), "enrolled already")
	s.Check(s.enrol("acme/door-2"))
	s.ExpectErrorText(s.enrol("acme/door-3"), "which is its limit")
	s.expectPassword(s.sheet("password.txt")[0])
}

func (s *fixture) expectPassword(stored line) {
	login := mqttrig.Login("sensor", stored.text)
	login.Username = stored.label
	login.UsernameFlag = true
	mqttrig.New(s, s.Dial("mqtt"), mqttrig.V5).Connect(login).Disconnect()
}
