package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
)

func revokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke [NAME]",
		Short: "Revoke all tokens issued to a name so far",
		Long: `Makes every tier permanently refuse the tokens issued to NAME so far, and their
renewals. NAME's gateway connections, login session and peer connections end
within seconds. A token that is issued later works, and the mailbox is kept.
It needs an admin token. "fleet remove" also deletes all that is stored for NAME.

Revoking an enrolment token stops further enrolments. The terminals that it has
enrolled keep their own tokens.

A tracker has no token. Use "fleet remove", and take its id off its listener's
allow list if it is there.`,
		Example: `  mooring revoke door-7
  mooring revoke --list`,
	}
	list := cmd.Flags().Bool("list", false, "List the revoked names instead.")
	cmd.Args = cobra.MatchAll(checkDestinationArgs, func(_ *cobra.Command, args []string) error {
		if *list == (len(args) > 0) {
			return errors.New("give either NAME or --list")
		}
		return nil
	})
	return agentCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent) error {
		ctx, cancel := withTimeout(ctx, answerTimeout)
		defer cancel()
		if *list {
			return listRevocations(ctx, c.output, a)
		}
		target := c.args[0]
		_, lookupErr := a.Who(ctx, target)
		if err := a.Revoke(ctx, target); err != nil {
			return err
		}
		if errors.Is(lookupErr, agent.ErrNobody) && target != name.Console {
			c.notice("%q is not in the fleet; unless it names an enrolment token or one with a role, check its spelling and letter case", target)
		}
		return c.result(map[string]string{"name": target}, "revoked the tokens issued so far to "+target)
	})
}

func listRevocations(ctx context.Context, out *output, a *agent.Agent) error {
	all, err := a.Revocations(ctx)
	if err != nil {
		return err
	}
	table := out.table("NAME", "REVOKED")
	for _, r := range all {
		at := console.TimeView(r.Time)
		table.row(map[string]any{"name": r.Name, "revoked": at}, r.Name, at.Format(time.RFC3339))
	}
	return table.end("no name has been revoked")
}
