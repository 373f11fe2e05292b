package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/pkg/agent"
)

func queuesCommand() *cobra.Command {
	const listHelp = "Lists the queues, the durable subscriptions and the mailboxes that hold messages.\nIt needs an admin token."
	queues := agentCommand(&cobra.Command{
		Use:   "queues",
		Short: "List, purge, delete and replay queues",
		Long:  listHelp,
		Example: `  mooring queues
  mooring queues purge queue:billing`,
	}, listQueues)

	list := agentCommand(&cobra.Command{
		Use: "list", Short: "List queues (the default)", Long: listHelp, Example: "  mooring queues list --json",
	}, listQueues)

	purge := queueAction(&cobra.Command{
		Use:     "purge DEST",
		Short:   "Delete all messages in a queue or a mailbox",
		Example: "  mooring queues purge queue:billing",
	}, "purged", (*agent.Agent).Purge)

	remove := queueAction(&cobra.Command{
		Use:   "delete DEST",
		Short: "Delete a queue, a mailbox or a durable subscription, with its messages",
		Example: `  mooring queues delete queue:billing
  mooring queues delete durable:auditor:audit`,
	}, "deleted", (*agent.Agent).DeleteQueue)

	var condition string
	replay := queueAction(&cobra.Command{
		Use:   "replay [DEST]",
		Short: "Move dead letters back to their original queues",
		Long: `Moves the messages in queue:dead-letters back to the queues that they came from.
With DEST, it moves only those that came from DEST.`,
		Example: `  mooring queues replay
  mooring queues replay queue:billing --selector "region = 'eu'"`,
	}, "replayed", func(a *agent.Agent, ctx context.Context, origin string) (int, error) {
		return a.Replay(ctx, origin, condition)
	})
	selectorFlag(replay, &condition)

	unsubscribe := agentCommand(&cobra.Command{
		Use:     "unsubscribe NAME",
		Short:   "Delete a durable subscription of your own, with its messages",
		Long:    "Undoes \"receive --durable NAME\". Give the same token or --as. It needs no admin token.",
		Example: "  mooring queues unsubscribe audit --as auditor",
	}, func(ctx context.Context, c *client, a *agent.Agent) error {
		if err := a.Unsubscribe(ctx, c.args[0]); err != nil {
			return err
		}
		return c.result(map[string]string{"unsubscribed": c.args[0]}, "unsubscribed "+c.args[0])
	})

	queues.AddCommand(list, purge, remove, replay, unsubscribe)
	return queues
}

// queueAction makes cmd a command that calls act on a queue, and prints how many messages that affected.
// done is the past tense of the action, such as "purged". It is also the key of the count in JSON.
func queueAction(cmd *cobra.Command, done string, act func(*agent.Agent, context.Context, string) (int, error)) *cobra.Command {
	cmd.Args = checkDestinationArgs
	return agentCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent) error {
		queue := ""
		if len(c.args) > 0 {
			queue = c.args[0]
		}
		n, err := act(a, ctx, queue)
		summary := done + " " + plural(n, "message")
		if err != nil && n > 0 {
			return fmt.Errorf("%s, then: %w", summary, err)
		} else if err != nil {
			return err
		}
		return c.result(map[string]any{"queue": queue, done: n}, summary)
	})
}

func listQueues(ctx context.Context, c *client, a *agent.Agent) error {
	table := c.table("NAME", "MESSAGES", "BYTES", "UNACKNOWLEDGED", "CONSUMERS", "SUBSCRIBED TO")
	for q, err := range a.Queues(ctx) {
		if err != nil {
			return err
		}
		source := q.Topic
		if q.Selector != "" {
			source += " where " + q.Selector
		}
		table.row(console.NewQueueView(q), q.Name, q.Messages, q.Bytes, q.Unacknowledged, q.Consumers, source)
	}
	return table.end("no queues yet; try `mooring send queue:jobs hello`")
}
