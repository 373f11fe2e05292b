// Package simulator simulates terminals, for `mooring simulate` and `mooring up --demo`. Each is a real Agent, a tracker
// in a moving vehicle, or a lamp that speaks MQTT, with its own sockets. So the servers cannot tell it from a terminal in the field.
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

// maxConnecting limits the concurrent handshakes, which in a large fleet would otherwise starve each other of CPU time.
const maxConnecting = 64

// An AgentFleet is a set of simulated terminals. Each answers requests and pings, consumes
// its mailbox and publishes readings.
type AgentFleet struct {
	Config agent.Config  // shared by all; the fleet sets Token, Handlers and OnChange
	Tokens []string      // one for each terminal
	Every  time.Duration // the mean time between one terminal's readings; 0 for none

	// OnMessage, if set, is called with each message that a terminal receives, from many goroutines.
	OnMessage func(*agent.Message)

	connected, heartbeating, published, received atomic.Int64
}

// AgentProgress counts the terminals in each state now, and their messages so far.
type AgentProgress struct {
	Agents       int `json:"agents"`
	Linked       int `json:"linked"`
	Heartbeating int `json:"heartbeating"`
	Published    int `json:"published"`
	Received     int `json:"received"`
}

// Complete reports whether every terminal has both a login session and a gateway connection.
func (p AgentProgress) Complete() bool { return p.Linked == p.Agents && p.Heartbeating == p.Agents }

// Progress returns the current counts. It is safe to call while Run is running.
func (f *AgentFleet) Progress() AgentProgress {
	return AgentProgress{
		Agents: len(f.Tokens), Linked: int(f.connected.Load()), Heartbeating: int(f.heartbeating.Load()),
		Published: int(f.published.Load()), Received: int(f.received.Load()),
	}
}

// Run keeps the terminals online until ctx ends, or one is refused or replaced.
func (f *AgentFleet) Run(ctx context.Context) error {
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
				err = f.runAgent(ctx, a)
			}
			if ctx.Err() != nil {
				return nil
			}
			return err
		})
	}
	return group.Wait()
}

func (f *AgentFleet) configFor(token string) agent.Config {
	config := f.Config
	config.Token = token
	config.Handlers = map[string]agent.Handler{"*": f.handle}
	var connected, heartbeating bool
	config.OnChange = func(s agent.Status) {
		tally(&f.connected, &connected, s.Gateway != "")
		tally(&f.heartbeating, &heartbeating, s.State == agent.Heartbeating)
	}
	return config
}

// tally keeps total equal to the number of terminals for which a condition is true.
// held is one terminal's previous value of the condition, and holds is its new value.
func tally(total *atomic.Int64, held *bool, holds bool) {
	switch {
	case holds && !*held:
		total.Add(1)
	case !holds && *held:
		total.Add(-1)
	}
	*held = holds
}

func (f *AgentFleet) handle(_ context.Context, m *agent.Message) (*agent.Message, error) {
	f.received.Add(1)
	if f.OnMessage != nil {
		f.OnMessage(m)
	}
	return agent.Text(fmt.Sprintf("%s here; you said %.200q", m.To, m.Body)), nil
}

// runAgent answers pings and publishes readings until ctx or the Agent ends.
func (f *AgentFleet) runAgent(ctx context.Context, a *agent.Agent) error {
	stopPings, err := new(share.Server).Start(a)
	if err != nil {
		return err
	}
	defer stopPings()
	celsius := 15 + 10*rand.Float64()
	for {
		var due <-chan time.Time
		if f.Every > 0 {
			due = time.After(f.Every/2 + rand.N(f.Every)) // with jitter, so that the terminals do not report in step
		}
		select {
		case <-ctx.Done():
			return nil
		case <-a.Done():
			return fmt.Errorf("%s: %w", a.Name(), a.Status().Err)
		case <-due:
		}
		celsius += (20-celsius)/10 + 4*(rand.Float64()-0.5) // a random walk around 20 °C
		reading := agent.Text(fmt.Sprintf("%.1f °C", celsius))
		reading.Type = "reading"
		reading.Properties = map[string]any{"celsius": int64(celsius + 0.5)}
		if a.Notify(ctx, Topic, reading) == nil {
			f.published.Add(1)
		}
	}
}
