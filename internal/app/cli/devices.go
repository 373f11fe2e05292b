package cli

import (
	"context"
	"encoding/json"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/frontend/tracker"
	"github.com/mooring/mooring/pkg/agent"
)

func devicesCommand() *cobra.Command {
	refused := agentCommand(&cobra.Command{
		Use:     "refused",
		Short:   "List the ids and addresses that the allow lists refused",
		Long:    "Lists the last 1,000 devices that the gateway refused, the latest first. It\nneeds an admin token.",
		Example: "  mooring devices refused --json",
	}, listRefused)
	return commandGroup(&cobra.Command{Use: "devices", Short: "List the devices that were refused"}, refused)
}

func listRefused(ctx context.Context, c *client, a *agent.Agent) error {
	reply, err := a.Request(ctx, tracker.ServiceName, &agent.Message{Type: "refused"})
	if err != nil {
		return err
	}
	var refusals []tracker.Refusal
	if err := json.Unmarshal(reply.Body, &refusals); err != nil {
		return err
	}
	table := c.table("PROTOCOL", "ID", "ADDRESS", "COUNT", "LAST", "WHY")
	for _, r := range refusals {
		r.Last = r.Last.UTC().Truncate(time.Second)
		table.row(r, r.Protocol, r.ID, r.Address, r.Count, r.Last.Format(time.RFC3339), r.Why)
	}
	return table.end("no device has been refused since the gateway started")
}
