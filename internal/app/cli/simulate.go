package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/simulator"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// maxSimulated keeps one process within Linux's default range of ephemeral ports.
const maxSimulated = 20_000

func simulateCommand() *cobra.Command {
	s := simulation{count: 100, every: 10 * time.Second}
	cmd := &cobra.Command{
		Use:   "simulate [N]",
		Short: "Run many simulated terminals, to try out a cluster",
		Long: `Runs N Agents, named sim-1, sim-2 and so on, until it is interrupted. Each logs
in, sends heartbeats, answers requests and publishes to ` + simulator.Topic + `.
Their tokens are issued from the cluster key, unless --token gives a shared one.

With --protocol it simulates N vehicles instead, whose trackers report their
positions and answer commands. The gateway needs a listener for that protocol
in the setting "devices".

It prints "ready" once all are online, and the totals when it ends.`,
		Example: `  mooring simulate 1000
  mooring simulate 200 --prefix van- --every 1s --for 1m --json
  mooring simulate 50 --protocol jt808 --every 1s`,
	}
	countFlag(cmd, &s.count, "The same as N.")
	cmd.Flags().StringVar(&s.prefix, "prefix", "sim-", "The prefix of each Agent's name.")
	durationFlag(cmd, &s.every, "every", "Mean time between one Agent's readings; 0 for none.")
	durationFlag(cmd, &s.duration, "for", "Exit this long after all are online.")
	s.addFlags(cmd)
	return clientCommand(cmd, s.run)
}

// A simulation holds the flags of simulate.
type simulation struct {
	vehicleFlags
	count           int
	prefix          string
	every, duration time.Duration
}

func (s *simulation) run(ctx context.Context, c *client) error {
	var badCount error
	if len(c.args) > 0 {
		badCount = (*countValue)(&s.count).Set(c.args[0])
	}
	if badCount != nil || s.count > maxSimulated {
		return usageError("N must be a whole number from 1 to %d; for more, run several with their own --prefix", maxSimulated)
	}
	if s.protocol != "" {
		return s.runVehicles(ctx, c)
	} else if s.address != "" || s.network != "" || s.firstID != "" {
		return usageError("--address, --network and --first-id are for vehicles; add a --protocol, such as jt808")
	}
	tokens, err := s.tokens(c)
	if err != nil {
		return err
	}
	// Connect one Agent first, so that a wrong address or key gives the same error as in any other command.
	if err := c.withAgent(ctx, func(*agent.Agent) error { return nil }); err != nil {
		return err
	}

	f := &simulator.AgentFleet{Config: c.agentConfig(agent.Config{}), Tokens: tokens, Every: s.every}
	// An interrupt must not stop the fleet before its totals have been read, so the fleet has a context of its own.
	online, stop := context.WithCancel(context.WithoutCancel(ctx))
	running, fail := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		defer fail()
		ended <- f.Run(online)
	}()
	took, err := awaitFleet(running, c.output, f, c.settings.ConnectTimeout)
	if err == nil && running.Err() == nil {
		c.notice("ready: %s heartbeating after %v", plural(s.count, "Agent"), took.Round(time.Millisecond))
		s.wait(running)
	}
	p := f.Progress()
	stop()
	if err := cmp.Or(<-ended, err); err != nil {
		return err
	}
	return c.result(struct {
		simulator.AgentProgress
		LoginSeconds float64 `json:"login_seconds"`
	}{AgentProgress: p, LoginSeconds: took.Round(time.Millisecond).Seconds()},
		fmt.Sprintf("%d of %d heartbeating, %d linked; published %d, received %d",
			p.Heartbeating, p.Agents, p.Linked, p.Published, p.Received))
}

// wait returns when the time given by --for has passed, or when ctx ends.
func (s *simulation) wait(ctx context.Context) {
	ctx, cancel := withTimeout(ctx, s.duration)
	defer cancel()
	<-ctx.Done()
}

// tokens returns a token for each Agent: the shared token from the settings, or else new ones from the cluster key.
func (s *simulation) tokens(c *client) ([]string, error) {
	given, err := c.settings.GivenToken()
	if err != nil {
		return nil, withStatus(statusUsage, err)
	}
	if given != "" {
		if t, err := token.Parse(given); err == nil && !t.Claims.Shared {
			return nil, usageError("the token of %q serves one Agent; give one made with --shared, or the cluster key instead",
				t.Claims.Name)
		}
		return slices.Repeat([]string{given}, s.count), nil
	}
	key, err := c.settings.ClusterKey()
	if err != nil {
		return nil, withStatus(statusUsage, err)
	}
	names := make([]string, s.count)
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

// awaitFleet shows progress until every Agent is online or ctx ends, and returns how long that took.
// It fails if there is no progress for stallTimeout, or never if that is 0. A shorter timeout than
// a minute is raised to that, to allow for a full series of login attempts.
func awaitFleet(ctx context.Context, out *output, f *simulator.AgentFleet, stallTimeout time.Duration) (time.Duration, error) {
	if stallTimeout > 0 {
		stallTimeout = max(stallTimeout, time.Minute)
	}
	began := time.Now()
	bar := progressBar{out: out, drawn: began}
	defer bar.end()
	best := 0
	advanced := began // when best last grew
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
			best = sum
			advanced = time.Now()
		case stallTimeout > 0 && time.Since(advanced) > stallTimeout:
			return 0, withStatus(statusTimeout, fmt.Errorf("stuck for %v at %s; check that UDP reaches the login servers, "+
				"and that `ulimit -Hn` allows three file descriptors for each Agent", stallTimeout, counts))
		}
		<-ticks.C
	}
}
