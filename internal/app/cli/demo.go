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
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

// demoQueues dead-letter a message at its first failure, so that the demo has dead letters to show.
var demoQueues = queue.Declared{Name: simulator.OfficeQueues + "*", Tries: 1, MaxMessages: 500, DropOldest: true}

// demoInterval is the mean time between two reports of one simulated terminal.
const demoInterval = 2 * time.Second

var demoNames = []string{
	"demo/camera-1", "demo/camera-2", "demo/camera-3", "demo/door-1", "demo/door-2", "demo/van-1", "demo/van-2", "demo/van-3",
}

// runDemo runs the simulated Agents, vehicles, MQTT devices and back office of `mooring up --demo` until ctx ends.
// Once they are online, it prints some commands to try.
func runDemo(ctx context.Context, out *output, settings config.Settings, bound server.Addresses) error {
	key, err := settings.ClusterKey()
	if err != nil {
		return err
	}
	tokens, err := issueAll(key, demoNames)
	if err != nil {
		return err
	}
	settings.Server = "" // use this cluster, even if MOORING_SERVER names another
	f := &simulator.AgentFleet{
		Config:    (&client{output: out, settings: settings}).agentConfig(agent.Config{}),
		Tokens:    tokens,
		Every:     demoInterval,
		OnMessage: func(m *agent.Message) { out.notice("%.200s", newMessageResult(m)) },
	}
	out.notice("")
	out.notice("Mooring is up. %d simulated terminals now ask the balancer for a login server,", len(tokens))
	out.notice("log in, test their NAT, and connect to the gateway.")
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := f.Run(ctx); err != nil { // the servers can run on without the demo
			out.notice("the demo fleet has stopped: %v", err)
		}
		return nil
	})
	group.Go(func() error {
		vehiclesOnline, err := startDemoVehicles(ctx, out, group, bound)
		if err != nil {
			return err
		}
		lampsOnline, err := startDemoLamps(ctx, out, group, key, settings, bound)
		if err != nil {
			return err
		}
		deadline := time.Now().Add(answerTimeout)
		for (!vehiclesOnline() || !lampsOnline()) && ctx.Err() == nil && time.Now().Before(deadline) {
			time.Sleep(10 * time.Millisecond)
		}
		if _, err := awaitFleet(ctx, out, f, 0); err != nil || ctx.Err() != nil {
			return err
		}
		for line := range strings.Lines(demoInstructions(settings, bound)) {
			out.notice("%s", strings.TrimSuffix(line, "\n"))
		}
		return printConsoleLink(out, settings, bound)
	})
	group.Go(func() error {
		if err := simulator.RunOffice(ctx, f.Config, key); err != nil {
			out.notice("the demo's back office has stopped: %v", err)
		}
		return nil
	})
	return group.Wait()
}

// demoInstructions returns the commands that the demo suggests.
func demoInstructions(settings config.Settings, bound server.Addresses) string {
	setUp := ""
	if settings.Data != config.Default().Data {
		setUp = "  export MOORING_DATA=" + shellWord(settings.Data) + "\n"
	}
	if settings.KeyFile != "" {
		setUp += "  export MOORING_KEY_FILE=" + shellWord(settings.KeyFile) + "\n"
	}
	return fmt.Sprintf(`
In a second terminal window, in this folder, try:

%[1]s  # List the fleet, and send one terminal a request.
  %[2]s who
  %[2]s request demo/camera-1 hello

  # Watch the readings that match a selector.
  %[2]s receive %[3]s --selector "celsius >= 20" --count 3

  # Follow vehicles with GPS trackers, and ask one where it is.
  %[2]s receive topic:positions --count 3
  %[2]s request jt808/013800000001 --type locate

%[5]s
  # Store a message in a queue, and consume it.
  %[2]s send queue:jobs "open door 2"
  %[2]s receive queue:jobs --count 1

Metrics are at http://%[4]s/metrics. Ctrl-C stops everything.
Messages that the terminals receive appear here.

`, setUp, invocation(), simulator.Topic, config.LocalAddress(bound.HTTP), demoMQTTInstructions(settings, bound))
}

// demoListeners are added after the user's own tracker listeners. They accept any id, so they always bind loopback.
var demoListeners = []server.Listener{
	{Protocol: "jt808", Listen: "127.0.0.1:0", Allow: []string{"*"}},
	{Protocol: "gt06", Listen: "127.0.0.1:0", Allow: []string{"*"}},
}

// demoIDs holds the first tracker id for each of demoListeners. They differ from the defaults of `simulate`, so both can run.
var demoIDs = []string{"013800000001", "350000000000001"}

// startDemoVehicles starts eight vehicles for each demo listener, and returns a function that reports whether all of them are online.
func startDemoVehicles(ctx context.Context, out *output, group *errgroup.Group, bound server.Addresses) (online func() bool, _ error) {
	var fleets []*simulator.VehicleFleet
	for i, address := range bound.Devices[len(bound.Devices)-len(demoListeners):] {
		f, err := simulator.NewVehicleFleet(simulator.VehicleConfig{
			Protocol: demoListeners[i].Protocol, Address: address.String(), FirstID: demoIDs[i], Count: 8, Every: demoInterval,
		})
		if err != nil {
			return nil, err
		}
		fleets = append(fleets, f)
		group.Go(func() error {
			if err := f.Run(ctx); err != nil { // the servers can run on without the demo
				out.notice("the demo vehicles have stopped: %v", err)
			}
			return nil
		})
	}
	offline := func(f *simulator.VehicleFleet) bool { return f.Progress().Online < f.Progress().Vehicles }
	return func() bool { return !slices.ContainsFunc(fleets, offline) }, nil
}
