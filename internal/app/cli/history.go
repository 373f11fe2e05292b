package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet/sheet"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxHistoryRecords limits what the command holds in memory. The gateway gives the latest first, and they are printed last.
	maxHistoryRecords = 1_000_000
	maxHistoryPage    = 1000
)

var historyFormats = map[string]func(io.Writer, []*wire.HistoryRecord) error{"csv": sheet.WriteHistory, "gpx": sheet.WriteGPX}

// historyFlags holds the flags of history.
type historyFlags struct {
	kinds        []string
	since, until timeValue
	format       string
	count        int
}

func historyCommand() *cobra.Command {
	var flags historyFlags
	cmd := &cobra.Command{
		Use:   "history [NAME]",
		Short: "Show what has happened to a terminal, or the audit trail",
		Long: `Prints a line for each record, the oldest first, with its time in UTC: connections
and why they ended, positions, events, and who did what to NAME. The audit trail
also has records of queues and topics. Without NAME, --kind audit prints all of it.

A time is a duration ago, such as 90m, 24h or 7d, or a date such as 2027-03-01,
"2027-03-01 14:30" or 2027-03-01T14:30:00Z. Without a zone, it is local time.`,
		Example: `  mooring history door-7 --kind presence --since 7d
  mooring history gt06/860000000000001 --since 2027-03-01 --until 2027-03-02 --format gpx > trip.gpx
  mooring history --kind audit --count 20`,
		Args: checkSourceArgs,
	}
	cmd.Flags().StringSliceVar(&flags.kinds, "kind", nil, "Only records of this `kind`: presence, position, event or audit. May be repeated.")
	cmd.Flags().Var(&flags.since, "since", "Only records from this time on.")
	cmd.Flags().Var(&flags.until, "until", "Only records before this time.")
	cmd.Flags().StringVar(&flags.format, "format", "", "Print a file in this `format`: csv, or gpx for the track of the positions.")
	countFlag(cmd, &flags.count, "Print only this many of the latest records.")
	return clientCommand(cmd, func(ctx context.Context, c *client) error {
		flags.format = strings.ToLower(flags.format)
		query, err := flags.query(c)
		if err != nil {
			return withStatus(statusUsage, err)
		}
		return c.withAgent(ctx, func(a *agent.Agent) error {
			records, err := readHistory(ctx, a, query, flags.count)
			if err != nil {
				return err
			}
			if len(records) == 0 {
				c.notice("%s", explainNoRecords(ctx, a, query.Name))
			}
			return printHistory(c.output, records, flags.format)
		})
	})
}

// query checks the flags, and returns what they ask for.
func (f *historyFlags) query(c *client) (*wire.HistoryQuery, error) {
	query := &wire.HistoryQuery{Since: f.since.unixMilli(), Until: f.until.unixMilli(), Limit: maxHistoryPage}
	if len(c.args) > 0 {
		query.Name = c.args[0]
	}
	for _, word := range f.kinds {
		kind := wire.HistoryKind(wire.HistoryKind_value["HISTORY_KIND_"+strings.ToUpper(word)])
		if kind == wire.HistoryKind_HISTORY_KIND_UNSPECIFIED {
			return nil, fmt.Errorf("there is no --kind %.40q; use presence, position, event or audit", word)
		}
		if !slices.Contains(query.Kinds, kind) {
			query.Kinds = append(query.Kinds, kind)
		}
	}
	if f.format == "gpx" && len(query.Kinds) == 0 {
		query.Kinds = []wire.HistoryKind{wire.HistoryKind_HISTORY_KIND_POSITION}
	}
	asksOnlyFor := func(kind wire.HistoryKind) bool { return slices.Equal(query.Kinds, []wire.HistoryKind{kind}) }
	switch {
	case query.Name == "" && !asksOnlyFor(wire.HistoryKind_HISTORY_KIND_AUDIT):
		return nil, errors.New("NAME is missing; give one, or --kind audit for the whole audit trail")
	case f.format != "" && historyFormats[f.format] == nil:
		return nil, fmt.Errorf("there is no --format %.40q; use csv or gpx, or else --json", f.format)
	case f.format != "" && c.json:
		return nil, errors.New("give either --format or --json")
	case f.format == "gpx" && !asksOnlyFor(wire.HistoryKind_HISTORY_KIND_POSITION):
		return nil, errors.New("GPX holds only positions; leave out --kind, or use --format csv")
	case query.Until != 0 && query.Since >= query.Until:
		return nil, errors.New("--since is not before --until, so no record could match; a duration counts back from now")
	}
	return query, nil
}

// readHistory returns the latest count records, or all for 0, the oldest first.
func readHistory(ctx context.Context, a *agent.Agent, query *wire.HistoryQuery, count int) (records []*wire.HistoryRecord, _ error) {
	for record, err := range a.History(ctx, query) {
		if err != nil {
			return nil, err
		}
		if len(records) == maxHistoryRecords {
			return nil, usageError("over %d records match; ask for fewer with --since, --until, --kind or --count", maxHistoryRecords)
		}
		records = append(records, record)
		if len(records) == count {
			break
		}
	}
	slices.Reverse(records)
	return records, nil
}

// explainNoRecords tells a quiet terminal from a misspelt name.
func explainNoRecords(ctx context.Context, a *agent.Agent, dest string) string {
	if dest != "" && name.KindOf(dest) == name.Agent {
		if _, err := a.Who(ctx, dest); errors.Is(err, agent.ErrNobody) {
			return "no records: " + name.ExplainUnknown(dest)
		}
	}
	return "no records"
}

func printHistory(out *output, records []*wire.HistoryRecord, format string) error {
	if format != "" {
		return out.file(func(w io.Writer) error { return historyFormats[format](w, records) })
	}
	for _, record := range records {
		view := console.NewHistoryView(record)
		if err := out.result(view, historyLine(view)); err != nil {
			return err
		}
	}
	return nil
}

// historyLine gives a record as in: 2027-03-01T14:30:00Z  audit     door-7  commanded by ops (3 times): request unlock.
func historyLine(r console.HistoryView) string {
	what := r.Type
	if r.Actor != "" {
		what += " by " + r.Actor
	}
	if r.Repeats > 0 {
		what += fmt.Sprintf(" (%d times)", r.Repeats+1)
	}
	if r.Detail != "" {
		what += ": " + r.Detail
	}
	switch {
	case r.Position != nil && what != "":
		what += " at " + placeText(r.Position)
	case r.Position != nil:
		what = placeText(r.Position)
	}
	return fmt.Sprintf("%s  %-8s  %s  %s", r.Time.Format(time.RFC3339), r.Kind, r.Name, what)
}
