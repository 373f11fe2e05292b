package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

// BenchmarkBacklog fills a queue with a million incompressible 1 KiB messages,
// kills the gateway, and then looks for the one match behind them all.
func BenchmarkBacklog(b *testing.B) {
	const depth, later = 1_000_000, 1000
	for b.Loop() {
		d, ctx := startTiers(b), b.Context()
		a := d.Connect("a", nil)
		send := func(wanted bool) *agent.Receipt {
			m := &agent.Message{Body: make([]byte, 1<<10), Properties: map[string]any{"wanted": wanted}}
			rand.Read(m.Body)
			receipt, err := a.Send(ctx, "queue:q", m)
			rig.Check(b, err)
			return receipt
		}
		timed := func(unit string, work func()) {
			began := time.Now()
			work()
			b.ReportMetric(time.Since(began).Seconds(), unit)
		}

		timed("s-fill", func() {
			for range depth {
				send(false)
			}
			rig.Check(b, send(true).Wait(ctx))
		})
		b.ReportMetric(d.Gateway.PeakMiB(), "MiB-filling")
		d.Gateway.Stop(os.Kill)
		timed("s-restart", func() { d.Gateway.Start() })
		if held := d.Gateway.Metric("mooring_queue_messages"); held != depth+1 {
			b.Fatalf("%v messages after the restart", held)
		}

		sub, err := a.Subscribe(ctx, "queue:q", agent.SubscribeOptions{Selector: "wanted"})
		rig.Check(b, err)
		receive := func() {
			if m, err := sub.Receive(ctx); err != nil || m.Properties["wanted"] != true {
				b.Fatalf("received %v, %v", m, err)
			}
		}
		timed("s-first-match", receive)
		timed(fmt.Sprintf("s-next-%d-matches", later), func() {
			for range later {
				send(false)
				send(true)
				receive()
			}
		})
		b.ReportMetric(d.Gateway.PeakMiB(), "MiB-searching")
	}
}
