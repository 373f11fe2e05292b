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

const settingsHelp = `Settings come from flags, then MOORING_* variables, then --config, then defaults:
--log.level is also MOORING_LOG_LEVEL. It prints "ready" with its addresses once
it serves, and drains on SIGTERM.`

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
	return execute(tierCommand(server.Login, keepToBudget, &cobra.Command{
		Use:     "loginserver",
		Long:    "Mooring's second tier: logs terminals in, tells their kind of NAT and answers\ntheir heartbeats.",
		Example: "  loginserver --key-file cluster.key --host 0.0.0.0 --advertise login1.example.com --balancers lb.example.com",
	}))
}

// keepToBudget has a login server that is nearly full collect garbage sooner. Its
// heap is almost all sessions, and would otherwise grow to twice their size.
func keepToBudget(_ context.Context, _ *output, settings config.Settings, _ server.Addresses) error {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(login.MemoryBudget(settings.Login))
	}
	return nil
}

// Gateway runs the gateway program and returns its exit status.
func Gateway() int {
	return execute(tierCommand(server.Gateway, nil, &cobra.Command{
		Use:     "gateway",
		Long:    "Mooring's third tier: routes messages between Agents, and keeps those that must\nwait.",
		Example: "  gateway --data /var/lib/mooring --host 0.0.0.0 --advertise gw.example.com --balancers lb.example.com",
	}))
}

// A companion runs beside a server, from when it serves until before it stops.
type companion func(ctx context.Context, out *output, settings config.Settings, bound server.Addresses) error

// tierCommand completes cmd as a command that runs tiers.
func tierCommand(tiers server.Tiers, beside companion, cmd *cobra.Command) *cobra.Command {
	cmd.Long += "\n\n" + settingsHelp
	cmd.Args = arguments
	cmd.Flags().SortFlags = false
	check := cmd.Flags().Bool("check", false, "Validate and print the settings, then exit. It binds and writes nothing.")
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
		return runTiers(cmd, settings, tiers, beside)
	}
	return cmd
}

// serverSettings reads the settings of a command that runs tiers.
func serverSettings(cmd *cobra.Command) (config.Settings, error) {
	settings, err := loadSettings(cmd)
	if demo, _ := cmd.Flags().GetBool("demo"); demo {
		settings.Devices = append(settings.Devices, demoListeners...)
		settings.Queues.Declare = append(settings.Queues.Declare, demoQueues)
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

func runTiers(cmd *cobra.Command, settings config.Settings, tiers server.Tiers, beside companion) error {
	ctx, out := cmd.Context(), newOutput(cmd)
	log, err := settings.Log.Logger(out.stderr)
	if err != nil {
		return err
	}
	s, err := server.New(server.Settings(settings), tiers, log)
	if bind, ok := errors.AsType[*net.OpError](err); ok && errors.Is(bind, syscall.EADDRNOTAVAIL) {
		return usageError("this machine cannot bind %v; give its own addresses as host, alt-host and http.listen, "+
			"and the public address of a NAT before it as advertise", bind.Addr)
	} else if err != nil {
		return err
	}

	// The server outlives the signal until its companion has left.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.Run(serving) })
	group.Go(func() error {
		gctune.Run(ctx)
		return nil
	})
	if len(s.Addresses().Devices) > 0 {
		group.Go(func() error {
			followAllowLists(ctx, cmd, s, log, settings.Devices)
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
		if err := announce(ctx, out, log, s.Addresses(), settings.Devices); err != nil {
			return err
		}
		if beside != nil {
			if err := beside(ctx, out, settings, s.Addresses()); err != nil {
				return err
			}
		}
		<-ctx.Done()
		return nil
	})
	return group.Wait()
}

// announce logs the ready line whatever log.level is, since scripts wait for it.
func announce(ctx context.Context, out *output, log *slog.Logger, bound server.Addresses, listeners []server.Listener) error {
	record, object := slog.NewRecord(time.Now(), slog.LevelInfo, "ready", 0), map[string]string{}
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
	if bound.Console != bound.HTTP {
		add("console", bound.Console)
	}
	for i, address := range bound.Devices {
		if protocol := listeners[i].Protocol; object[protocol] == "" {
			add(protocol, address)
		}
	}
	return errors.Join(out.result(object), log.Handler().Handle(ctx, record))
}
