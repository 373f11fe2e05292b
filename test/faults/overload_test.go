//go:build linux

package faults

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/mooring/mooring/pkg/agent"
)

// refusalLimit is how long NATS stays paused at most for each refusal that is expected.
const refusalLimit = 10 * time.Second

// pauseNATS stops all its servers at once. It is safe to call resume more than once.
func (s *labCluster) pauseNATS() (resume func()) {
	for _, p := range s.nats {
		p.signal(syscall.SIGSTOP)
	}
	return sync.OnceFunc(func() {
		for _, p := range s.nats {
			p.signal(syscall.SIGCONT)
		}
	})
}

// overload pauses NATS, and meanwhile sends two gateways more than they may hold for it.
// The third has capacity, and so refuses sends only once it has noticed that NATS is gone.
func (s *labCluster) overload(first int) {
	s.logf("NATS is paused under a burst of large sends")
	s.episode("overload", func(e *episode) {
		swamped := []*process{s.gateway(first), s.gateway(first + 1)}
		third := s.gateway(first + 2)
		b := newBurst(e, swamped, third)
		prober := e.connect("prober", third)
		refusing := e.watch(sendsBusy, swamped...)

		resume := s.pauseNATS()
		defer resume()
		b.start()
		eventually(refusalLimit, refusing)
		probeUntilRefused(prober)
		resume()
		b.finish()
	})
}

// probeUntilRefused sends until the gateway has noticed that NATS is gone. Each message goes to
// a new topic, because one that follows an unanswered send to the same destination has to wait.
func probeUntilRefused(prober *client) {
	e, n := prober.episode, 0
	eventually(refusalLimit, func() bool {
		n++
		err := e.outcome(prober.send(e.name("topic:probe-%d", n), 0), 200*time.Millisecond)
		return errors.Is(err, agent.ErrBusy)
	})
}

// A burst is Agents that each send many large messages at once, to a queue of their own.
type burst struct {
	*episode
	senders []*client
}

// Each gateway's senders together pass gateway.total-pending by half.
const (
	burstSenders  = 3 // for each gateway
	burstMessages = 16
	burstBody     = 64 << 10
)

func newBurst(e *episode, gateways []*process, readerGateway *process) *burst {
	b := &burst{episode: e}
	reader := e.connect("reader", readerGateway)
	for i := range burstSenders * len(gateways) {
		b.senders = append(b.senders, e.connect(fmt.Sprint("burster-", i), gateways[i/burstSenders]))
		reader.consume(b.queue(i))
	}
	return b
}

func (b *burst) queue(sender int) string { return b.name("queue:burst-%d", sender) }

func (b *burst) start() {
	for range burstMessages {
		for i, c := range b.senders {
			c.send(b.queue(i), burstBody, b.queue(i))
		}
	}
}

// finish is called as NATS resumes. It treats the senders in three ways, each of which
// exposes another mistake that a gateway could have made with their messages.
func (b *burst) finish() {
	// The first of each gateway's senders keeps its connection and never resends, so a dropped message stays unanswered.
	const (
		// The second resends messages that its gateway still holds, which must not be doubled.
		reconnectsAtOnce = 1
		// The third resends after a later message was stored, and must get no receipt for a dropped one.
		reconnectsLater = 2
	)
	for i, c := range b.senders {
		if i%burstSenders == reconnectsAtOnce {
			c.network.cut()
		}
	}
	for i, c := range b.senders {
		b.await("a send after the burst is kept", func() bool {
			return b.outcome(c.send(b.queue(i), 0, b.queue(i)), 2*time.Second) == nil
		})
		if i%burstSenders == reconnectsLater {
			c.network.cut()
		}
	}
}
