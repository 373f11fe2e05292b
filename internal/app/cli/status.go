package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "List the servers and their load",
		Long: `Lists the gateway with its number of connections ("links"), and each login
server that reports to it with its number of login sessions.

The servers are shared by all, so a token with a scope sees only its own totals.`,
		Example: "  mooring status --json",
	}
	return agentCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent) error {
		// Agent.Servers leaves out the totals.
		reply, err := a.Request(ctx, name.Gateway, &agent.Message{Type: "status"})
		if err != nil {
			return err
		}
		var list wire.ServerList
		if err := proto.Unmarshal(reply.Body, &list); err != nil {
			return err
		}
		if len(list.Servers) == 0 {
			return printTotals(c.output, &list)
		}
		table := c.table("ROLE", "ADDRESS", "LOAD")
		for _, s := range list.Servers {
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

func printTotals(out *output, list *wire.ServerList) error {
	var online uint64
	for _, behindOneKind := range list.Online {
		online += behindOneKind
	}
	return out.result(map[string]uint64{"known": list.Known, "registered": list.Registered, "online": online},
		fmt.Sprintf("%s in this token's scope: %d registered, %d online", plural(list.Known, "terminal"), list.Registered, online))
}
