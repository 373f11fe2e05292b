package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
)

func devicesCommand() *cobra.Command {
	refused := agentCommand(&cobra.Command{
		Use:     "refused",
		Short:   "List the ids and addresses that the allow lists refused",
		Long:    "Lists the last 1,000 devices that the gateway refused, the latest first. It\nneeds an admin token.",
		Example: "  mooring devices refused --json",
	}, listRefused)
	acknowledge := agentCommand(&cobra.Command{
		Use:   "acknowledge NAME",
		Short: "Close a tracker's open SOS",
		Long: `Records that someone is dealing with a tracker's SOS, which takes it off the
console. It needs an operator's token, and exits 3 if no SOS is open.
"mooring who --where sos" lists the open ones.`,
		Example: "  mooring devices acknowledge gt06/860000000000001",
		Args:    checkTrackerArgs,
	}, acknowledgeSOS)
	group := &cobra.Command{Use: "devices", Short: "Watch trackers, acknowledge an SOS, and list the devices that were refused"}
	return commandGroup(group, refused, watchCommand(), acknowledge, reportCommand())
}

// checkTrackerArgs is checkArgs for a command that takes one tracker's name.
func checkTrackerArgs(cmd *cobra.Command, args []string) error {
	if err := checkArgs(cmd, args); err != nil {
		return err
	}
	return name.Check(args[0])
}

func listRefused(ctx context.Context, c *client, a *agent.Agent) error {
	refusals, err := console.Refusals(ctx, a)
	if err != nil {
		return err
	}
	table := c.table("PROTOCOL", "ID", "ADDRESS", "COUNT", "LAST", "WHY")
	for _, r := range refusals {
		table.row(r, r.Protocol, r.ID, r.Address, r.Count, r.Last.Format(time.RFC3339), r.Why)
	}
	return table.end("no device has been refused since the gateway started")
}

func acknowledgeSOS(ctx context.Context, c *client, a *agent.Agent) error {
	const whicheverIsOpen = 0
	tracker := c.args[0]
	if err := a.AcknowledgeSOS(ctx, tracker, whicheverIsOpen); err != nil {
		return err
	}
	return c.result(map[string]string{"name": tracker}, "acknowledged the SOS of "+tracker)
}
