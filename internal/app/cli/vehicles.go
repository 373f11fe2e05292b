package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/app/vehicle"
	"github.com/mooring/mooring/internal/transport/socket"
)

// vehicleFlags are what `simulate` needs for trackers in place of Agents.
type vehicleFlags struct{ protocol, address, firstID string }

func (v *vehicleFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&v.protocol, "protocol", "", "Drive vehicles that speak jt808 or gt06, in place of Agents.")
	cmd.Flags().StringVar(&v.address, "address", "", "With --protocol: its listener, as HOST:PORT. Empty means that of the cluster on this machine.")
	cmd.Flags().StringVar(&v.firstID, "first-id", "", "With --protocol: the id to count up from, in place of 013900000001 or 860000000000001.")
}

// listener returns --address, or else where a local cluster listens for the protocol.
func (v *vehicleFlags) listener(settings config.Settings) string {
	local, _ := settings.ReadLocal()
	address := cmp.Or(v.address, local.Devices[strings.ToLower(v.protocol)])
	for _, l := range settings.Devices {
		if bound, ok := socket.ParseBind(l.Listen); ok && strings.EqualFold(l.Protocol, v.protocol) {
			address = cmp.Or(address, config.Inside(bound))
		}
	}
	return address
}

func (s *simulation) runVehicles(ctx context.Context, c *client) error {
	address := s.listener(c.settings)
	f, err := vehicle.New(vehicle.Config{Protocol: s.protocol, Address: address, FirstID: s.firstID, Count: s.count, Every: s.every})
	if err != nil {
		return withStatus(statusUsage, err)
	} else if address == "" {
		return usageError(`no %s listener is known here; give its --address, or start `+"`mooring up`"+
			` with --devices '[{protocol: %[1]s, listen: "127.0.0.1:7611", allow: ["*"]}]'`, s.protocol)
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() {
		ended <- f.Run(running)
		stop()
	}()
	if awaitVehicles(running, c.output, f) {
		c.remark("ready: %s online, from %s on", plural(s.count, "vehicle"), f.Name(0))
		lasting, cancel := within(running, s.length)
		<-lasting.Done()
		cancel()
	}
	online := f.Progress().Online
	stop()
	if err := <-ended; err != nil {
		return err
	}
	p := f.Progress()
	p.Online = online
	return c.result(p, fmt.Sprintf("%d of %d online; reported %d, answered %d, cut %d", p.Online, p.Vehicles, p.Reported, p.Answered, p.Cut))
}

// awaitVehicles shows progress, and reports whether all came online before ctx ended.
func awaitVehicles(ctx context.Context, out *output, f *vehicle.Fleet) bool {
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
