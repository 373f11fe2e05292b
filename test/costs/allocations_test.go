//go:build !race

// The race detector empties pools at random, so its counts mean nothing.

package costs

import (
	"context"
	"sync"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
)

func TestNotificationsAllocateForARunAndNotForEach(t *testing.T) {
	withAndWithoutTLS(t, func(d *testbed.Deployment) {
		const burst = 5000
		var pending sync.WaitGroup
		count := func(context.Context, *agent.Message) (*agent.Message, error) { pending.Done(); return nil, nil }
		_, err := d.Connect("to", count, reuseMessages).Subscribe(d.Ctx, "topic:news", agent.SubscribeOptions{Handler: count})
		rig.Check(d, err)
		sender, m := d.Connect("from", testbed.Echo, reuseMessages), &agent.Message{Type: "tick", Body: make([]byte, 128)}
		for _, to := range []string{"to", "topic:news"} {
			n := testing.AllocsPerRun(5, func() { // on one processor, so a burst makes long runs
				pending.Add(burst)
				for range burst {
					rig.Check(d, sender.Notify(d.Ctx, to, m))
				}
				pending.Wait()
			})
			if n > burst/4 {
				d.Errorf("%d notifications to %s made %.0f allocations", burst, to, n)
			}
		}
	})
}

func TestARequestAllocatesLittle(t *testing.T) {
	withAndWithoutTLS(t, func(d *testbed.Deployment) {
		d.Connect("echo", testbed.Echo, reuseMessages)
		caller, m := d.Connect("caller", testbed.Echo, reuseMessages), &agent.Message{Body: make([]byte, 128)}
		if n := testing.AllocsPerRun(500, func() {
			_, err := caller.Request(d.Ctx, "echo", m)
			rig.Check(d, err)
		}); n > 35 { // 25, or 33 with TLS
			d.Errorf("a request made %.0f allocations in its caller, the gateway and its handler", n)
		}
	})
}
