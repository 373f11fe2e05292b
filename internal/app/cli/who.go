package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/pkg/agent"
)

func whoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "who [NAME]",
		Short: "List the fleet, or show one terminal in detail",
		Long: `Lists every terminal that has connected, with its public address and kind of NAT.
A terminal is online if it has a login session or a gateway connection. It is
reachable only if it has the connection, which requests and notifications need.

With NAME, it shows the terminal's login session, its connection ("link"), when
it was last seen, why it left, and when it was last refused. It exits 3 if the
name is unknown.`,
		Example: `  mooring who
  mooring who door-7 --json`,
		Args: checkDestinationArgs,
	}
	return agentCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent) error {
		if len(c.args) == 0 {
			return listFleet(ctx, c.output, a)
		}
		terminal, err := a.Who(ctx, c.args[0])
		if err != nil {
			return err
		}
		r := console.NewTerminalView(terminal)
		if r.Name != c.args[0] {
			c.notice("%s is a shared token, and this is one of its instances; `mooring who` lists them all", c.args[0])
		}
		return c.result(r, terminalDetails(r)...)
	})
}

func listFleet(ctx context.Context, out *output, a *agent.Agent) error {
	table := out.table("NAME", "ONLINE", "REACHABLE", "PUBLIC", "KIND", "LAST SEEN")
	for terminal, err := range a.Fleet(ctx) {
		if err != nil {
			return err
		}
		r := console.NewTerminalView(terminal)
		table.row(r, r.Name, yesNo(r.Online), yesNo(r.Reachable), addressOf(r), r.Kind, lastSeenText(r))
	}
	return table.end("no terminal has connected yet, apart from any that had a shared token and have left; try `mooring listen --as bob`")
}

// addressOf returns a terminal's public address. For one without a login session, such as an MQTT client, that is its connection's.
func addressOf(r console.TerminalView) string {
	if r.Public == "" && r.Link != nil {
		return r.Link.From
	}
	return r.Public
}

func lastSeenText(r console.TerminalView) string {
	if r.Online {
		return "now"
	}
	return ago(r.LastSeen)
}

func reachability(r console.TerminalView) string {
	if r.Online && !r.Reachable {
		return "no: it has no gateway link, so requests find nobody; check that it can reach a gateway's TCP port"
	}
	return yesNo(r.Reachable)
}

// terminalDetails returns the lines that `who NAME` prints.
func terminalDetails(r console.TerminalView) (lines []string) {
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
	add("client id", r.ClientID)
	add("online", yesNo(r.Online))
	add("reachable", reachability(r))
	add("session", session)
	add("link", link)
	add("public", r.Public)
	add("kind", r.Kind)
	add("key", r.Key)
	add("last seen", lastSeenText(r))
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
