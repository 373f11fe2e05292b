package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/pkg/agent"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup",
		Short: "Back up the running gateway's store",
		Long: `Tells the gateway to copy its whole store into the folder "backups" in its data
folder, and prints the path of the copy on the gateway's machine. Move the copy
to another disk, and keep the cluster key with it. It needs an admin token.

To restore, stop the gateway and replace the folder "store" with the copy.`,
		Example: `  mv "$(mooring backup)" /mnt/backups/`,
	}
	return agentCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent) error {
		path, err := a.Backup(ctx)
		if err != nil {
			return err
		}
		return c.result(map[string]string{"path": path}, path)
	})
}
