package broker

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/mooring/mooring/internal/codec/meshpb"
)

// BenchmarkRemoteSubscriber measures what a gateway holds for a terminal on another gateway that follows a topic of its own.
func BenchmarkRemoteSubscriber(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	r := &Remote{endpoint: endpoint{broker: new(Broker)}, subscribers: make(map[uint64]*subscriber)}
	before := heap()
	for b.Loop() {
		id := uint64(len(r.subscribers))
		r.onExport(&meshpb.Follow{Id: id, To: fmt.Sprintf("topic:doors/%09d/settings", id)})
	}
	b.ReportMetric((heap()-before)/float64(len(r.subscribers)), "heap-B/subscriber")
	runtime.KeepAlive(r)
}
