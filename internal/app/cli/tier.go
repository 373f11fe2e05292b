package cli

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/edge/login"
	"github.com/mooring/mooring/internal/transport/gctune"
	"github.com/mooring/mooring/pkg/server"
)

const settingsHelp = `Each setting comes from its flag, or else its MOORING_* variable, the --config
file, or its default. For example, --log.level is also MOORING_LOG_LEVEL.

The server logs "ready" with its addresses once it is serving. On SIGTERM it
shuts down gracefully.`

// Balancer runs the lbserver program and returns its exit status.
func Balancer() int {
	return execute(tierCommand(server.Balancer, nil, &cobra.Command{
		Use:     "lbserver",
		Long:    "Mooring's first tier: tells terminals which login server and gateways to use.",
		Example: "  lbserver --key-file cluster.key --host 0.0.0.0",
	}))
}

// Login runs the loginserver program and returns its exit status.
func Login() int {
	return execute(tierCommand(server.Login, setMemoryLimit, &cobra.Command{
		Use:     "loginserver",
		Long:    "Mooring's second tier: logs terminals in, detects their kind of NAT and answers\ntheir heartbeats.",
		Example: "  loginserver --key-file cluster.key --host 0.0.0.0 --advertise login1.example.com --balancers lb.example.com",
	}))
}

// setMemoryLimit makes a login server that is nearly full collect garbage sooner, unless the user has set a limit.
// Its heap is almost all login sessions, and would otherwise grow to twice their size.
func setMemoryLimit(_ context.Context, _ *output, settings config.Settings, _ server.Addresses) error {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(login.MemoryBudget(settings.Login))
	}
	return nil
}

// Gateway runs the gateway program and returns its exit status.
func Gateway() int {
	return execute(tierCommand(server.Gateway, nil, &cobra.Command{
		Use:     "gateway",
		Long:    "Mooring's third tier: routes messages between Agents, and stores persistent\nmessages until they are consumed.",
		Example: "  gateway --data /var/lib/mooring --host 0.0.0.0 --advertise gw.example.com --balancers lb.example.com",
	}))
}

// A startHook is called once the servers are serving. If it blocks, it must return when ctx ends.
// The servers stop only after it has returned.
type startHook func(ctx context.Context, out *output, settings config.Settings, bound server.Addresses) error

// tierCommand makes cmd a command that runs the given tiers. onStart may be nil.
func tierCommand(tiers server.Tiers, onStart startHook, cmd *cobra.Command) *cobra.Command {
	cmd.Long += "\n\n" + settingsHelp
	cmd.Args = checkArgs
	cmd.Flags().SortFlags = false
	check := cmd.Flags().Bool("check", false, "Validate and print the settings, then exit. No port is bound and no file is written.")
	config.AddFlags(cmd.Flags(), config.Sections(tiers)...)
	addHiddenFlags(cmd.Flags(), config.Sections(server.All)...) // so that one command line suits every tier
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := serverSettings(cmd)
		if err != nil {
			return err
		}
		_, keyErr := settings.ClusterKey()
		if errors.Is(keyErr, config.ErrNoKey) && settings.MakesKey(tiers) {
			keyErr = nil
		}
		if err := errors.Join(settings.Validate(tiers), keyErr); err != nil {
			return withStatus(statusUsage, err)
		}
		if *check {
			newOutput(cmd).warnOfExposure(settings)
			return printSettings(newOutput(cmd), settings.Shown(config.Sections(tiers)...))
		}
		return runTiers(cmd, settings, tiers, onStart)
	}
	return cmd
}

// serverSettings loads the settings of a command that runs tiers, and adds those that --demo needs.
func serverSettings(cmd *cobra.Command) (config.Settings, error) {
	settings, err := loadSettings(cmd)
	if demo, _ := cmd.Flags().GetBool("demo"); demo {
		settings.Devices = append(settings.Devices, demoListeners...)
		settings.Queues.Declare = append(settings.Queues.Declare, demoQueues)
		addDemoMQTT(&settings)
	}
	return settings, err
}

func printSettings(out *output, shown map[string]any) error {
	if out.json {
		return out.object(shown)
	}
	encoder := yaml.NewEncoder(out.stdout)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(shown), encoder.Close())
}

// runTiers runs the servers until the command's context ends or one of them fails.
func runTiers(cmd *cobra.Command, settings config.Settings, tiers server.Tiers, onStart startHook) error {
	ctx, out := cmd.Context(), newOutput(cmd)
	log, _ := settings.Log.Logger(out.stderr) // validated with the other settings
	reloads := newReloader(cmd, settings, log)
	s, err := server.New(server.Settings(settings), tiers, log)
	if bind, ok := errors.AsType[*net.OpError](err); ok && errors.Is(bind, syscall.EADDRNOTAVAIL) {
		return usageError("this machine cannot bind %v; give its own addresses as host, alt-host and http.listen, "+
			"and, if it is behind a NAT, the public address as advertise", bind.Addr)
	} else if err != nil {
		return err
	}

	// The servers have a context of their own, so that after a signal they run until onStart has returned.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.Run(serving) })
	group.Go(func() error {
		gctune.Run(ctx)
		return nil
	})
	if len(s.Addresses().Devices) > 0 {
		group.Go(func() error {
			reloads.run(ctx, s)
			return nil
		})
	}
	group.Go(func() error {
		defer stop()
		select {
		case <-ctx.Done():
			return nil
		case <-s.Started():
		}
		if err := logReady(ctx, out, log, s.Addresses(), settings.Devices); err != nil {
			return err
		}
		if onStart != nil {
			if err := onStart(ctx, out, settings, s.Addresses()); err != nil {
				return err
			}
		}
		<-ctx.Done()
		return nil
	})
	return group.Wait()
}

// logReady logs the "ready" line with the bound addresses. It ignores log.level, because scripts wait for this line.
func logReady(ctx context.Context, out *output, log *slog.Logger, bound server.Addresses, listeners []server.Listener) error {
	record := slog.NewRecord(time.Now(), slog.LevelInfo, "ready", 0)
	object := map[string]string{}
	add := func(key string, address netip.AddrPort) {
		if address.IsValid() {
			object[key] = address.String()
			record.AddAttrs(slog.String(key, object[key]))
		}
	}
	add("balancer", bound.Balancer)
	add("login", bound.Login)
	add("login_second", bound.LoginSecond)
	add("gateway", bound.Gateway)
	add("http", bound.HTTP)
	add("stomp", bound.STOMP)
	add("openwire", bound.OpenWire)
	add("mqtt", bound.MQTT)
	if bound.Console != bound.HTTP {
		add("console", bound.Console)
	}
	for i, address := range bound.Devices {
		if key := listeners[i].Name(); object[key] == "" {
			add(key, address)
		}
	}
	return errors.Join(out.result(object), log.Handler().Handle(ctx, record))
}
