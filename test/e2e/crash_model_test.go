package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
)

// Each car numbers the messages to its own topic, and sends them in a group and as the retained value. Three
// workers share a durable subscription to all the topics, and reject some messages. The gateway is killed over and over.
func TestKillingTheGatewayKeepsPatternsGroupsAndRetainedValuesInOrder(t *testing.T) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		killUnderOrderedLoad(t, map[bool]int{false: 3, true: 30}[rig.IsLong()])
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		nats := natsrig.New(t, 1).Settings(4).NATS[0]
		killUnderOrderedLoad(t, map[bool]int{false: 2, true: 12}[rig.IsLong()],
			"--cluster.nats", nats, "--cluster.replicas", "1", "--cluster.partitions", "4", "--cluster.lease", "1s")
	})
}

// carProgress is how far each topic has come at one of its readers.
type carProgress struct {
	mu     sync.Mutex
	latest map[string]int
}

func (p *carProgress) total() (sum int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, n := range p.latest {
		sum += n
	}
	return sum
}

func killUnderOrderedLoad(t *testing.T, rounds int, flags ...string) {
	const cars, pattern = 10, "topic:cars/*"
	d := startTiers(t, append(flags, "--queues.grace", "5m", "--queues.redelivery", "1ms")...)
	worked, shown := carProgress{latest: make(map[string]int)}, carProgress{latest: make(map[string]int)}
	for range 3 {
		rejected := make(map[string]bool)
		work := func(_ context.Context, m *agent.Message) (*agent.Message, error) {
			worked.mu.Lock()
			defer worked.mu.Unlock()
			n := rig.Must(strconv.Atoi(m.Text()))
			if n != worked.latest[m.To]+1 {
				t.Errorf("in %s, message %d follows %d", m.To, n, worked.latest[m.To])
			}
			if n%20 == 0 && !rejected[m.ID] {
				rejected[m.ID] = true
				return nil, errors.New("once more")
			}
			worked.latest[m.To] = n
			return nil, nil
		}
		d.Subscribe(d.ConnectAs(testbed.Shared("worker"), nil), pattern, agent.SubscribeOptions{Durable: "all", Handler: work})
	}
	board := d.Connect("board", nil)
	d.Subscribe(board, pattern, agent.SubscribeOptions{Retained: true, Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		shown.mu.Lock()
		defer shown.mu.Unlock()
		shown.latest[m.To] = rig.Must(strconv.Atoi(m.Text()))
		return nil, nil
	}})

	// The outbox repeats what a cluster refuses while its partitions have no owner.
	fleet := d.Connect("fleet", nil, func(c *agent.Config) { c.Outbox = &agent.Outbox{} })
	random, sent := rand.New(rand.NewPCG(5, 6)), 0
	for range rounds {
		before := worked.total()
		for range 60 {
			sent++
			for car := range cars {
				topic := fmt.Sprint("topic:cars/", car)
				rig.Must(fleet.Send(t.Context(), topic, &agent.Message{Body: []byte(strconv.Itoa(sent)), Group: topic, Retain: true}))
			}
		}
		for goal := before + 1 + random.IntN(cars*50); worked.total() < goal && d.Ctx.Err() == nil; {
			time.Sleep(time.Millisecond)
		}
		d.Gateway.Stop(os.Kill)
		d.Gateway.Start()
	}
	rig.Eventually(t, "all is worked through and shown", func() bool { return worked.total() == cars*sent && shown.total() == cars*sent })
	for _, value := range d.Bodies(board, pattern, "") {
		if value != strconv.Itoa(sent) {
			t.Errorf("a retained value is %s, want %d", value, sent)
		}
	}
}
