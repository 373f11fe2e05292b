package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/agent"
)

func keysCommand() *cobra.Command {
	keys := keyFileCommand(&cobra.Command{
		Use:   "keys",
		Short: "List and rotate the cluster's keys",
		Long: `Lists the keys in the key file. The subcommands rotate the key in three steps:
add, promote and retire. After each step, copy the file to every server and
restart the servers one at a time, in any order.

After "promote", Agents receive new tokens. Before "retire", run "holders" to
see which terminals still have an old token.`,
		Example: `  mooring keys
  mooring keys add --key-file cluster.key`,
	}, nil, "")
	holders := agentCommand(&cobra.Command{
		Use:   "holders",
		Short: "List the terminals that still hold a token of an old key",
		Long: `Lists the terminals, online or not, that have not saved a token of the current
key. They cannot connect once the old key is retired. It needs a token that may
receive topic:presence.`,
		Example: "  mooring keys holders",
	}, listHolders)
	keys.AddCommand(
		keyFileCommand(&cobra.Command{
			Use: "add", Short: "First step: add a new key, which servers accept but do not use yet", Example: "  mooring keys add",
		}, (*token.Key).Add, "run `mooring keys promote`"),
		keyFileCommand(&cobra.Command{
			Use: "promote", Short: "Second step: use the new key, and renew tokens with it", Example: "  mooring keys promote",
		}, (*token.Key).Promote, "wait until `mooring keys holders` lists nobody who matters, and run `mooring keys retire`"),
		holders,
		keyFileCommand(&cobra.Command{
			Use: "retire", Short: "Last step: remove the old keys, which invalidates their tokens", Example: "  mooring keys retire",
		}, (*token.Key).Retire, "the old tokens are void"),
	)
	return keys
}

// keyFileCommand makes cmd a command that applies one step of a rotation to the key file, and then lists the keys.
// If step is nil, it only lists them. nextStep tells the user what to do once the servers have restarted.
func keyFileCommand(cmd *cobra.Command, step func(*token.Key) (*token.Key, error), nextStep string) *cobra.Command {
	config.AddFlags(cmd.Flags(), keySettings...)
	cmd.Args = checkArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, key, err := loadKey(cmd)
		if err != nil {
			return err
		}
		out := newOutput(cmd)
		if step != nil {
			if settings.Key != "" {
				return usageError("the key is given as text, which cannot be edited; save it in a file, and name that with --key-file")
			}
			key, err = step(key)
			if err != nil {
				return withStatus(statusUsage, err)
			}
			if err := config.ReplaceSecret(settings.KeyPath(), key.Text()); err != nil {
				return fmt.Errorf("cannot write the key file: %w; run as its owner, or work on a copy", err)
			}
			out.notice("give %s to every server, and restart them one at a time; then %s", settings.KeyPath(), nextStep)
		}
		out.warnOfExposure(settings)
		return listKeys(out, key)
	}
	return cmd
}

// warnOfExposure prints a warning for each file of secrets that every user of this machine can access.
func (o *output) warnOfExposure(settings config.Settings) {
	for _, warning := range settings.Exposed() {
		o.notice("warning: %s", warning)
	}
}

func listKeys(out *output, key *token.Key) error {
	table := out.table("ID", "ROLE")
	for _, one := range key.All() {
		role := "next"
		if one == key {
			role = "current"
		} else if key.IsOld(one.ID()) {
			role = "old"
		}
		table.row(map[string]string{"id": keyID(one), "role": role}, keyID(one), role)
	}
	return table.end("")
}

type holderResult struct {
	Name     string    `json:"name"`
	Key      string    `json:"key"`
	Online   bool      `json:"online"`
	LastSeen time.Time `json:"last_seen,omitzero"`
}

func listHolders(ctx context.Context, c *client, a *agent.Agent) error {
	current, err := keyInUse(ctx, a)
	if err != nil {
		return err
	}
	table := c.table("NAME", "KEY", "ONLINE", "LAST SEEN")
	for t, err := range a.Fleet(ctx) {
		if err != nil {
			return err
		}
		r := console.NewTerminalView(t)
		// A public address without a key id means an Agent that has logged in but never connected.
		// A tracker has neither, and no token to renew.
		if t.KeyId == 0 && t.Public != "" {
			r.Key = "unknown"
		}
		if t.KeyId == current || r.Key == "" {
			continue
		}
		holder := holderResult{Name: r.Name, Key: r.Key, Online: r.Online, LastSeen: r.LastSeen}
		table.row(holder, r.Name, r.Key, yesNo(r.Online), lastSeenText(r))
	}
	return table.end(fmt.Sprintf("every known terminal has a token of key %08x", current))
}

// keyInUse returns the id of the key that all gateways issue tokens with.
func keyInUse(ctx context.Context, a *agent.Agent) (id uint32, err error) {
	servers, err := a.Servers(ctx)
	if err == nil && len(servers) == 0 {
		return 0, fmt.Errorf("%w: a token with a scope does not see the servers' key; use one without", agent.ErrForbidden)
	}
	for _, s := range servers {
		if s.KeyId != 0 && id != 0 && s.KeyId != id {
			return 0, errors.New("the gateways use different keys; restart them all with the same key file first")
		}
		id = max(id, s.KeyId)
	}
	return id, err
}
