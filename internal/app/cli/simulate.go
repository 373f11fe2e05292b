package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/simulator"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// maxSimulated keeps one process within the ports that Linux hands out by default.
const maxSimulated = 20_000

func simulateCommand() *cobra.Command {
	s := simulation{count: 100, every: 10 * time.Second}
	cmd := &cobra.Command{
		Use:   "simulate [N]",
		Short: "Run many real Agents, to try a cluster out",
		Long: `Runs N Agents, named sim-1 and so on, until it is interrupted. Each logs in,
heartbeats, answers requests and publishes readings to ` + simulator.Topic + `.
It issues their tokens from the cluster key. Given a shared --token instead, they
all use that.

With --protocol it drives N vehicles instead, whose trackers report their
positions and answer commands. That needs a listener in the setting devices.

It prints "ready" once all are heartbeating, and its totals at the end.`,
		Example: `  mooring simulate 1000
  mooring simulate 200 --prefix van- --every 1s --for 1m --json
  mooring simulate 50 --protocol jt808 --every 1s`,
	}
	countFlag(cmd, &s.count, "The same as N.")
	cmd.Flags().StringVar(&s.prefix, "prefix", "sim-", "The start of each Agent's name.")
	durationFlag(cmd, &s.every, "every", "Mean time between one Agent's readings; 0 for none.")
	durationFlag(cmd, &s.length, "for", "Exit this long after all are heartbeating.")
	s.add(cmd)
	return clientCommand(cmd, s.run)
}

type simulation struct {
	vehicleFlags
	count         int
	prefix        string
	every, length time.Duration
}

func (s *simulation) run(ctx context.Context, c *client, args []string) error {
	if len(args) > 0 && (*countValue)(&s.count).Set(args[0]) != nil || s.count > maxSimulated {
		return usageError("N must be a whole number from 1 to %d; for more, run several with their own --prefix", maxSimulated)
	}
	if s.protocol != "" {
		return s.runVehicles(ctx, c)
	} else if s.address != "" || s.firstID != "" {
		return usageError("--address and --first-id are for vehicles; add --protocol jt808 or --protocol gt06")
	}
	tokens, err := s.tokens(c)
	if err != nil {
		return err
	}
	// One Agent goes ahead, so that a wrong address or key is reported as by any command.
	if err := c.visit(ctx, func(*agent.Agent) error { return nil }); err != nil {
		return err
	}

	f := &simulator.Fleet{Config: c.locate(agent.Config{}), Tokens: tokens, Every: s.every}
	// The fleet outlives an interrupt until it has been counted.
	online, stop := context.WithCancel(context.WithoutCancel(ctx))
	running, fail := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		defer fail()
		ended <- f.Run(online)
	}()
	took, err := awaitFleet(running, c.output, f, c.settings.ConnectTimeout)
	if err == nil && running.Err() == nil {
		c.remark("ready: %s heartbeating after %v", plural(s.count, "Agent"), took.Round(time.Millisecond))
		lasting, cancel := within(running, s.length)
		<-lasting.Done()
		cancel()
	}
	p := f.Progress()
	stop()
	if err := cmp.Or(<-ended, err); err != nil {
		return err
	}
	return c.result(struct {
		simulator.Progress
		LoginSeconds float64 `json:"login_seconds"`
	}{p, took.Round(time.Millisecond).Seconds()},
		fmt.Sprintf("%d of %d heartbeating, %d linked; published %d, received %d", p.Heartbeating, p.Agents, p.Linked, p.Published, p.Received))
}

func (s *simulation) tokens(c *client) ([]string, error) {
	names := make([]string, s.count)
	if given, err := c.settings.GivenToken(); err != nil {
		return nil, withStatus(statusUsage, err)
	} else if given != "" {
		if t, err := token.Parse(given); err == nil && !t.Claims.Shared {
			return nil, usageError("the token of %q serves one Agent; give one made with --shared, or the cluster key in its place", t.Claims.Name)
		}
		for i := range names {
			names[i] = given
		}
		return names, nil
	}
	key, err := c.settings.ClusterKey()
	if err != nil {
		return nil, withStatus(statusUsage, err)
	}
	for i := range names {
		names[i] = s.prefix + strconv.Itoa(i+1)
	}
	tokens, err := issueAll(key, names)
	return tokens, withStatus(statusUsage, err)
}

// issueAll returns an ordinary token for each name.
func issueAll(key *token.Key, names []string) ([]string, error) {
	tokens := make([]string, len(names))
	for i, name := range names {
		t, err := key.Issue(&wire.Claims{Name: name}, time.Now())
		if err != nil {
			return nil, err
		}
		tokens[i] = t.Text()
	}
	return tokens, nil
}

// awaitFleet shows progress until the fleet is complete or ctx ends. It fails
// if none is made for the longer of patience and a full run of login tries.
func awaitFleet(ctx context.Context, out *output, f *simulator.Fleet, patience time.Duration) (time.Duration, error) {
	if patience > 0 {
		patience = max(patience, time.Minute)
	}
	began := time.Now()
	bar := progressBar{out: out, drawn: began}
	defer bar.end()
	best, advanced := 0, began
	ticks := time.NewTicker(50 * time.Millisecond)
	defer ticks.Stop()
	for {
		p := f.Progress()
		counts := fmt.Sprintf("%d of %d heartbeating, %d linked", p.Heartbeating, p.Agents, p.Linked)
		bar.draw(p.Heartbeating+p.Linked, 2*p.Agents, counts)
		switch sum := p.Heartbeating + p.Linked; {
		case p.Complete() || ctx.Err() != nil:
			return time.Since(began), nil
		case sum > best:
			best, advanced = sum, time.Now()
		case patience > 0 && time.Since(advanced) > patience:
			return 0, withStatus(statusTimeout, fmt.Errorf("stuck for %v at %s; check that UDP reaches the login servers, "+
				"and that `ulimit -Hn` allows three descriptors an Agent", patience, counts))
		}
		<-ticks.C
	}
}
