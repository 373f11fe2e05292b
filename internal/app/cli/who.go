package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/view"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func whoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "who [NAME]",
		Short: "List the fleet, or explain one terminal",
		Long: `Lists every terminal that has connected, with its public address and kind of NAT.
Online means that it has a login session or a gateway link. Reachable means
that it has the link, without which requests and notifications find nobody.

With NAME, it shows the two apart, when the terminal was last seen, why it left
and its last refusal. It exits 3 if it has no record of the name.`,
		Example: `  mooring who
  mooring who door-7 --json`,
		Args: cobra.MatchAll(arguments, destinationArgument),
	}
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		return c.visit(ctx, func(a *agent.Agent) error {
			if len(args) == 0 {
				return listFleet(ctx, c.output, a)
			}
			terminal, err := a.Who(ctx, args[0])
			if err != nil {
				return err
			}
			r := newTerminalResult(terminal)
			return c.result(r, r.explain()...)
		})
	})
}

func listFleet(ctx context.Context, out *output, a *agent.Agent) error {
	table := out.table("NAME", "ONLINE", "REACHABLE", "PUBLIC", "KIND", "LAST SEEN")
	for terminal, err := range a.Fleet(ctx) {
		if err != nil {
			return err
		}
		r := newTerminalResult(terminal)
		if err := table.row(r, r.Name, yesNo(r.Online), yesNo(r.Reachable), r.Public, r.Kind, r.seen()); err != nil {
			return err
		}
	}
	return table.end("no terminal has connected yet; try `mooring listen --as bob`")
}

type terminalResult view.Terminal

func newTerminalResult(t *wire.Terminal) terminalResult { return terminalResult(view.NewTerminal(t)) }

func (r terminalResult) seen() string {
	if r.Online {
		return "now"
	}
	return ago(r.LastSeen)
}

func (r terminalResult) reach() string {
	if r.Online && !r.Reachable {
		return "no: it has no gateway link, so requests find nobody; check that it can reach a gateway's TCP port"
	}
	return yesNo(r.Reachable)
}

func (r terminalResult) explain() (lines []string) {
	add := func(label, value string) {
		if value != "" {
			lines = append(lines, fmt.Sprintf("%-13s %s", label, value))
		}
	}
	session, link := "none", "none"
	if s := r.Session; s != nil {
		session = fmt.Sprintf("on login server %s, began %s", s.Server, ago(s.Since))
		if s.RTT > 0 {
			session += fmt.Sprintf(", round trip %.1f ms", s.RTT)
		}
	}
	if r.Link != nil {
		link = fmt.Sprintf("from %s, began %s", r.Link.From, ago(r.Link.Since))
	}
	add("name", r.Name)
	add("online", yesNo(r.Online))
	add("reachable", r.reach())
	add("session", session)
	add("link", link)
	add("public", r.Public)
	add("kind", r.Kind)
	add("key", r.Key)
	add("last seen", r.seen())
	add("last left", r.Left)
	if r.Refusal != "" {
		add("last refusal", ago(r.RefusedAt)+": "+r.Refusal)
	}
	return lines
}

func yesNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

func ago(t time.Time) string {
	const day = 24 * time.Hour
	switch d := max(time.Since(t), 0); {
	case t.IsZero():
		return "never"
	case d >= 2*day:
		return fmt.Sprintf("%d days ago", d/day)
	default:
		return d.Round(time.Second).String() + " ago"
	}
}
