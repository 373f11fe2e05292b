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
	// localName is the base of the temporary names that local commands take.
	localName = name.ServerPrefix + "cli"
	// answerTimeout is the default wait for one answer of the cluster.
	answerTimeout = 30 * time.Second
)

// Settings of every client command. The rare ones stay out of --help.
var (
	clientSettings     = []string{"server", "token", "token-file", "as", "data", "connect-timeout"}
	rareClientSettings = []string{"key", "key-file", "gateways", "gateway.tls", "terminal", "log"}
)

// A client is what a command needs to talk to a cluster.
type client struct {
	*output
	settings config.Settings
	link     *linkWatch // set by connect
	unsaved  sync.Once  // the remark on a renewed token
}

// clientCommand completes cmd as a command that talks to a cluster.
func clientCommand(cmd *cobra.Command, run func(ctx context.Context, c *client, args []string) error) *cobra.Command {
	config.AddFlags(cmd.Flags(), clientSettings...)
	addHiddenFlags(cmd.Flags(), rareClientSettings...)
	cmd.GroupID = groupClients
	if cmd.Args == nil {
		cmd.Args = arguments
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
		return run(cmd.Context(), &client{output: out, settings: settings}, args)
	}
	return cmd
}

// addHiddenFlags adds those of the settings that have no flag yet.
func addHiddenFlags(flags *pflag.FlagSet, sections ...string) {
	more := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(more, sections...)
	more.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	flags.AddFlagSet(more)
}

// destinationArgument checks the first argument, if any, before anything connects.
func destinationArgument(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return name.CheckDestination(args[0])
}

// locate fills in where the cluster is: at --server, or else on this machine.
func (c *client) locate(cfg agent.Config) agent.Config {
	s := c.settings
	cfg.Server, cfg.Schedule, cfg.NoTLS = s.Server, s.Terminal, !s.Gateway.TLS
	if s.Server == "" {
		cfg.Server = s.OwnBalancer()
		if local, ok := s.ReadLocal(); ok {
			cfg.Server, cfg.Gateways, cfg.NoTLS = local.Balancer, []string{local.Gateway}, local.NoTLS
		}
	}
	if inside, _ := s.GatewayAddresses(); len(inside) > 0 { // validated with the other settings
		cfg.Gateways = inside
	}
	// The commands say what matters in their own words.
	if logger, err := s.Log.Logger(c.stderr); err == nil && logger.Enabled(context.Background(), slog.LevelDebug) {
		cfg.Logger = logger
	}
	return cfg
}

// token returns the one given, or else makes an admin token from the cluster key.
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

// saveToken keeps a renewed token for the next run. One made from the key needs no keeping.
func (c *client) saveToken(renewed string) (err error) {
	if path := c.settings.TokenFile; path != "" {
		err = config.ReplaceSecret(path, renewed)
	} else if c.settings.Token != "" {
		err = errors.New("it was given as text")
	}
	if err != nil {
		c.unsaved.Do(func() {
			c.remark("the token was renewed, but only for this run: %v; give it as --token-file, in a folder where this user can write", err)
		})
	}
	return err
}

// connect starts an Agent, filling in the server and the token. The caller ends it.
func (c *client) connect(ctx context.Context, cfg agent.Config) (a *agent.Agent, err error) {
	cfg = c.locate(cfg)
	if cfg.Token, err = c.token(); err != nil {
		return nil, err
	}
	cfg.SaveToken = c.saveToken
	attempt, giveUp := within(ctx, c.settings.ConnectTimeout)
	defer giveUp()
	link := watchLink(c.output, giveUp)
	c.link = link
	onChange := cfg.OnChange
	cfg.OnChange = func(status agent.Status) {
		link.observe(status)
		if onChange != nil {
			onChange(status)
		}
	}

	a, err = agent.Connect(attempt, cfg)
	if errors.Is(err, agent.ErrTimeout) {
		remedy := "check --server, and that the cluster runs"
		if c.settings.Server == "" {
			remedy = "start `mooring up` in this folder, or give --server"
		}
		cause, known := strings.CutPrefix(err.Error(), "timed out waiting for a gateway: ")
		if !known {
			cause = "no answer from " + cfg.Server
		} else if strings.HasPrefix(cause, "gateway ") {
			remedy = "check that the gateway runs, and that no firewall blocks its TCP port"
		}
		return nil, fmt.Errorf("no connection after %v: %s; %s", c.settings.ConnectTimeout, cause, remedy)
	}
	return a, err
}

// visit runs do on an Agent with no login session, which a short command has no use for.
func (c *client) visit(ctx context.Context, do func(*agent.Agent) error) error {
	a, err := c.connect(ctx, agent.Config{NoLogin: true})
	if err != nil {
		return err
	}
	defer a.Close()
	return do(a)
}

// drain ends an Agent once the gateway has all that it sent, also after an interrupt.
func drain(ctx context.Context, a *agent.Agent, limit time.Duration) error {
	ctx, cancel := within(context.WithoutCancel(ctx), limit)
	defer cancel()
	return a.Drain(ctx)
}

// leave ends a consumer once its acknowledgements are on disk. Interrupted
// while it has no link, it does not keep the user waiting for one.
func (c *client) leave(ctx context.Context, a *agent.Agent) error {
	if linked, _ := c.link.state(); !linked && ctx.Err() != nil {
		a.Close()
		return nil
	}
	if err := drain(ctx, a, answerTimeout); err != nil {
		return fmt.Errorf("the last messages printed may be delivered again: %w", err)
	}
	return nil
}
