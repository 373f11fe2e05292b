package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/pkg/agent"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "List the servers and their load",
		Long: `Lists the gateway with its number of connections ("links"), and each login
server that reports to it with its number of login sessions.`,
		Example: "  mooring status --json",
	}
	return agentCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent) error {
		servers, err := a.Servers(ctx)
		if err != nil {
			return err
		}
		table := c.table("ROLE", "ADDRESS", "LOAD")
		for _, s := range servers {
			unit := "session"
			if s.Role == "gateway" {
				unit = "link"
			}
			object := map[string]any{"role": s.Role, "address": s.Address, "load": s.Load}
			table.row(object, s.Role, s.Address, plural(s.Load, unit))
		}
		return table.end("no servers")
	})
}
