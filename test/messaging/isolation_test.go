package messaging

import (
	"testing"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/test/rig"
)

func TestAnAgentTakesItsWorkAwayFromAGatewayWithoutNATS(t *testing.T) {
	var line *rig.Line
	s := clustered.newSite(t, cuttable(&line))
	lonely, healthy := s.nodes[2], s.nodes[0]
	cam := s.connect("cam", echo, func(c *agent.Config) { c.Gateways = []string{lonely.address, healthy.address} })
	admin := s.connect("admin", nil, at(healthy))
	jobs := s.subscribe(cam, "queue:jobs", agent.SubscribeOptions{})

	line.SetDown(true)
	inFlight, err := cam.Send(s.ctx, "queue:jobs", agent.Text("in flight"))
	rig.Check(t, err)
	rig.Eventually(t, "the Agent has moved", func() bool { return cam.Status().Gateway == healthy.address })
	rig.Check(t, inFlight.Wait(s.ctx))
	s.expect(jobs, "in flight")

	line.SetDown(false)
	s.settle(s.nodes...)
	s.send(admin, "queue:jobs", "after")
	s.expect(jobs, "after")
	who, err := admin.Who(s.ctx, "cam")
	if err != nil || who.Link == "" || who.Refusal != "" {
		t.Errorf("who cam = %v, %v", who, err)
	}
}
