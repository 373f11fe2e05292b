package mqtt

import (
	"fmt"
	"net"
	"runtime"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

// BenchmarkOfflineSession gives the figures in docs/limits.md: the live heap for each stored session whose client is away.
func BenchmarkOfflineSession(b *testing.B) {
	const sessions = 5000
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = 1
	for _, c := range []struct {
		name    string
		filters []string // ID stands for the client id.
	}{
		{"no subscription", nil},
		{"one topic", []string{"devices/ID/commands"}},
		{"one wildcard", []string{"devices/ID/#"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			d := testbed.Start(b, plainMQTT)
			token := d.Token(testbed.Shared("fleet"))
			before := heapOutsideStore()
			for n := range sessions {
				id := fmt.Sprintf("device-%06d", n)
				conn := rig.Must(net.Dial("tcp", d.Addr["mqtt"])) // Those of d.Dial would stay in memory until the end.
				client := mqttrig.New(b, conn, mqttrig.V5).Connect(mqttrig.Resume(id, token))
				for _, filter := range c.filters {
					client.Subscribe(strings.Replace(filter, "ID", id, 1), 1)
				}
				client.Disconnect()
			}
			b.ReportMetric(float64(heapOutsideStore()-before)/sessions, "B/session-just-left")
			d.Restart()
			b.ReportMetric(float64(heapOutsideStore()-before)/sessions, "B/session-after-restart")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// heapOutsideStore returns the live heap without Pebble's share, which has a fixed bound and would hide the rest.
func heapOutsideStore() (bytes int64) {
	for range 3 { // The profile is up to two collections old.
		runtime.GC()
	}
	count, _ := runtime.MemProfile(nil, false)
	records := make([]runtime.MemProfileRecord, 2*count)
	count, _ = runtime.MemProfile(records, false)
	for _, r := range records[:count] {
		inStore := false
		for _, pc := range r.Stack() {
			inStore = inStore || strings.Contains(runtime.FuncForPC(pc).Name(), "/pebble")
		}
		if !inStore {
			bytes += r.InUseBytes()
		}
	}
	return bytes
}
