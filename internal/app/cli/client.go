package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// localName is the prefix of the temporary name that a command uses when it has neither a token nor --as.
	localName = name.ServerPrefix + "cli"
	// answerTimeout is how long a command waits by default for one answer from the cluster.
	answerTimeout = 30 * time.Second
	// notConnected starts the error of an Agent that could not connect in time.
	notConnected = "timed out waiting for a gateway"
)

// Every client command has flags for these settings. The rarely used ones are hidden from --help.
var (
	clientSettings     = []string{"server", "token", "token-file", "as", "data", "connect-timeout"}
	rareClientSettings = []string{"key", "key-file", "gateways", "gateway.tls", "terminal", "log"}
)

// A client holds what a client command needs: its arguments, its settings, its output, and the means to connect.
type client struct {
	*output
	args        []string
	settings    config.Settings
	watcher     *connWatcher // set by connect
	warnUnsaved sync.Once    // warns that a renewed token could not be saved
}

// clientCommand makes cmd a command that talks to a cluster. It adds the shared flags,
// and calls run once the settings have been loaded and validated.
func clientCommand(cmd *cobra.Command, run func(ctx context.Context, c *client) error) *cobra.Command {
	config.AddFlags(cmd.Flags(), clientSettings...)
	addHiddenFlags(cmd.Flags(), rareClientSettings...)
	if cmd.Args == nil {
		cmd.Args = checkArgs
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings, err := loadSettings(cmd)
		if err != nil {
			return err
		}
		if err := settings.ValidateClient(); err != nil {
			return withStatus(statusUsage, err)
		}
		out := newOutput(cmd)
		out.warnOfExposure(settings)
		return run(cmd.Context(), &client{output: out, args: args, settings: settings})
	}
	return cmd
}

// agentCommand is clientCommand for a command that does all its work within withAgent.
func agentCommand(cmd *cobra.Command, run func(context.Context, *client, *agent.Agent) error) *cobra.Command {
	return clientCommand(cmd, func(ctx context.Context, c *client) error {
		return c.withAgent(ctx, func(a *agent.Agent) error { return run(ctx, c, a) })
	})
}

// addHiddenFlags adds a hidden flag for each setting in the sections that has no flag yet.
func addHiddenFlags(flags *pflag.FlagSet, sections ...string) {
	more := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(more, sections...)
	more.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	flags.AddFlagSet(more)
}

// agentConfig completes cfg with the cluster's address, the login schedule and the logger.
// The cluster is the one at --server, or else the one on this machine.
func (c *client) agentConfig(cfg agent.Config) agent.Config {
	s := c.settings
	cfg.Server = s.Server
	cfg.Schedule = s.Terminal
	cfg.NoTLS = !s.Gateway.TLS
	if s.Server == "" {
		cfg.Server = s.OwnBalancer()
		if local, ok := s.ReadLocal(); ok {
			cfg.Server = local.Balancer
			cfg.Gateways = []string{local.Gateway}
			cfg.NoTLS = local.NoTLS
		}
	}
	if inside, _ := s.GatewayAddresses(); len(inside) > 0 { // validated with the other settings
		cfg.Gateways = inside
	}
	// The Agent logs only at the debug level, because the commands print their own messages about what matters.
	if logger, err := s.Log.Logger(c.stderr); err == nil && logger.Enabled(context.Background(), slog.LevelDebug) {
		cfg.Logger = logger
	}
	return cfg
}

// token returns the token from the settings, or else makes an admin token from the cluster key.
func (c *client) token() (string, error) {
	s := c.settings
	if given, err := s.GivenToken(); given != "" || err != nil {
		return given, withStatus(statusUsage, err)
	}
	key, err := s.ClusterKey()
	if errors.Is(err, config.ErrNoKey) {
		return "", usageError("there is no token, and no key at %s to make one from; give --server and --token, "+
			"or run this in the folder of a `mooring up`, or name its data folder with --data", s.KeyPath())
	} else if err != nil {
		return "", withStatus(statusUsage, err)
	}
	t, err := key.Issue(&wire.Claims{Name: cmp.Or(s.As, localName), Admin: true, Temporary: s.As == ""}, time.Now())
	if err != nil {
		return "", usageError("as: %w", err)
	}
	return t.Text(), nil
}

