package cli

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/agent"
)

func netcheckCommand() *cobra.Command {
	timeout := 45 * time.Second // the longest that the default login schedule takes, plus a margin
	cmd := &cobra.Command{
		Use:   "netcheck",
		Short: "Tell what kind of NAT or firewall this host is behind",
		Long: `Logs in, tests the network path to the login server, and explains what the result
means for direct connections. The full test needs a login server with a second
address. Without one, some results are "unknown".

It also connects to a gateway. If that fails, it still prints the results that it
has, and then exits with the cause.`,
		Example: `  mooring netcheck --server example.com --token "$TOKEN"
  mooring netcheck --json`,
	}
	durationFlag(cmd, &timeout, "timeout", "How long to wait for the test's result.")
	return clientCommand(cmd, func(ctx context.Context, c *client) error {
		given, _ := c.settings.GivenToken() // Connecting reports a bad token.
		if t, err := token.Parse(given); err == nil && token.HasRole(t.Claims) {
			return fmt.Errorf("%w: the test needs a login session, which a token with a role has not; use a terminal's token", agent.ErrForbidden)
		}
		// The verdict needs only UDP, so it is printed even while the gateway cannot be reached.
		printed := make(chan error, 1)
		var first sync.Once
		a, err := c.connect(ctx, agent.Config{OnChange: func(s agent.Status) {
			if s.Classified() {
				first.Do(func() { printed <- c.netcheckResult(s.Session) })
			}
		}})
		if err != nil {
			return err
		}
		defer a.Close()
		ctx, cancel := withTimeout(ctx, timeout)
		defer cancel()
		select {
		case err := <-printed:
			return err
		case <-a.Done():
			return a.Status().Err
		case <-ctx.Done():
			return fmt.Errorf("no verdict while still %v: %w; check that a login server is running, and that its UDP ports are open",
				a.Status().State, ctx.Err())
		}
	})
}

func (c *client) netcheckResult(s agent.Session) error {
	v := s.NAT
	address := func(a netip.AddrPort) string {
		if !a.IsValid() {
			return "unknown"
		}
		return a.String()
	}
	return c.result(
		struct {
			nat.Verdict
			Public      netip.AddrPort `json:"public"`
			Local       netip.AddrPort `json:"local"`
			Explanation string         `json:"explanation"`
		}{Verdict: v, Public: s.Public, Local: s.Local, Explanation: v.Explain()},
		fmt.Sprint("kind       ", v.Kind),
		fmt.Sprint("nat        ", v.NAT),
		fmt.Sprint("firewall   ", v.Firewall),
		fmt.Sprint("mapping    ", v.Mapping),
		fmt.Sprint("filtering  ", v.Filtering),
		"public     "+address(s.Public),
		"local      "+address(s.Local),
		"",
		v.Explain(),
	)
}
