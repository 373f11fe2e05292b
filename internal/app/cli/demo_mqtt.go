package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/app/simulator"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// demoLampsName is the name in the shared token of the demo's MQTT devices.
const demoLampsName = "demo/lamps"

// demoLamps holds the version of MQTT that each of those devices speaks, by its client id.
var demoLamps = map[string]packet.Version{"hall": packet.V5, "stairs": packet.V5, "porch": packet.V311}

// addDemoMQTT turns MQTT on, unless the user has. The port is then only on loopback, where it needs no TLS.
func addDemoMQTT(settings *config.Settings) {
	if settings.MQTT.Listen == "" {
		settings.MQTT.Listen = "127.0.0.1:0"
		settings.MQTT.TLS = false
	}
}

// startDemoLamps starts the MQTT devices, and returns a function that reports whether all of them are online.
func startDemoLamps(
	ctx context.Context, out *output, group *errgroup.Group, key *token.Key, settings config.Settings, bound server.Addresses,
) (online func() bool, _ error) {
	shared, err := key.Issue(&wire.Claims{Name: demoLampsName, Shared: true}, time.Now())
	if err != nil {
		return nil, err
	}
	var secure *tls.Config
	if settings.MQTT.TLS {
		// This process has bound the port itself, and the user's own certificate need not name that address.
		secure = &tls.Config{InsecureSkipVerify: true}
	}
	var lamps []*simulator.Lamp
	for id, version := range demoLamps {
		lamp := &simulator.Lamp{
			ID: id, Token: shared.Text(), Version: version, Address: config.LocalAddress(bound.MQTT), TLS: secure, Every: demoInterval,
			OnMessage: func(payload string) {
				out.notice("-> %s [MQTT]: %.200s", name.ClientInstance(demoLampsName, id), payload)
			},
		}
		lamps = append(lamps, lamp)
		group.Go(func() error {
			if err := lamp.Run(ctx); err != nil { // the servers can run on without the demo
				out.notice("one of the demo's MQTT devices has stopped: %v", err)
			}
			return nil
		})
	}
	offline := func(l *simulator.Lamp) bool { return !l.Online() }
	return func() bool { return !slices.ContainsFunc(lamps, offline) }, nil
}

// demoMQTTInstructions returns the commands that the demo suggests for its MQTT devices.
func demoMQTTInstructions(settings config.Settings, bound server.Addresses) string {
	host, port, _ := net.SplitHostPort(config.LocalAddress(bound.MQTT))
	var setUp, trust string
	switch {
	case settings.MQTT.TLS && settings.Certificate.File != "": // Clients must use a name that this certificate has.
		host = settings.Advertised()
		trust = " --tls-use-os-certs"
	case settings.MQTT.TLS:
		setUp = "  " + invocation() + " authority > mooring.pem\n"
		trust = " --cafile mooring.pem"
	}
	return fmt.Sprintf(`  # Switch two lamps that speak MQTT, and read all lamps' retained states.
  %[1]s request %[2]s/~hall on
  %[1]s send %[2]s/~porch on
  %[1]s browse "topic:%[3]s*/state"

  # Watch the lamps with an MQTT client, here from Debian's mosquitto-clients.
%[4]s  mosquitto_sub -h %[5]s -p %[6]s%[7]s -u any -P "$(%[1]s token guest)" -t '%[3]s#' -v -C 6
`, invocation(), demoLampsName, simulator.LampTopics, setUp, host, port, trust)
}
