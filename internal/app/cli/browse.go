package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/pkg/agent"
)

func browseCommand() *cobra.Command {
	var (
		condition string
		count     int
	)
	cmd := &cobra.Command{
		Use:   "browse DEST",
		Short: "Show the messages in a queue or a mailbox without consuming them",
		Long: `Prints the messages that are waiting in queue:NAME or in an Agent's mailbox, in
the order of delivery, and leaves them there. It exits 0 even if nothing matches.`,
		Example: `  mooring browse queue:billing --selector "amount > 100" --count 10
  mooring browse queue:dead-letters --json`,
		Args: checkDestinationArgs,
	}
	selectorFlag(cmd, &condition)
	countFlag(cmd, &count, "Print at most this many messages.")
	return agentCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent) error {
		printed := 0
		for m, err := range a.Browse(ctx, c.args[0], condition) {
			if err != nil {
				return err
			}
			if err := c.message(m); err != nil {
				return err
			}
			printed++
			if printed == count {
				break
			}
		}
		if printed == 0 {
			c.notice("no messages")
		}
		return nil
	})
}
