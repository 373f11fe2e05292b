package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/pkg/agent"
)

func notifyCommand() *cobra.Command {
	compose := composer{timeout: answerTimeout}
	cmd := &cobra.Command{
		Use:   "notify DEST [BODY]",
		Short: "Send a non-persistent message, which is delivered at most once",
		Long: `Delivers a message to whoever is connected at DEST now, without storing it. If
nobody is, the message is dropped and the exit status is still 0. Use request or
send if you need to know that it arrived. With --retain, the message is stored as
by send. With --where, a terminal that is not connected counts as a failure.

` + composeHelp,
		Example: `  mooring notify door-7 ring
  tail -f sensor.log | mooring notify topic:telemetry --lines --prop floor:long=3
  mooring notify --where "floor > 3" ring`,
	}
	compose.addFlags(cmd, "How long one message may wait for a slow destination; 0 for no limit.")
	compose.addRetainFlag(cmd)
	return agentCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent) error {
		if compose.where != "" {
			return compose.toMany(ctx, cmd, c, a, "notified", notifyIfReachable(a))
		}
		count := 0
		err := compose.each(ctx, cmd, c.args, func(ctx context.Context, d inputMessage) error {
			count++
			return a.Notify(ctx, c.args[0], d.message)
		})
		if err := cmp.Or(err, drain(ctx, a, compose.timeout)); err != nil {
			return err
		}
		return c.result(map[string]any{"to": c.args[0], "notified": count})
	})
}

// notifyIfReachable asks the gateway about each terminal first, because a notification for nobody is dropped without an error.
func notifyIfReachable(a *agent.Agent) deliverFunc {
	return func(ctx context.Context, terminal string, m *agent.Message) (*agent.Message, error) {
		state, err := a.Who(ctx, terminal)
		if err != nil {
			return nil, err
		}
		if state.Link == "" {
			return nil, fmt.Errorf("%w: %q is not connected; `mooring send` stores a message until it is", agent.ErrNobody, terminal)
		}
		return nil, a.Notify(ctx, terminal, m)
	}
}
