package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/pkg/agent"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup",
		Short: "Have the running gateway copy its store",
		Long: `Has the gateway make a whole copy of its store under backups in its data folder,
and prints the copy's path on the gateway's machine. Move the copy to another
disk, and keep the cluster key with it. It needs an admin token.

To restore, stop the gateway and put the copy in place of the folder store.`,
		Example: `  mv "$(mooring backup)" /mnt/backups/`,
	}
	return clientCommand(cmd, func(ctx context.Context, c *client, _ []string) error {
		return c.visit(ctx, func(a *agent.Agent) error {
			path, err := a.Backup(ctx)
			if err != nil {
				return err
			}
			return c.result(map[string]string{"path": path}, path)
		})
	})
}
