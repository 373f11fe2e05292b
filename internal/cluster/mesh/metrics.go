package mesh

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/common/meter"
)

type metrics struct{ lost prometheus.Counter }

func newMetrics(m *Mesh, registry prometheus.Registerer) *metrics {
	set := meter.NewSet(registry, "mooring_mesh_")
	set.GaugeFunc("peers", "Other gateways in reach.", func() int64 { return int64(len(m.allPeers())) })
	set.GaugeFunc("names", "Names with a link on any gateway in reach.", func() (n int64) {
		for i := range m.parts {
			m.parts[i].mu.RLock()
			n += int64(len(m.parts[i].newest))
			m.parts[i].mu.RUnlock()
		}
		return n
	})
	set.GaugeFunc("backlog_bytes", "Live traffic that waits for room on the way to other gateways.", func() (n int64) {
		for _, p := range m.allPeers() {
			n += int64(p.trunk.Out.Queued())
		}
		return n
	})
	set.CounterFunc("repeats_total", "NATS messages to other gateways that were lost, and sent again.", m.trunks.Repeated)
	return &metrics{set.Counter("peers_lost_total", "Times that another gateway went out of reach without a goodbye.")}
}
