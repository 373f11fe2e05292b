package cli

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
)

func watchCommand() *cobra.Command {
	var count int
	cmd := &cobra.Command{
		Use:   "watch NAME",
		Short: "Print one tracker's raw frames, with what they were decoded to",
		Long: `Prints each frame that a tracker sends ("up") or is sent ("down") from now on:
its time in UTC, its type and its bytes, and below that what the gateway made of
it. The tracker need not be connected yet. It needs an operator's token.`,
		Example: `  mooring devices watch gt06/860000000000001
  mooring devices watch jt808/013900000001 --count 10 --json`,
		Args: checkTrackerArgs,
	}
	countFlag(cmd, &count, "Exit after this many frames.")
	return agentCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent) error {
		return watchFrames(ctx, c, a, count)
	})
}

// watchFrames prints count frames, or for 0 all that come until ctx ends.
func watchFrames(ctx context.Context, c *client, a *agent.Agent, count int) error {
	tracker := c.args[0]
	bounded, cancel := withTimeout(ctx, answerTimeout)
	defer cancel()
	subscription, err := a.Subscribe(bounded, name.FramesOf(tracker), agent.SubscribeOptions{})
	if err != nil {
		return err
	}
	c.notice("ready: watching %s", tracker)
	for printed := 0; count == 0 || printed < count; {
		m, err := subscription.Receive(ctx)
		switch {
		case err != nil && ctx.Err() != nil:
			return nil //nolint:nilerr // An interrupt is the usual way to end.
		case err != nil:
			return err
		case m.From != tracker: // Other clients may publish to the topic, but the gateway stamps the sender.
			continue
		}
		var f watchedFrame
		if err := json.Unmarshal(m.Body, &f); err != nil {
			return fmt.Errorf("%s has sent a message that is no frame; check that it is a tracker: %w", tracker, err)
		}
		if err := c.result(json.RawMessage(m.Body), f.lines()...); err != nil {
			return err
		}
		printed++
	}
	return nil
}

// A watchedFrame is the body of a message on a tracker's topic of frames.
type watchedFrame struct {
	Direction string             `json:"direction"`
	Received  int64              `json:"received"`
	Hex       string             `json:"hex"`
	Type      string             `json:"type"`
	Fault     string             `json:"fault"`
	Skipped   []string           `json:"skipped"`
	Decoded   []console.Readings `json:"decoded"`
}

// lines returns a line with the frame's bytes, and an indented one for each thing that is known of them.
func (f *watchedFrame) lines() []string {
	const toTheMillisecond = "2006-01-02T15:04:05.000Z"
	var notes detailLines
	notes.add("text", printableText(f.Hex))
	for _, report := range f.Decoded {
		for _, repeated := range []string{"terminal", "protocol", "received"} {
			delete(report, repeated)
		}
		notes.add("decoded", readingsText(report))
	}
	notes.add("skipped", strings.Join(f.Skipped, ", "))
	notes.add("fault", f.Fault)

	lines := []string{fmt.Sprintf("%s  %-4s  %-9s  %s", console.TimeView(f.Received).Format(toTheMillisecond), f.Direction, f.Type, f.Hex)}
	for _, note := range notes {
		lines = append(lines, "    "+note)
	}
	return lines
}

// printableText returns the frame of a text protocol as text, and "" for any other frame.
func printableText(hexadecimal string) string {
	frame, err := hex.DecodeString(hexadecimal)
	isBinary := func(b byte) bool { return b > '~' || b < ' ' && b != '\r' && b != '\n' }
	if err != nil || slices.ContainsFunc(frame, isBinary) {
		return ""
	}
	return string(frame)
}
