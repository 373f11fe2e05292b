package simulator

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

// newLamp returns a gateway, and a lamp named lamps/~hall that is ready to connect to it.
func newLamp(t *testing.T, version packet.Version) (*testbed.Deployment, *Lamp) {
	t.Parallel()
	d := testbed.Start(t, func(s *server.Settings) { s.MQTT.Listen = "0" })
	secure := d.ClientTLS()
	secure.ServerName = "localhost"
	return d, &Lamp{
		ID: "hall", Token: d.Token(testbed.Shared("lamps")), Version: version, Address: d.Addr["mqtt"], TLS: secure, Every: 20 * time.Millisecond,
	}
}

func TestALampIsSwitchedByItsInboxAndLeavesAWill(t *testing.T) {
	for name, version := range map[string]packet.Version{"3.1.1": packet.V311, "5": packet.V5} {
		t.Run(name, func(t *testing.T) {
			d, lamp := newLamp(t, version)
			operator := d.Connect("operator", nil)
			states := d.Subscribe(operator, "topic:lamps/hall/state", agent.SubscribeOptions{})
			readings := d.Subscribe(operator, "topic:lamps/hall/watts", agent.SubscribeOptions{})
			ctx, cutPower := context.WithCancel(t.Context())
			ended := make(chan error, 1)
			go func() { ended <- lamp.Run(ctx) }()

			d.Expect(states, "off")
			d.Receive(readings) // The lamp's wait for a packet has timed out by now, and must still work.
			d.SendText(operator, "lamps/~hall", "on")
			d.Expect(states, "on")
			cutPower()
			d.Expect(states, "offline")
			d.Check(rig.Next(t, ended))
			d.ExpectStored(operator, "topic:lamps/hall/state", "offline")
		})
	}
}

func TestALampThatIsRefusedStops(t *testing.T) {
	_, lamp := newLamp(t, packet.V311)
	lamp.Token = "wrong"
	if err := lamp.Run(rig.Context(t)); !errors.Is(err, errRefused) {
		t.Fatalf("Run = %v, want a refusal", err)
	}
}
