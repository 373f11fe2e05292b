package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/pkg/agent"
)

func whoCommand() *cobra.Command {
	var where string
	cmd := &cobra.Command{
		Use:   "who [NAME]",
		Short: "List the fleet, or show one terminal in detail",
		Long: `Lists every terminal that is registered or has connected, with its public address,
kind of NAT and labels. A terminal is online if it has a login session or a
gateway connection. It is reachable only if it has the connection, which requests
and notifications need.

--where sees the labels, and name, online, reachable, registered, last_seen,
public, left and kind.

With NAME, it shows the terminal's login session, its connection ("link"), when
it was last seen, why it left, and when it was last refused. It exits 3 if the
name is unknown.`,
		Example: `  mooring who
  mooring who --where "site = 'north' AND NOT online"
  mooring who door-7 --json`,
	}
	whereFlag(cmd, &where, "List only the terminals")
	cmd.Args = cobra.MatchAll(checkDestinationArgs, func(_ *cobra.Command, args []string) error {
		if len(args) > 0 && where != "" {
			return errors.New("give either NAME or --where, and put quotes around the selector")
		}
		return nil
	})
	return agentCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent) error {
		if len(c.args) == 0 {
			return listFleet(ctx, c.output, a, where)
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

func listFleet(ctx context.Context, out *output, a *agent.Agent, where string) error {
	table := out.table("NAME", "ONLINE", "REACHABLE", "PUBLIC", "KIND", "LAST SEEN", "LABELS")
	for terminal, err := range a.Select(ctx, where) {
		if err != nil {
			return err
		}
		r := console.NewTerminalView(terminal)
		table.row(r, r.Name, yesNo(r.Online), yesNo(r.Reachable), addressOf(r), r.Kind, lastSeenText(r), labelsText(r.Labels))
	}
	if where != "" {
		return table.end(noMatch)
	}
	return table.end("no terminal has connected yet, apart from any that had a shared token and have left; try `mooring listen --as bob`")
}

// labelsText gives labels as floor=3 site="north gate". The quotes keep one value from passing for several labels.
func labelsText(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		value := labels[key]
		if strings.ContainsAny(value, `="`) || strings.ContainsFunc(value, unicode.IsSpace) {
			value = strconv.Quote(value)
		}
		pairs = append(pairs, key+"="+value)
	}
	return strings.Join(pairs, " ")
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
	add("registered", yesNo(r.Registered))
	add("labels", labelsText(r.Labels))
	add("online", yesNo(r.Online))
	add("reachable", reachability(r))
	if r.Left == console.NeverConnected {
		add("last seen", console.NeverConnected)
	} else {
		add("session", session)
		add("link", link)
		add("public", r.Public)
		add("kind", r.Kind)
		add("key", r.Key)
		add("last seen", lastSeenText(r))
		add("last left", r.Left)
	}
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