// saveToken writes a renewed token to the token file, for the next run. A token that was made
// from the cluster key need not be saved, because the next run makes a new one.
func (c *client) saveToken(renewed string) (err error) {
	if path := c.settings.TokenFile; path != "" {
		err = config.ReplaceSecret(path, renewed)
	} else if c.settings.Token != "" {
		err = errors.New("it was given as text")
	}
	if err != nil {
		c.warnUnsaved.Do(func() {
			c.notice("the token was renewed, but only for this run: %v; "+
				"give it as --token-file, in a folder where this user can write", err)
		})
	}
	return err
}

// connect starts an Agent with cfg, after filling in the server and the token. The caller must close the Agent.
func (c *client) connect(ctx context.Context, cfg agent.Config) (a *agent.Agent, err error) {
	cfg = c.agentConfig(cfg)
	cfg.Token, err = c.token()
	if err != nil {
		return nil, err
	}
	cfg.Token, err = c.enrolOnFirstBoot(ctx, cfg.Token)
	if err != nil {
		return nil, err
	}
	cfg.SaveToken = c.saveToken
	attempt, giveUp := withTimeout(ctx, c.settings.ConnectTimeout)
	defer giveUp()
	watcher := &connWatcher{out: c.output, giveUp: giveUp, since: time.Now()}
	c.watcher = watcher
	onChange := cfg.OnChange
	cfg.OnChange = func(status agent.Status) {
		watcher.observe(status)
		if onChange != nil {
			onChange(status)
		}
	}

	a, err = agent.Connect(attempt, cfg)
	if errors.Is(err, agent.ErrTimeout) {
		return nil, c.explainNoConnection(cfg, err)
	}
	return a, err
}

// explainNoConnection adds a remedy to the timeout of an attempt to connect. The exit status is then 1, and not that of a timeout.
func (c *client) explainNoConnection(cfg agent.Config, timeout error) error {
	remedy := "check --server, and that the cluster is running"
	if c.settings.Server == "" {
		remedy = "start `mooring up` in this folder, or give --server"
	}
	cause, known := strings.CutPrefix(timeout.Error(), notConnected+": ")
	if !known {
		cause = "no answer from " + cfg.Server
	} else if strings.HasPrefix(cause, "gateway ") {
		remedy = "check that the gateway is running, and that no firewall blocks its TCP port"
	}
	return fmt.Errorf("no connection after %v: %s; %s", c.settings.ConnectTimeout, cause, remedy)
}

// withAgent connects an Agent, calls do, and closes the Agent. It skips the login session, which a short command does not need.
func (c *client) withAgent(ctx context.Context, do func(*agent.Agent) error) error {
	a, err := c.connect(ctx, agent.Config{NoLogin: true})
	if err != nil {
		return err
	}
	defer a.Close()
	return do(a)
}

// drain closes an Agent once the gateway has received all that the Agent sent. It waits even if the user has interrupted ctx.
func drain(ctx context.Context, a *agent.Agent, limit time.Duration) error {
	ctx, cancel := withTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	return a.Drain(ctx)
}

// closeConsumer closes a consuming Agent once the gateway has stored its acknowledgements.
// If the user interrupted the command while the Agent was disconnected, it does not wait for a connection.
func (c *client) closeConsumer(ctx context.Context, a *agent.Agent) error {
	if connected, _ := c.watcher.state(); !connected && ctx.Err() != nil {
		a.Close()
		return nil
	}
	if err := drain(ctx, a, answerTimeout); err != nil {
		return fmt.Errorf("the last messages printed may be delivered again: %w", err)
	}
	return nil
}
