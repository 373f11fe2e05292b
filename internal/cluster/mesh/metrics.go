package mesh

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/common/meter"
)

func (m *Mesh) registerMetrics(registry prometheus.Registerer) {
	set := meter.NewSet(registry, "mooring_mesh_")
	set.GaugeFunc("peers", "Other gateways that are reachable.", func() int64 { return int64(len(m.trunks.Handlers())) })
	set.GaugeFunc("names", "Names that are connected to any reachable gateway.", func() (n int64) {
		for _, s := range m.shards {
			s.mu.RLock()
			n += int64(len(s.newest))
			s.mu.RUnlock()
		}
		return n
	})
	set.GaugeFunc("backlog_bytes", "Non-persistent traffic that is queued for other gateways.", func() (n int64) {
		for _, r := range m.trunks.Handlers() {
			n += int64(r.trunk.Out.Queued())
		}
		return n
	})
	set.CounterFunc("repeats_total", "NATS messages to other gateways that were lost, and sent again.", m.trunks.Retransmitted)
	m.remotesLost = set.Counter("peers_lost_total", "Times that another gateway became unreachable without shutting down.")
}
