package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/app/simulator"
	"github.com/mooring/mooring/internal/app/vehicle"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

// demoQueues give up on a message at once, so that the demo has dead letters to show.
var demoQueues = queue.Declared{Name: simulator.OfficeQueues + "*", Tries: 1, MaxMessages: 500, DropOldest: true}

var demoNames = []string{
	"demo/camera-1", "demo/camera-2", "demo/camera-3", "demo/door-1", "demo/door-2", "demo/van-1", "demo/van-2", "demo/van-3",
}

func runDemo(ctx context.Context, out *output, settings config.Settings, bound server.Addresses) error {
	key, err := settings.ClusterKey()
	if err != nil {
		return err
	}
	tokens, err := issueAll(key, demoNames)
	if err != nil {
		return err
	}
	settings.Server = "" // this cluster, whatever MOORING_SERVER says
	f := &simulator.Fleet{
		Config: (&client{output: out, settings: settings}).locate(agent.Config{}), Tokens: tokens, Every: 2 * time.Second,
		OnMessage: func(m *agent.Message) { out.remark("%.200s", newMessageResult(m)) },
	}
	out.remark("")
	out.remark("Mooring is up. %d simulated terminals now ask the balancer for a login server,", len(tokens))
	out.remark("log in, test their NAT, and link to the gateway.")
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := f.Run(ctx); err != nil { // no reason to stop the servers
			out.remark("the demo fleet has stopped: %v", err)
		}
		return nil
	})
	group.Go(func() error {
		if err := driveDemo(ctx, out, group, bound); err != nil {
			return err
		}
		if _, err := awaitFleet(ctx, out, f, 0); err != nil || ctx.Err() != nil {
			return err
		}
		for line := range strings.Lines(tour(settings, bound)) {
			out.remark("%s", strings.TrimSuffix(line, "\n"))
		}
		return invite(out, settings, bound)
	})
	group.Go(func() error {
		if err := simulator.RunOffice(ctx, f.Config, key); err != nil {
			out.remark("the demo's back office has stopped: %v", err)
		}
		return nil
	})
	return group.Wait()
}

func tour(settings config.Settings, bound server.Addresses) string {
	setUp := ""
	if settings.Data != config.Default().Data {
		setUp = "  export MOORING_DATA=" + shellWord(settings.Data) + "\n"
	}
	if settings.KeyFile != "" {
		setUp += "  export MOORING_KEY_FILE=" + shellWord(settings.KeyFile) + "\n"
	}
	return fmt.Sprintf(`
In a second terminal, in this folder, try:

%[1]s  # See the fleet, and ask one terminal something.
  %[2]s who
  %[2]s request demo/camera-1 hello

  # Watch their readings, or only some.
  %[2]s receive %[3]s --selector "celsius >= 20" --count 3

  # Follow vehicles with GPS trackers, and ask one where it is.
  %[2]s receive topic:positions --count 3
  %[2]s request jt808/013800000001 --type locate

  # Leave a message on disk, and collect it.
  %[2]s send queue:jobs "open door 2"
  %[2]s receive queue:jobs --count 1

Metrics are at http://%[4]s/metrics. Ctrl-C stops everything.
What the terminals are sent appears here.

`, setUp, invocation(), simulator.Topic, config.Inside(bound.HTTP))
}

// demoListeners follow the user's own, on loopback whatever the host is.
var demoListeners = []server.Listener{
	{Protocol: "jt808", Listen: "127.0.0.1:0", Allow: []string{"*"}},
	{Protocol: "gt06", Listen: "127.0.0.1:0", Allow: []string{"*"}},
}

// demoIDs leave the usual ones of `simulate` free.
var demoIDs = []string{"013800000001", "350000000000001"}

// driveDemo starts eight vehicles for each demo listener, and returns once they are online.
func driveDemo(ctx context.Context, out *output, group *errgroup.Group, bound server.Addresses) error {
	var fleets []*vehicle.Fleet
	for i, address := range bound.Devices[len(bound.Devices)-len(demoListeners):] {
		f, err := vehicle.New(vehicle.Config{
			Protocol: demoListeners[i].Protocol, Address: address.String(), FirstID: demoIDs[i], Count: 8, Every: 2 * time.Second,
		})
		if err != nil {
			return err
		}
		fleets = append(fleets, f)
		group.Go(func() error {
			if err := f.Run(ctx); err != nil { // no reason to stop the servers
				out.remark("the demo vehicles have stopped: %v", err)
			}
			return nil
		})
	}
	offline := func(f *vehicle.Fleet) bool { return f.Progress().Online < f.Progress().Vehicles }
	for began := time.Now(); slices.ContainsFunc(fleets, offline) && ctx.Err() == nil && time.Since(began) < answerTimeout; {
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}
