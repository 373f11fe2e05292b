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

// OfficeQueues is the prefix of the queues that RunOffice uses.
const OfficeQueues = "queue:demo/"

const (
	workOrders = OfficeQueues + "work-orders"
	invoices   = OfficeQueues + "invoices"
	ferry      = "demo/ferry-1"
)

var (
	sites = []string{"north", "south", "harbour", "depot"}
	jobs  = []string{
		"Replace the door sensor", "Clean the camera lens", "Update the firmware", "Check the battery", "Test the intercom",
	}
)

// RunOffice simulates a back office until ctx ends, so that the demo's queues have something to show. A dispatcher
// sends work orders, invoices that nobody consumes, and messages to a ferry. A workshop consumes the orders with
// a backlog, and fails a few of them once. The ferry goes in and out of range, so its messages wait in its mailbox.
// All the messages are transient, so none survives a restart.
func RunOffice(ctx context.Context, config agent.Config, key *token.Key) error {
	var agents [3]*agent.Agent
	for i, name := range []string{"demo/dispatch", "demo/workshop", ferry} {
		t, err := key.Issue(&wire.Claims{Name: name}, time.Now())
		if err != nil {
			return err
		}
		config.Token = t.Text()
		config.Handlers = map[string]agent.Handler{"*": new(AgentFleet).handle}
		agents[i], err = agent.Connect(ctx, config)
		if err != nil {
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

// dispatch sends a backlog of work orders and invoices at once, and then about one order a second.
func dispatch(ctx context.Context, a *agent.Agent) error {
	const backlog = 40
	send := func(to, kind, text string, properties map[string]any) error {
		m := agent.Text(text)
		m.Type = kind
		m.Properties = properties
		m.Transient = true
		_, err := a.Send(ctx, to, m)
		return err
	}
	for n := 0; n < backlog || pause(ctx, time.Second); n++ {
		site := sites[rand.N(len(sites))]
		order := fmt.Sprintf("%s at the %s gate", jobs[rand.N(len(jobs))], site)
		err := send(workOrders, "order", order, map[string]any{"order": n + 1, "site": site})
		if n < backlog || n%10 == 0 {
			euros := 40 + rand.N(400)
			invoice := fmt.Sprintf(`{"invoice": %d, "euros": %d}`, 7001+n, euros)
			err = errors.Join(err, send(invoices, "invoice", invoice, map[string]any{"euros": euros, "site": site}))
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

// repair subscribes the workshop to the work orders. Each of the first five fails once, and becomes a dead letter.
func repair(ctx context.Context, a *agent.Agent) error {
	var failed sync.Map // the orders that have failed, so that they succeed when they are replayed
	handler := func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		if n, _ := m.Properties["order"].(int64); n <= 5 {
			if _, again := failed.LoadOrStore(n, true); !again {
				return nil, errors.New("the part is out of stock")
			}
		}
		pause(ctx, time.Second)
		return nil, nil
	}
	_, err := a.Subscribe(ctx, workOrders, agent.SubscribeOptions{Prefetch: 4, Handler: handler})
	return err
}

// pause waits for d on average, and returns false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool { return await.Sleep(ctx, d/2+rand.N(d)) }

func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
