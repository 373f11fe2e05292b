package partition

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/meter"
	"github.com/mooring/mooring/pkg/wire"
)

type metrics struct {
	engines                       *queue.Metrics
	owned, orphans, pending, logs prometheus.Gauge
	taken, lost, forwarded        prometheus.Counter
	refusals                      *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	set := meter.NewSet(registry, "mooring_partition_")
	return &metrics{
		engines:   queue.NewMetrics(registry),
		owned:     set.Gauge("owned", "Partitions that this gateway serves."),
		orphans:   set.Gauge("orphans", "Partitions whose owner this gateway cannot reach."),
		pending:   set.Gauge("pending_bytes", "Calls that wait for an owner's answer."),
		logs:      set.Gauge("log_bytes", "About how much the logs of this gateway's partitions take on each replica."),
		taken:     set.Counter("taken_total", "Partitions that this gateway has claimed."),
		lost:      set.Counter("lost_total", "Partitions that this gateway gave up because it was fenced or a write failed."),
		forwarded: set.Counter("letters_total", "Outbox entries that another partition has received."),
		refusals: set.Counters("refused_total", "Sends and transactions that were refused before they reached a partition.",
			"reason", wire.Code_CODE_BUSY.Label()),
	}
}

// observe updates the gauges. It runs on Run's goroutine.
func (m *metrics) observe(q *Queues) {
	owners := make(map[*gateway]float64)
	for _, r := range q.routes {
		owners[r.owner]++
	}
	m.owned.Set(owners[q.self])
	m.orphans.Set(owners[nil])
	var logs int64
	for i := range q.servers {
		if s := q.servers[i].Load(); s != nil {
			logs += s.journal.Size()
		}
	}
	m.logs.Set(float64(logs))
	m.pending.Set(float64(q.pendingBytes))
}
