package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/common/text"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// maxReportLine limits a line of the input of `devices report`, in bytes.
const maxReportLine = 64 << 10

// A bridgedReport is one position for `devices report`, from its flags or from a line of JSON.
type bridgedReport struct {
	ID       string           `json:"id"`
	Lat      *float64         `json:"lat"`
	Lon      *float64         `json:"lon"`
	Speed    float64          `json:"speed"`
	Course   int32            `json:"course"`
	Valid    bool             `json:"valid"`
	Time     time.Time        `json:"time"`
	Ignition *bool            `json:"ignition"`
	Alarms   []string         `json:"alarms"`
	Details  console.Readings `json:"details"`
}

// reportFlags holds the flags of `devices report`.
type reportFlags struct {
	lat, lon, speed float64
	course          int32
	valid, ignition bool
	time            timeValue
	alarms          []string
	details         string
}

var reportFlagNames = []string{"lat", "lon", "speed", "course", "valid", "ignition", "time", "alarm", "details"}

func reportCommand() *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "report [ID]",
		Short: "Publish positions of trackers that are connected to another server",
		Long: `Publishes a position for the tracker BRIDGE/ID, where BRIDGE is the name of the
token. That must have been issued with --bridge. The command exits 0 once the
position is stored.

Without ID, it reads one JSON object from each line of standard input, and stops
at the first that fails. The fields are id, lat and lon, and optionally speed,
course, valid, time (RFC 3339), ignition, alarms and details.`,
		Example: `  mooring devices report van-7 --lat 51.5 --lon -0.12 --speed 42 --token-file bridge.token
  mooring devices report --token-file bridge.token < positions.jsonl`,
	}
	flags := cmd.Flags()
	flags.Float64Var(&f.lat, "lat", 0, "The latitude in `degrees`, negative in the south.")
	flags.Float64Var(&f.lon, "lon", 0, "The longitude in `degrees`, negative in the west.")
	flags.Float64Var(&f.speed, "speed", 0, "The speed in `km/h`.")
	flags.Int32Var(&f.course, "course", 0, "The course in `degrees`, clockwise from north.")
	flags.BoolVar(&f.valid, "valid", true, "The tracker has a fix.")
	flags.BoolVar(&f.ignition, "ignition", false, "The ignition is on, or with --ignition=false off. By default it is unknown.")
	flags.Var(&f.time, "time", "When the tracker was there. The default is now.")
	flags.StringSliceVar(&f.alarms, "alarm", nil, "An alarm's `name`, such as sos or power-cut. May be repeated.")
	flags.StringVar(&f.details, "details", "", "Further readings, as a JSON `object`.")
	return clientCommand(cmd, func(ctx context.Context, c *client) error {
		if len(c.args) > 0 {
			position, err := f.position(c.args[0], cmd.Flags().Changed)
			if err != nil {
				return withStatus(statusUsage, err)
			}
			return c.withAgent(ctx, func(a *agent.Agent) error { return reportPosition(ctx, a, position) })
		}
		if slices.ContainsFunc(reportFlagNames, flags.Changed) || isTTY(cmd.InOrStdin()) {
			return usageError("ID is missing; give one with --lat and --lon, or else only lines of JSON on standard input")
		}
		return c.withAgent(ctx, func(a *agent.Agent) error { return reportLines(ctx, c.output, a, cmd.InOrStdin()) })
	})
}

// position returns what the flags say. given reports whether a flag is on the command line.
func (f *reportFlags) position(id string, given func(flag string) bool) (*wire.BridgedPosition, error) {
	report := bridgedReport{ID: id, Speed: f.speed, Course: f.course, Valid: f.valid, Time: f.time.at, Alarms: f.alarms}
	if given("lat") && given("lon") {
		report.Lat = &f.lat
		report.Lon = &f.lon
	}
	if given("ignition") {
		report.Ignition = &f.ignition
	}
	if given("details") && json.Unmarshal([]byte(f.details), &report.Details) != nil {
		return nil, errors.New(`--details is not a JSON object; write it as '{"battery_percent": 80}'`)
	}
	return report.position()
}

// parseReport reads one line of the input.
func parseReport(line string) (*wire.BridgedPosition, error) {
	report := bridgedReport{Valid: true}
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&report); err != nil {
		return nil, fmt.Errorf("%w; give one object with the fields that --help lists", err)
	}
	if strings.TrimSpace(line[decoder.InputOffset():]) != "" {
		return nil, errors.New("more follows the object; give one on each line")
	}
	return report.position()
}

// position checks only that the report is complete. The gateway checks its values.
func (r *bridgedReport) position() (_ *wire.BridgedPosition, err error) {
	if r.ID == "" || r.Lat == nil || r.Lon == nil {
		return nil, errors.New("a position needs an id, lat and lon; give all three")
	}
	bridged := &wire.BridgedPosition{Id: r.ID, Position: &wire.Position{
		Time: cmp.Or(r.Time, time.Now()).UnixMilli(), Lat: *r.Lat, Lon: *r.Lon, Speed: r.Speed, Course: r.Course, Valid: r.Valid,
		Ignition: r.Ignition, Alarms: r.Alarms,
	}}
	if len(r.Details) > 0 {
		bridged.Details, err = json.Marshal(r.Details)
	}
	return bridged, err
}

func reportPosition(ctx context.Context, a *agent.Agent, position *wire.BridgedPosition) error {
	ctx, cancel := withTimeout(ctx, answerTimeout)
	defer cancel()
	return a.ReportPosition(ctx, position)
}

// reportLines publishes a position for each line that is not blank, in order.
func reportLines(ctx context.Context, out *output, a *agent.Agent, stdin io.Reader) error {
	input, release := interruptible(ctx, stdin)
	defer release()
	reported := 0
	for line, err := range text.Lines(input, maxReportLine) {
		if err != nil {
			return err
		}
		if strings.TrimSpace(line.Text) == "" {
			continue
		}
		position, err := parseReport(line.Text)
		if err != nil {
			return usageError("line %d: %w", line.Number, err)
		}
		if err := reportPosition(ctx, a, position); err != nil {
			return fmt.Errorf("line %d: %w", line.Number, err)
		}
		reported++
	}
	return out.result(map[string]int{"reported": reported}, "reported "+plural(reported, "position"))
}
