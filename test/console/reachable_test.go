package console

import (
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestATerminalWithoutAConnectionIsNotReachable(t *testing.T) {
	o := up(t)
	proxy := rig.NewProxy(t, o.local.Gateway)
	door, err := agent.Connect(rig.Context(t), agent.Config{
		Server: o.local.Balancer, Gateways: []string{proxy.Addr()}, Token: o.Token(&wire.Claims{Name: "door"}),
	})
	rig.Check(t, err)
	defer door.Close()
	o.awaitResponse("GET terminal?name=door", `"online":true,"reachable":true`)
	proxy.SetDown(true)
	o.awaitResponse("GET fleet", `"online":true,"reachable":false`)
}
