package console

import (
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestATerminalWithoutALinkIsNotReachable(t *testing.T) {
	s := up(t)
	line := rig.NewLine(t, s.local.Gateway)
	door, err := agent.Connect(rig.Context(t), agent.Config{
		Server: s.local.Balancer, Gateways: []string{line.Addr()}, Token: s.token(&wire.Claims{Name: "door"}),
	})
	rig.Check(t, err)
	defer door.Close()
	s.until("GET terminal?name=door", `"online":true,"reachable":true`)
	line.SetDown(true)
	s.until("GET fleet", `"online":true,"reachable":false`)
}
