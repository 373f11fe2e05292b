package simulator

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// OfficeQueues is what the names of RunOffice's queues start with.
const OfficeQueues = "queue:demo/"

const (
	workOrders = OfficeQueues + "work-orders"
	invoices   = OfficeQueues + "invoices"
	ferry      = "demo/ferry-1"
)

var (
	sites = []string{"north", "south", "harbour", "depot"}
	jobs  = []string{"Replace the door sensor", "Clean the camera lens", "Update the firmware", "Check the battery", "Test the intercom"}
)

// RunOffice gives a demo something in its queues until ctx ends: a dispatcher, a workshop
// that lags behind it and fails a few orders once, invoices that nobody collects, and a
// ferry whose mail waits while it is out of range. No message outlasts a restart.
func RunOffice(ctx context.Context, config agent.Config, key *token.Key) error {
	var agents [3]*agent.Agent
	for i, who := range []string{"demo/dispatch", "demo/workshop", ferry} {
		t, err := key.Issue(&wire.Claims{Name: who}, time.Now())
		if err != nil {
			return err
		}
		config.Token, config.Handlers = t.Text(), map[string]agent.Handler{"*": new(Fleet).handle}
		if agents[i], err = agent.Connect(ctx, config); err != nil {
			return unlessEnded(ctx, err)
		}
		defer agents[i].Close()
	}
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return dispatch(running, agents[0]) })
	group.Go(func() error { return repair(running, agents[1]) })
	for inRange := false; pause(running, 10*time.Second); inRange = !inRange {
		agents[2].SetOnline(inRange)
	}
	return unlessEnded(ctx, group.Wait())
}

func dispatch(ctx context.Context, a *agent.Agent) error {
	const backlog = 40
	send := func(to, kind, text string, properties map[string]any) error {
		m := agent.Text(text)
		m.Type, m.Properties, m.Transient = kind, properties, true
		_, err := a.Send(ctx, to, m)
		return err
	}
	for n := 0; n < backlog || pause(ctx, time.Second); n++ {
		site := sites[rand.N(len(sites))]
		err := send(workOrders, "order", fmt.Sprintf("%s at the %s gate", jobs[rand.N(len(jobs))], site), map[string]any{"order": n + 1, "site": site})
		if n < backlog || n%10 == 0 {
			euros := 40 + rand.N(400)
			err = errors.Join(err, send(invoices, "invoice", fmt.Sprintf(`{"invoice": %d, "euros": %d}`, 7001+n, euros), map[string]any{"euros": euros, "site": site}))
		}
		if n >= backlog && n%4 == 0 {
			err = errors.Join(err, send(ferry, "berth", fmt.Sprintf("Use berth %d", 1+rand.N(6)), nil))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func repair(ctx context.Context, a *agent.Agent) error {
	var failed sync.Map // so that a replayed order goes through
	_, err := a.Subscribe(ctx, workOrders, agent.SubscribeOptions{Prefetch: 4, Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		if n, _ := m.Properties["order"].(int64); n <= 5 {
			if _, again := failed.LoadOrStore(n, true); !again {
				return nil, errors.New("the part is out of stock")
			}
		}
		pause(ctx, time.Second)
		return nil, nil
	}})
	return err
}

// pause waits for d on average, and reports whether ctx has outlasted that.
func pause(ctx context.Context, d time.Duration) bool { return await.Sleep(ctx, d/2+rand.N(d)) }

func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
