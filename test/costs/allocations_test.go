//go:build !race

// The race detector empties pools at random, so its counts mean nothing.

package costs

import (
	"context"
	"sync"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

func TestNotificationsAllocateForARunAndNotForEach(t *testing.T) {
	withAndWithoutTLS(t, func(s *site) {
		const burst = 5000
		var pending sync.WaitGroup
		count := func(context.Context, *agent.Message) (*agent.Message, error) { pending.Done(); return nil, nil }
		_, err := s.connect("to", count).Subscribe(s.ctx, "topic:news", agent.SubscribeOptions{Handler: count})
		rig.Check(s, err)
		sender, m := s.connect("from", echo), &agent.Message{Type: "tick", Body: make([]byte, 128)}
		for _, to := range []string{"to", "topic:news"} {
			n := testing.AllocsPerRun(5, func() { // on one processor, so a burst makes long runs
				pending.Add(burst)
				for range burst {
					rig.Check(s, sender.Notify(s.ctx, to, m))
				}
				pending.Wait()
			})
			if n > burst/4 {
				s.Errorf("%d notifications to %s made %.0f allocations", burst, to, n)
			}
		}
	})
}

func TestARequestAllocatesLittle(t *testing.T) {
	withAndWithoutTLS(t, func(s *site) {
		s.connect("echo", echo)
		caller, m := s.connect("caller", echo), &agent.Message{Body: make([]byte, 128)}
		if n := testing.AllocsPerRun(500, func() {
			_, err := caller.Request(s.ctx, "echo", m)
			rig.Check(s, err)
		}); n > 35 { // 25, or 33 with TLS
			s.Errorf("a request made %.0f allocations in its caller, the gateway and its handler", n)
		}
	})
}
