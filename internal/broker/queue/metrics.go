package queue

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/common/meter"
	"github.com/mooring/mooring/internal/common/name"
)

// Metrics sum up the work of any number of Engines.
type Metrics struct {
	kept, resent, delivered, redelivered, acknowledged, buried prometheus.Counter
	refused, dropped, quotas                                   *prometheus.CounterVec
	messages, bytes, unacknowledged, deadLetters, queues       prometheus.Gauge
	halfFullQueues                                             prometheus.Gauge
	commits                                                    prometheus.Histogram
}

// metrics are one Engine's part in them.
type metrics struct {
	*Metrics
	held, halfFull int64
	shown          gauges // what it has added to each
}

// gauges are the values of the gauges, in the order that show takes them.
type gauges [6]int64

// NewMetrics registers them, unless registry is nil.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	set := meter.NewSet(registry, "mooring_queue_")
	return &Metrics{
		kept:         set.Counter("kept_total", "Messages put into a queue."),
		resent:       set.Counter("resends_total", "Sends and transactions that were recognised as kept before."),
		delivered:    set.Counter("delivered_total", "Deliveries to consumers."),
		redelivered:  set.Counter("redelivered_total", "Deliveries after a message's first."),
		acknowledged: set.Counter("acknowledged_total", "Messages that a consumer acknowledged."),
		buried:       set.Counter("dead_lettered_total", "Messages that ran out of tries."),
		refused: set.Counters("refused_total", "Sends and transactions that were refused.", "reason",
			"nobody", "queue_full", "disk_full", "rolled_back", "gap", "forbidden", "invalid", "too_large", "busy", "timeout"),
		dropped: set.Counters("dropped_total", "Kept messages that ended unconsumed.", "reason", "expired", "overflow", "purged", "stalled"),
		quotas: set.Counters("quota_reached_total", "Times that a token name has met one of its quotas.", "quota",
			"queues", "subscriptions", "unacknowledged", "backlog"),
		halfFullQueues: set.Gauge("half_full", "Queues, mailboxes and durable subscriptions that hold over half of what they may, unless they were told to drop their oldest."),
		messages:       set.Gauge("messages", "Messages in all queues: the backlog."),
		bytes:          set.Gauge("bytes", "Bytes of content in all queues."),
		unacknowledged: set.Gauge("unacknowledged", "Messages that consumers hold."),
		deadLetters:    set.Gauge("dead_letters", "Messages in queue:dead-letters."),
		queues:         set.Gauge("queues", "Queues and durable subscriptions."),
		commits:        set.Histogram("commit_seconds", "Time of one group commit.", prometheus.ExponentialBuckets(0.0001, 4, 9)),
	}
}

func (m *metrics) observe(e *Engine) {
	m.show(gauges{e.total.messages, e.total.bytes, m.held, e.queues[name.DeadLetters].size.messages, int64(e.counted), m.halfFull})
}

func (m *metrics) show(values gauges) {
	for i, gauge := range [...]prometheus.Gauge{m.messages, m.bytes, m.unacknowledged, m.deadLetters, m.queues, m.halfFullQueues} {
		gauge.Add(float64(values[i] - m.shown[i]))
	}
	m.shown = values
}
