package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/pkg/agent"
)

func browseCommand() *cobra.Command {
	var (
		condition string
		count     int
		delayed   bool
	)
	cmd := &cobra.Command{
		Use:   "browse DEST",
		Short: "Show a queue's messages, or topics' retained values, without consuming them",
		Long: `Prints the messages that are waiting in queue:NAME or in an Agent's mailbox, in
the order of delivery, and leaves them there. It exits 0 even if nothing matches.

For topic:NAME it prints the retained value. In a topic, * matches any text.`,
		Example: `  mooring browse queue:billing --selector "amount > 100" --count 10
  mooring browse queue:dead-letters --json
  mooring browse 'topic:doors/*/state'
  mooring browse durable:fleet/~cam-7
  mooring browse gt06/860000000000001 --delayed`,
		Args: checkSourceArgs,
	}
	cmd.Flags().BoolVar(&delayed, "delayed", false, "Show the messages whose --delay has yet to pass, with their ids, and no others.")
	selectorFlag(cmd, &condition)
	countFlag(cmd, &count, "Print at most this many messages.")
	return agentCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent) error {
		printed := 0
		browse := a.Browse
		if delayed {
			browse = a.BrowseDelayed
		}
		for m, err := range browse(ctx, c.args[0], condition) {
			if errors.Is(err, agent.ErrNobody) && isRegistered(ctx, a, c.args[0]) {
				break // It has no mailbox until it connects or is sent a message.
			} else if err != nil {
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

func isRegistered(ctx context.Context, a *agent.Agent, dest string) bool {
	terminal, err := a.Who(ctx, dest)
	return err == nil && terminal.Registered
}
