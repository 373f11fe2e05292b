package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/app/simulator"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
)

// vehicleFlags holds the flags with which simulate runs trackers instead of Agents.
type vehicleFlags struct{ protocol, network, address, firstID string }

func (v *vehicleFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&v.protocol, "protocol", "",
		"Simulate vehicles instead of Agents. Their trackers speak jt808, gt06, h02, teltonika, queclink or osmand.")
	cmd.Flags().StringVar(&v.network, "network", "", "With --protocol: tcp, which is the default, or udp.")
	cmd.Flags().StringVar(&v.address, "address", "",
		"With --protocol: the gateway's listener, as HOST:PORT. The default is that of the cluster on this machine.")
	cmd.Flags().StringVar(&v.firstID, "first-id", "",
		"With --protocol: the first tracker's id. The default depends on the protocol, such as 013900000001 for jt808.")
}

// listenerAddress returns --address, or else where a local cluster listens for the protocol on the network.
func (v *vehicleFlags) listenerAddress(settings config.Settings) string {
	local, _ := settings.ReadLocal()
	wanted := server.Listener{Protocol: v.protocol, Network: v.network}.Name()
	address := cmp.Or(v.address, local.Devices[strings.ToLower(wanted)])
	for _, l := range settings.Devices {
		if bound, ok := socket.ParseBind(l.Listen); ok && strings.EqualFold(l.Name(), wanted) {
			address = cmp.Or(address, config.LocalAddress(bound))
		}
	}
	return address
}

func (s *simulation) runVehicles(ctx context.Context, c *client) error {
	address := s.listenerAddress(c.settings)
	f, err := simulator.NewVehicleFleet(simulator.VehicleConfig{
		Protocol: s.protocol, Network: device.Network(strings.ToLower(s.network)),
		Address: address, FirstID: s.firstID, Count: s.count, Every: s.every,
	})
	if err != nil {
		return withStatus(statusUsage, err)
	} else if address == "" {
		return usageError(`no %s listener is known here; give its --address, or start `+"`mooring up`"+
			` with --devices '[{protocol: %[1]s, network: %[2]s, listen: "127.0.0.1:7611", allow: ["*"]}]'`, s.protocol, cmp.Or(s.network, "tcp"))
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() {
		ended <- f.Run(running)
		stop()
	}()
	if awaitVehicles(running, c.output, f) {
		c.notice("ready: %s online, from %s on", plural(s.count, "vehicle"), f.Name(0))
		s.wait(running)
	}
	online := f.Progress().Online
	stop()
	if err := <-ended; err != nil {
		return err
	}
	p := f.Progress()
	p.Online = online
	return c.result(p, fmt.Sprintf("%d of %d online; reported %d, answered %d, cut %d",
		p.Online, p.Vehicles, p.Reported, p.Answered, p.Cut))
}

// awaitVehicles shows progress, and reports whether all came online before ctx ended.
func awaitVehicles(ctx context.Context, out *output, f *simulator.VehicleFleet) bool {
	bar := progressBar{out: out, drawn: time.Now()}
	defer bar.end()
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		p := f.Progress()
		bar.draw(p.Online, p.Vehicles, fmt.Sprintf("%d of %d online", p.Online, p.Vehicles))
		if p.Online == p.Vehicles {
			return true
		}
	}
	return false
}
