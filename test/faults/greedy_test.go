//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

// totalsLag is how long the partitions may take to learn what the others hold.
const totalsLag = time.Second

// misbehave lets slow and greedy clients run into the limits. The ordinary load must not
// notice: none of its sends may be refused, and none of its lanes may stall.
func (s *labCluster) misbehave(first int) {
	s.logf("slow and greedy clients arrive")
	on := func(gateway int, play func(*episode, *process)) func(*episode) {
		return func(e *episode) { play(e, s.gateway(first+gateway)) }
	}
	stopWatching := s.watchBystanders()
	defer stopWatching()
	s.together(map[string]func(*episode){
		"live flood":           on(0, nonPersistentFlood),
		"stalled Agent":        on(1, stalledAgent),
		"frozen Agent":         on(1, frozenAgent),
		"stalled STOMP client": on(1, stalledSTOMPClient),
		"endless transaction":  on(2, endlessTransaction),
		"hoarder":              on(2, hoarder),
		"unwanted messages":    on(2, unwantedMessages),
	})
	// Each of the rest uses up something that the episodes above need.
	s.together(map[string]func(*episode){
		"idle connections":        on(0, idleConnections),
		"forgotten subscriptions": on(1, forgottenSubscriptions),
	})
	s.episode("endless queues", on(2, endlessQueues))
	time.Sleep(totalsLag) // Until then, the deleted queues may still count against queues.max-queues.
}

// hoarder takes messages and never acknowledges them. Past its quota they must go to another consumer.
func hoarder(e *episode, gateway *process) {
	const surplus = 100
	queue := e.name("queue:hoard")
	sender, hoarder := e.connect("sender", gateway), e.connect("hoarder", gateway)
	var hoarded, rescued atomic.Int64
	hoarder.subscribe(queue, agent.SubscribeOptions{Ack: agent.ClientAck, Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		event := arrival(m, Received, hoarder.Name(), queue)
		event.Unacknowledged = true
		e.record(event)
		hoarded.Add(1)
		return nil, nil
	}})
	var last *agent.Receipt
	for range unacknowledgedQuota + surplus {
		last = sender.send(queue, 0, queue)
	}
	rig.Check(e, e.outcome(last, stepTimeout))
	e.await("the hoarder has its quota", func() bool { return hoarded.Load() >= unacknowledgedQuota })

	rescuer := e.connect("rescuer", gateway)
	record := rescuer.recorder(queue)
	rescuer.subscribe(queue, agent.SubscribeOptions{Handler: func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
		rescued.Add(1)
		return record(ctx, m)
	}})
	e.await("all messages are delivered", func() bool { return hoarded.Load()+rescued.Load() >= unacknowledgedQuota+surplus })
	if hoarded.Load() != unacknowledgedQuota {
		e.Fatalf("the hoarder got %d messages, and its quota is %d", hoarded.Load(), unacknowledgedQuota)
	}
	e.cluster.reach(deliveriesWithheld)
	hoarder.close()
}

// unwantedMessages sends what nobody consumes: more than a queue takes, one that expires, and one that its consumer rejects.
func unwantedMessages(e *episode, gateway *process) {
	sender, all := e.connect("sender", gateway), e.cluster.gateways

	// The sends are all under way before the first is refused, so those after it would leave a gap.
	short, gap := e.name("queue:short"), e.watch(refusedAsGap, all...)
	for range 20 {
		sender.send(short, 0, short)
	}
	e.await("a send is refused after a gap", gap)
	e.cluster.reach(gapRefused)
	sender.consume(short)

	hasExpired := e.watch(droppedExpired, all...)
	_, err := sender.Send(e.Context(), e.name("queue:stale"), &agent.Message{TTL: time.Millisecond})
	rig.Check(e, err)
	e.await("a message expires", hasExpired)
	e.cluster.reach(expired)

	poison, isDead := e.name("queue:poison"), e.watch(deadLetters, all...)
	sender.subscribe(poison, agent.SubscribeOptions{Handler: func(context.Context, *agent.Message) (*agent.Message, error) {
		return nil, errors.New("not for me")
	}})
	sender.send(poison, 0)
	e.await("a message becomes a dead letter", isDead)
	e.cluster.reach(deadLettered)
}

// endlessQueues has a token make durable subscriptions and queues until each is refused.
// Then further tokens make queues until the cluster has all that it may.
func endlessQueues(e *episode, gateway *process) {
	// Partitions learn of each other's queues late. At full speed, one token would reach queues.max-queues before its quota.
	const pace = 30 * time.Millisecond
	untilRefused := func(subscribe func(n int) error) error {
		for n := range 2 * maxQueues {
			if err := subscribe(n); err != nil {
				return err
			}
		}
		e.Fatalf("one token has made %d queues", 2*maxQueues)
		return nil
	}
	makeQueues := func(c *client, pause time.Duration) error {
		return untilRefused(func(n int) error {
			time.Sleep(pause)
			_, err := c.trySubscribe(e.name("queue:%s-%d", c.Name(), n), agent.SubscribeOptions{})
			return err
		})
	}

	greedy := e.connect("greedy", gateway)
	e.Log(untilRefused(func(n int) error {
		_, err := greedy.trySubscribe(e.name("topic:news"), agent.SubscribeOptions{Durable: e.name("copy-%d", n)})
		return err
	}))
	e.Log(makeQueues(greedy, pace))
	for i := range maxQueues / 4 {
		err := makeQueues(e.connect(fmt.Sprint("greedy-", i), gateway), 0)
		if queueRefused.toldBy(err.Error()) {
			return
		}
	}
	e.Errorf("queues.max-queues did not stop %d tokens", maxQueues/4)
}
