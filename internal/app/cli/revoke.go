package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/view"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
)

func revokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke [NAME]",
		Short: "Refuse the tokens that a name has been issued so far",
		Long: `Has every tier refuse NAME's tokens, and their renewals, for good. Within seconds
its links, its login session and its peer connections end. A token issued
afterwards works, and finds the name's mailbox as it was. It needs an admin token.

A device has no token: take its id out of its listener's allow list instead.`,
		Example: `  mooring revoke door-7
  mooring revoke --list`,
	}
	list := cmd.Flags().Bool("list", false, "List the revoked names instead.")
	cmd.Args = cobra.MatchAll(arguments, destinationArgument, func(_ *cobra.Command, args []string) error {
		if *list == (len(args) > 0) {
			return errors.New("give either NAME or --list")
		}
		return nil
	})
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		return c.visit(ctx, func(a *agent.Agent) error {
			ctx, cancel := within(ctx, answerTimeout)
			defer cancel()
			if *list {
				return listRevocations(ctx, c.output, a)
			}
			who := args[0]
			_, unknown := a.Who(ctx, who)
			if err := a.Revoke(ctx, who); err != nil {
				return err
			}
			if errors.Is(unknown, agent.ErrNobody) && who != name.Console {
				c.remark("%q is not in the fleet; if it should be, check its spelling and letter case", who)
			}
			return c.result(map[string]string{"name": who}, "revoked the tokens issued so far to "+who)
		})
	})
}

type revocationResult struct {
	Name    string    `json:"name"`
	Revoked time.Time `json:"revoked"`
}

func listRevocations(ctx context.Context, out *output, a *agent.Agent) error {
	all, err := a.Revocations(ctx)
	if err != nil {
		return err
	}
	table := out.table("NAME", "REVOKED")
	for _, r := range all {
		at := view.Time(r.Time)
		if err := table.row(revocationResult{r.Name, at}, r.Name, at.Format(time.RFC3339)); err != nil {
			return err
		}
	}
	return table.end("no name has been revoked")
}
