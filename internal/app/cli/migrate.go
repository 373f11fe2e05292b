package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/cluster/partition"
)

// natsConnectTimeout is how long migrate tries to connect to NATS.
const natsConnectTimeout = 15 * time.Second

func migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Move a gateway's embedded store into a cluster",
		Long: `Copies the whole store in the data folder into a new cluster: messages, queues,
mailboxes, durable subscriptions, deduplication records, revocations and the
records of terminals.

Stop the gateway first. Start the cluster's gateways afterwards, with the same
cluster key and cluster settings.

If it is interrupted, run it again. The old store is left unchanged, except for
a file named MOVED that keeps a gateway from using it by mistake.`,
		Example: `  mooring migrate --data mooring-data --cluster.nats nats-1,nats-2,nats-3`,
		Args:    checkArgs,
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := loadSettings(cmd)
		if err != nil {
			return err
		}
		if !cluster.Enabled(settings.Cluster) {
			return usageError("cluster.nats is empty; name the NATS servers of the cluster to move into")
		}
		if err := settings.Cluster.Validate(); err != nil {
			return withStatus(statusUsage, err)
		}
		moved, err := migrate(cmd.Context(), settings)
		if err != nil {
			return err
		}
		return newOutput(cmd).result(
			map[string]int64{"messages": moved.Messages, "bytes": moved.Bytes, "queues": moved.Queues, "retained": moved.Retained},
			fmt.Sprintf("moved %s and %s into the cluster %s, with %s",
				plural(int(moved.Messages), "message"), plural(int(moved.Queues), "queue"), settings.Cluster.Name,
				plural(int(moved.Retained), "retained value")))
	}
	config.AddFlags(cmd.Flags(), "data", "cluster")
	return cmd
}

func migrate(ctx context.Context, settings config.Settings) (moved queue.Totals, err error) {
	from, err := store.OpenToMove(store.Options{Dir: settings.StoreDir()})
	if err != nil {
		return moved, err
	}
	defer func() { err = cmp.Or(err, from.Close()) }()
	scratch, err := store.OpenScratch(store.Options{Dir: settings.ScratchDir()})
	if err != nil {
		return moved, err
	}
	defer func() { err = cmp.Or(err, scratch.Close()) }()

	connecting, cancel := context.WithTimeout(ctx, natsConnectTimeout)
	defer cancel()
	node, err := cluster.Connect(connecting, settings.Cluster, nil)
	if err != nil {
		return moved, err
	}
	defer node.Close()
	return partition.Move(ctx, from, node, scratch)
}
