package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/pkg/agent"
)

func requestCommand() *cobra.Command {
	compose := composer{timeout: answerTimeout}
	var raw bool
	cmd := &cobra.Command{
		Use:   "request DEST [BODY]",
		Short: "Send a request to an Agent or a queue's consumer, and print the reply",
		Long: `Sends a request, which is not stored, and prints the body of the reply. It exits
3 at once if nobody is connected at DEST, and 4 if no reply comes in time.

` + composeHelp,
		Example: `  mooring request bob hello
  mooring request camera-1 '' --type snapshot --timeout 5s --raw > now.jpg
  mooring request --where "site = 'north' AND reachable" --type reboot now`,
	}
	compose.addFlags(cmd, "How long to wait for each reply.")
	cmd.Flags().BoolVar(&raw, "raw", false, "Write the reply's bytes unchanged. The output must be a file or a pipe.")
	return clientCommand(cmd, func(ctx context.Context, c *client) error {
		switch {
		case compose.timeout == 0:
			return usageError("a request needs a --timeout above 0")
		case raw && (c.json || isTTY(c.stdout)):
			return usageError("--raw writes bytes that a tty could take for commands; redirect the output, and leave out --json")
		case raw && compose.where != "":
			return usageError("--raw would run the replies together; with --where, use --json")
		}
		return c.withAgent(ctx, func(a *agent.Agent) error {
			if compose.where != "" {
				return compose.toMany(ctx, cmd, c, a, "replied", a.Request)
			}
			return compose.each(ctx, cmd, c.args, func(ctx context.Context, d inputMessage) error {
				reply, err := a.Request(ctx, c.args[0], d.message)
				if err != nil {
					return err
				}
				if raw {
					return c.write(c.stdout, reply.Body)
				}
				r := newMessageResult(reply)
				if compose.lines { // one line of output for each line of input
					return c.result(r, r.bodyText())
				}
				return c.result(r, strings.Split(strings.TrimSuffix(r.bodyText(), "\n"), "\n")...)
			})
		})
	})
}
