package devices

import (
	"context"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/app/simulator"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
)

func TestTheSimulatorDrivesEveryProtocol(t *testing.T) {
	listeners := []server.Listener{listenerFor("osmand", device.TCP)}
	for _, protocol := range []string{"jt808", "gt06", "h02", "teltonika", "queclink"} {
		listeners = append(listeners, listenerFor(protocol, device.TCP), listenerFor(protocol, device.UDP))
	}
	for _, l := range listeners {
		t.Run(l.Name(), func(t *testing.T) {
			d := start(t, func(s *server.Settings) { s.Devices = []server.Listener{l} })
			nextEvent := follow(d, name.Events, agent.SubscribeOptions{})
			fleet, err := simulator.NewVehicleFleet(simulator.VehicleConfig{
				Protocol: l.Protocol, Network: device.Network(l.Network), Address: d.Addr[l.Name()], Count: 2, Every: 50 * time.Millisecond,
				Reporting: func(vehicle int, p *device.Position) bool {
					if vehicle == 1 {
						p.Alarms = device.SOS
					}
					return true
				},
			})
			d.Check(err)
			ctx, stop := context.WithCancel(d.Ctx)
			ended := make(chan error, 1)
			go func() { ended <- fleet.Run(ctx) }()
			defer func() {
				stop()
				d.Check(<-ended)
			}()

			if m := nextEvent(); m.From != fleet.Name(1) || m.Properties["event"] != "sos" || m.Properties["lat"] == nil {
				t.Errorf("%s raised %s, want an SOS of %s with its place", m.From, m.Body, fleet.Name(1))
			}
			rig.Eventually(t, "both are online", func() bool { return fleet.Progress().Online == 2 })
			if _, err := ask(d, fleet.Name(0), "locate", "")(); err != nil {
				t.Errorf("locate: %v", err)
			}
		})
	}
}
