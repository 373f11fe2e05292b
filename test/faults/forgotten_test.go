//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

// forgottenSubscriptions fills durable subscriptions that have no consumer, up to the limit
// of one, of their owner and of the cluster. At last their owners return, and must get all
// that was stored.
//
// They share one topic, and so one partition, which counts them without delay. That keeps
// the totals from being overshot, and leaves the ordinary load its capacity.
func forgottenSubscriptions(e *episode, gateway *process) {
	topic := e.name("topic:records")
	sender, owner, archive := e.connect("sender", gateway), e.connect("owner", gateway), e.connect("archive", gateway)
	owners := []*client{owner, owner, owner, archive} // The archive's subscription may hold more than the totals.
	options := func(slot int) agent.SubscribeOptions {
		return agent.SubscribeOptions{Durable: e.name("slot-%d", slot), Selector: fmt.Sprint("slot = ", slot)}
	}
	for slot, c := range owners {
		c.forget(topic, options(slot))
	}
	lossy := newLossyTopic(e, sender, gateway)
	lossy.overflow(lossyBacklog+10, oldestDropped)
	lossy.checkMissed()

	fill := func() {
		for slot := range owners {
			var err error
			for n := 0; err == nil && n <= totalBytes/largeBody; n++ {
				err = e.outcome(sender.sendWith(map[string]any{"slot": slot}, topic, largeBody, options(slot).Durable), stepTimeout)
			}
			if !errors.Is(err, agent.ErrQueueFull) {
				e.Fatalf("filling subscription %d ended with %v", slot, err)
			}
		}
	}
	// Once the cluster is nearly full, the forgotten subscription drops messages below its own limit. One try
	// may miss that, because it depends on what the other partitions and the other lossy subscriptions hold just then.
	const tries = 3
	for range tries {
		fill()
		if lossy.overflow(lossyBacklog/2, oldestDroppedEarly) {
			break
		}
		lossy.checkMissed() // That empties it, so the next try stays below its own limit too.
	}

	for slot, c := range owners {
		returning := options(slot)
		returning.Handler = c.recorder(returning.Durable)
		c.subscribe(topic, returning)
	}
	lossy.checkMissed()
}

// A lossyTopic is declared to drop the oldest messages. It has one forgotten subscription,
// and one with a consumer, which must lose nothing.
type lossyTopic struct {
	*episode
	topic         string
	sender, owner *client
	lastRead      int // the number of the last message that the forgotten subscription delivered
}

func newLossyTopic(e *episode, sender *client, gateway *process) *lossyTopic {
	l := &lossyTopic{episode: e, topic: e.name("topic:lossy"), sender: sender, owner: e.connect("forgetful", gateway)}
	l.owner.forget(l.topic, agent.SubscribeOptions{Durable: e.name("forgotten")})
	reader := e.connect("attentive", gateway)
	reader.subscribe(l.topic, agent.SubscribeOptions{Durable: e.name("read"), Handler: reader.recorder("read")})
	return l
}

// publish sends messages in groups that the attentive consumer can keep up with. None may be refused.
func (l *lossyTopic) publish(count int) {
	const group = 50
	for n := 1; n <= count; n++ {
		receipt := l.sender.send(l.topic, 0, "read")
		if n%group == 0 || n == count {
			rig.Check(l, l.outcome(receipt, stepTimeout))
			l.awaitReader()
		}
	}
}

// awaitReader waits until the attentive consumer has received the latest message.
func (l *lossyTopic) awaitReader() {
	l.await("the attentive consumer has caught up", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, event := range slices.Backward(l.events) {
			if event.What == Received && event.Flow == l.topic {
				return event.N == l.sender.sent[l.topic]
			}
		}
		return false
	})
}

// overflow publishes messages, and takes a drop as proof of a branch. It reports whether there was one.
func (l *lossyTopic) overflow(count int, b branch) bool {
	time.Sleep(totalsLag) // Which branch drops depends on what the topic's partition knows of the totals.
	dropped := l.watch(overflowed, l.cluster.gateways...)
	l.publish(count)
	reached := dropped()
	if reached {
		l.cluster.reach(b)
	}
	return reached
}

// checkMissed empties the forgotten subscription. Each message must tell exactly how many are missing before it.
func (l *lossyTopic) checkMissed() {
	sub := l.owner.subscribe(l.topic, agent.SubscribeOptions{Durable: l.name("forgotten"), Ack: agent.ClientAck})
	ctx, cancel := context.WithTimeout(l.Context(), stepTimeout)
	defer cancel()
	for l.lastRead < l.sender.sent[l.topic] {
		m, err := sub.Receive(ctx)
		rig.Check(l, err)
		n := arrival(m, Received, l.owner.Name(), "forgotten").N
		if n != l.lastRead+1+m.Missed {
			l.Errorf("message %d came after %d, and says that %d were missed", n, l.lastRead, m.Missed)
		}
		l.lastRead = n
	}
	rig.Check(l, sub.Ack(ctx))
	rig.Check(l, sub.Close(ctx))
}
