package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/pkg/agent"
)

func queuesCommand() *cobra.Command {
	const listHelp = "Lists the queues and the durable subscriptions, and the mailboxes and MQTT\nsessions that hold messages. It needs an admin token, or one with a role."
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
		Use:   "purge DEST",
		Short: "Delete all messages in a queue or a mailbox, or topics' retained values",
		Example: `  mooring queues purge queue:billing
  mooring queues purge 'topic:doors/*'`,
	}, "purged", (*agent.Agent).Purge)
	purge.Args = checkSourceArgs

	removeOne := agentCommand(&cobra.Command{
		Use:   "remove DEST ID",
		Short: "Delete one message, such as a delayed one that is to be called off",
		Long: `Deletes the message with the ID that "send" or "browse --delayed" printed. An admin
can remove any message, and others what their own name has sent. It exits 3 if
the message is not there, and 1 if a consumer holds it.`,
		Example: "  mooring queues remove gt06/860000000000001 5f0e6d3c9a7b1e42-3",
		Args:    checkDestinationArgs,
	}, func(ctx context.Context, c *client, a *agent.Agent) error {
		if err := a.Remove(ctx, c.args[0], c.args[1]); err != nil {
			return err
		}
		return c.result(map[string]string{"queue": c.args[0], "removed": c.args[1]}, "removed "+c.args[1])
	})

	remove := queueAction(&cobra.Command{
		Use:   "delete DEST",
		Short: "Delete a queue, a mailbox, a durable subscription or an MQTT session",
		Example: `  mooring queues delete queue:billing
  mooring queues delete durable:auditor:audit
  mooring queues delete durable:fleet/~cam-7`,
	}, "deleted", (*agent.Agent).DeleteQueue)

	var condition, from string
	replay := queueAction(&cobra.Command{
		Use:   "replay [DEST]",
		Short: "Move dead letters back to their original queues",
		Long: `Moves the messages in queue:dead-letters back to the queues that they came from.
With DEST, it moves only those that came from DEST, and looks for them in the
queue that DEST is declared with, if it has one.`,
		Example: `  mooring queues replay
  mooring queues replay queue:billing --selector "region = 'eu'"`,
	}, "replayed", func(a *agent.Agent, ctx context.Context, origin string) (int, error) {
		return a.ReplayFrom(ctx, from, origin, condition)
	})
	replay.Flags().StringVar(&from, "from", "", "The `queue:NAME` that holds the dead letters, if it was declared for them.")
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

	queues.AddCommand(list, purge, removeOne, remove, replay, unsubscribe)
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
	table := c.table("NAME", "MESSAGES", "BYTES", "UNACKNOWLEDGED", "DELAYED", "GROUPS", "CONSUMERS", "SUBSCRIBED TO")
	for q, err := range a.Queues(ctx) {
		if err != nil {
			return err
		}
		source := cmp.Or(strings.Join(q.Topics, ", "), q.Topic)
		if q.Selector != "" {
			source += " where " + q.Selector
		}
		view := console.NewQueueView(q)
		if view.Expiry != "" {
			source = cmp.Or(source, "nothing") + " until unused for " + view.Expiry
		}
		consumers := fmt.Sprint(q.Consumers)
		if q.Exclusive != "" {
			consumers += " (exclusive)"
		}
		table.row(view, q.Name, q.Messages, q.Bytes, q.Unacknowledged, q.Delayed, q.Groups, consumers, source)
	}
	return table.end("no queues yet; try `mooring send queue:jobs hello`")
}
