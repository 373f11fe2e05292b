package cli

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/client/share"
)

func pingCommand() *cobra.Command {
	p := pinger{interval: time.Second, timeout: 5 * time.Second}
	cmd := &cobra.Command{
		Use:   "ping NAME",
		Short: "Connect to an Agent, and show the path and its round-trip time",
		Long: `Pings an Agent that runs "mooring listen" or "mooring serve", over a peer
connection. The connection starts as a relay through the gateway, and becomes
direct if both NATs allow it. It exits 0 if any ping was answered.`,
		Example: `  mooring ping camera-1
  mooring ping camera-1 --count 3 --json`,
		Args: checkDestinationArgs,
	}
	countFlag(cmd, &p.count, "Exit after this many pings.")
	durationFlag(cmd, &p.interval, "interval", "The time between pings.")
	durationFlag(cmd, &p.timeout, "timeout", "How long to wait for each answer.")
	return clientCommand(cmd, func(ctx context.Context, c *client) error {
		if p.interval < 10*time.Millisecond || p.timeout == 0 {
			return usageError("give an --interval of at least 10ms, and a --timeout above 0")
		}
		return c.withPeer(ctx, c.args[0], func(to *peerConn) error { return p.run(ctx, c, to) })
	})
}

type pinger struct {
	count             int
	interval, timeout time.Duration
}

type pingResult struct {
	Name    string         `json:"name"`
	Number  int            `json:"seq"`
	Path    string         `json:"path"`
	Address netip.AddrPort `json:"address,omitzero"`
	RTT     float64        `json:"rtt_ms"`
}

func (p *pinger) run(ctx context.Context, c *client, to *peerConn) error {
	ticks := time.NewTicker(p.interval)
	defer ticks.Stop()
	var (
		answered bool
		failure  error
	)
	for number := 1; ctx.Err() == nil; number++ {
		r, err := p.ping(ctx, to, number)
		switch {
		case err == nil:
			answered = true
			line := fmt.Sprintf("%s: seq=%d path=%s rtt_ms=%.2f", r.Name, r.Number, r.Path, r.RTT)
			if r.Address.IsValid() {
				line += " address=" + r.Address.String()
			}
			if err := c.result(r, line); err != nil {
				return err
			}
		case ctx.Err() == nil:
			failure = err
			c.notice("%s: seq=%d no answer: %v", to.name, number, err)
		}
		if number == p.count {
			break
		}
		select {
		case <-ticks.C:
		case <-ctx.Done():
		case <-to.agent.Done():
			return to.agent.Status().Err
		}
	}
	if answered || failure == nil {
		return nil
	}
	return fmt.Errorf("no ping was answered: %w", failure)
}

func (p *pinger) ping(ctx context.Context, to *peerConn, number int) (pingResult, error) {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	if err := to.redial(ctx); err != nil {
		return pingResult{}, err
	}
	path := to.path()
	began := time.Now()
	err := share.Ping(ctx, to)
	rttMillis := float64(time.Since(began).Microseconds()) / 1000
	return pingResult{Name: to.current().Name(), Number: number, Path: path.String(), Address: path.Addr, RTT: rttMillis}, err
}
