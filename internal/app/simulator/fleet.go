// Package simulator simulates terminals. Each is a real Agent with its own sockets,
// token and session, so the servers cannot tell it from a device.
package simulator

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/internal/client/share"
	"github.com/mooring/mooring/pkg/agent"
)

// Topic is where the terminals publish their readings.
const Topic = "topic:telemetry"

// maxConnecting keeps a large fleet's handshakes from starving each other in one process.
const maxConnecting = 64

// A Fleet is a set of simulated terminals. Each answers requests and pings, consumes
// its mailbox and publishes readings.
type Fleet struct {
	Config agent.Config  // for all, apart from Token, Handlers and OnChange
	Tokens []string      // one for each terminal
	Every  time.Duration // between one terminal's readings; 0 for none

	// OnMessage, if set, hears what the terminals are sent, from many goroutines.
	OnMessage func(*agent.Message)

	linked, heartbeating, published, received atomic.Int64
}

// Progress counts terminals by state now, and their messages so far.
type Progress struct {
	Agents       int `json:"agents"`
	Linked       int `json:"linked"`
	Heartbeating int `json:"heartbeating"`
	Published    int `json:"published"`
	Received     int `json:"received"`
}

// Complete reports whether every terminal has both its session and its link.
func (p Progress) Complete() bool { return p.Linked == p.Agents && p.Heartbeating == p.Agents }

// Progress may be called at any time.
func (f *Fleet) Progress() Progress {
	return Progress{len(f.Tokens), int(f.linked.Load()), int(f.heartbeating.Load()), int(f.published.Load()), int(f.received.Load())}
}

// Run keeps the terminals online until ctx ends, or one is refused or replaced.
func (f *Fleet) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	connecting := make(chan struct{}, maxConnecting)
	for _, token := range f.Tokens {
		select {
		case connecting <- struct{}{}:
		case <-ctx.Done():
			return group.Wait()
		}
		group.Go(func() error {
			a, err := agent.Connect(ctx, f.configFor(token))
			<-connecting
			if err == nil {
				defer a.Close()
				err = f.live(ctx, a)
			}
			if ctx.Err() != nil {
				return nil
			}
			return err
		})
	}
	return group.Wait()
}

func (f *Fleet) configFor(token string) agent.Config {
	config := f.Config
	config.Token, config.Handlers = token, map[string]agent.Handler{"*": f.handle}
	var linked, heartbeating bool
	config.OnChange = func(s agent.Status) {
		tally(&f.linked, &linked, s.Gateway != "")
		tally(&f.heartbeating, &heartbeating, s.State == agent.Heartbeating)
	}
	return config
}

// tally keeps total equal to the number of terminals for which something holds.
func tally(total *atomic.Int64, held *bool, holds bool) {
	switch {
	case holds && !*held:
		total.Add(1)
	case !holds && *held:
		total.Add(-1)
	}
	*held = holds
}

func (f *Fleet) handle(_ context.Context, m *agent.Message) (*agent.Message, error) {
	f.received.Add(1)
	if f.OnMessage != nil {
		f.OnMessage(m)
	}
	return agent.Text(fmt.Sprintf("%s here; you said %.200q", m.To, m.Body)), nil
}

// live answers pings and publishes readings until ctx or the Agent ends.
func (f *Fleet) live(ctx context.Context, a *agent.Agent) error {
	stopPings, err := new(share.Server).Start(a)
	if err != nil {
		return err
	}
	defer stopPings()
	celsius := 15 + 10*rand.Float64()
	for {
		var due <-chan time.Time
		if f.Every > 0 {
			due = time.After(f.Every/2 + rand.N(f.Every)) // out of step, as real ones are
		}
		select {
		case <-ctx.Done():
			return nil
		case <-a.Done():
			return fmt.Errorf("%s: %w", a.Name(), a.Status().Err)
		case <-due:
		}
		celsius += (20-celsius)/10 + 4*(rand.Float64()-0.5)
		reading := agent.Text(fmt.Sprintf("%.1f °C", celsius))
		reading.Type, reading.Properties = "reading", map[string]any{"celsius": int64(celsius + 0.5)}
		if a.Notify(ctx, Topic, reading) == nil {
			f.published.Add(1)
		}
	}
}
