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
public, left and kind. Of a tracker it also sees sos, located, lat, lon, speed
and ignition.

With NAME, it shows the terminal's login session, its connection ("link"), when
it was last seen, why it left, and when it was last refused. For a tracker it
shows the last position, the readings, the geofences, any SOS, and what the gateway
did not understand ("unknown"). It exits 3 if the name is unknown.`,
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
	return pairsText(labels, func(value string) string {
		if strings.ContainsAny(value, `="`) || strings.ContainsFunc(value, unicode.IsSpace) {
			return strconv.Quote(value)
		}
		return value
	})
}

// pairsText gives a map as KEY=VALUE, in the order of its keys.
func pairsText[V any](entries map[string]V, format func(V) string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		pairs = append(pairs, key+"="+format(entries[key]))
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

// detailLines are lines of a label and a value, in two columns.
type detailLines []string

// add adds a line, unless the value is empty.
func (d *detailLines) add(label, value string) {
	if value != "" {
		*d = append(*d, fmt.Sprintf("%-13s %s", label, value))
	}
}

// terminalDetails returns the lines that `who NAME` prints.
func terminalDetails(r console.TerminalView) (d detailLines) {
	d.add("name", r.Name)
	d.add("sos", sosText(r.Tracker))
	d.add("client id", r.ClientID)
	d.add("registered", yesNo(r.Registered))
	d.add("labels", labelsText(r.Labels))
	d.add("online", yesNo(r.Online))
	d.add("reachable", reachability(r))
	if r.Device || r.Tracker != nil {
		d.addTracker(r)
		d.add("link", linkText(r.Link))
	} else if r.Left != console.NeverConnected {
		d.add("session", sessionText(r.Session))
		d.add("link", linkText(r.Link))
		d.add("public", r.Public)
		d.add("kind", r.Kind)
		d.add("key", r.Key)
	}
	if r.Left == console.NeverConnected {
		d.add("last seen", console.NeverConnected)
	} else {
		d.add("last seen", lastSeenText(r))
		d.add("last left", r.Left)
	}
	if r.Refusal != "" {
		d.add("last refusal", ago(r.RefusedAt)+": "+r.Refusal)
	}
	return d
}

func sessionText(s *console.SessionView) string {
	if s == nil {
		return "none"
	}
	text := fmt.Sprintf("on login server %s, began %s", s.Server, ago(s.Since))
	if s.RTT > 0 {
		text += fmt.Sprintf(", round trip %.1f ms", s.RTT)
	}
	return text
}

func linkText(link *console.ConnectionView) string {
	if link == nil {
		return "none"
	}
	return fmt.Sprintf("from %s, began %s", link.From, ago(link.Since))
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
