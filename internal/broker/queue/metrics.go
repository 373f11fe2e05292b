package queue

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/common/meter"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// Metrics add up the work of any number of Engines.
type Metrics struct {
	enqueued, resent, delivered, redelivered, acknowledged, deadLettered prometheus.Counter
	refused, dropped, quotas, sessionsEnded                              *prometheus.CounterVec
	messages, bytes, unacknowledged, deadLetters, queues, halfFullQueues prometheus.Gauge
	retained, retainedBytes, groups, patterns, wills, sessions           prometheus.Gauge
	expiredSubscriptions, willsSent                                      prometheus.Counter
	commits                                                              prometheus.Histogram
}

// metrics are one Engine's part in the Metrics.
type metrics struct {
	*Metrics
	held, halfFull   int64  // its unacknowledged messages, and its queues that are over half full
	groups, patterns int64  // its ordered groups, and the patterns of its durable subscriptions
	reported         gauges // what it has added to each gauge so far
}

// gauges are one Engine's values for the gauges, in the order of the fields in Metrics.
type gauges [12]int64

// NewMetrics creates the metrics, and registers them unless registry is nil.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	set := meter.NewSet(registry, "mooring_queue_")
	return &Metrics{
		enqueued:     set.Counter("kept_total", "Messages put into a queue."),
		resent:       set.Counter("resends_total", "Sends and transactions that were recognised as stored before."),
		delivered:    set.Counter("delivered_total", "Deliveries to consumers."),
		redelivered:  set.Counter("redelivered_total", "Deliveries after a message's first."),
		acknowledged: set.Counter("acknowledged_total", "Messages that a consumer acknowledged."),
		deadLettered: set.Counter("dead_lettered_total", "Messages that became dead letters."),
		refused: set.Counters("refused_total", "Sends and transactions that were refused.", "reason",
			"nobody", "queue_full", "disk_full", "rolled_back", "gap", "forbidden", "invalid", "too_large", "busy", "timeout"),
		dropped: set.Counters("dropped_total", "Persistent messages that were removed without being consumed.", "reason",
			"expired", "overflow", "purged", "removed", "stalled", "undeliverable"),
		quotas: set.Counters("quota_reached_total", "Times that a token name has met one of its quotas.", "quota",
			"queues", "subscriptions", "unacknowledged", "backlog", "retained", "sessions", "session_subscriptions"),
		sessions: set.Gauge("sessions", "Stored sessions of MQTT clients."),
		sessionsEnded: set.Counters("sessions_ended_total", "Stored sessions that ended although their clients had not asked for it.", "reason",
			"full", "expired", "deleted"),
		halfFullQueues: set.Gauge("half_full",
			"Queues, mailboxes, durable subscriptions and sessions that hold over half of what they may, "+
				"unless they were told to drop their oldest."),
		messages:             set.Gauge("messages", "Messages in all queues: the backlog."),
		bytes:                set.Gauge("bytes", "Bytes of content in all queues."),
		unacknowledged:       set.Gauge("unacknowledged", "Messages that consumers hold."),
		deadLetters:          set.Gauge("dead_letters", "Messages in queue:dead-letters."),
		queues:               set.Gauge("queues", "Queues and durable subscriptions."),
		retained:             set.Gauge("retained", "Topics that have a retained value."),
		retainedBytes:        set.Gauge("retained_bytes", "Bytes of content in all retained values."),
		groups:               set.Gauge("groups", "Ordered groups that have messages in a queue."),
		patterns:             set.Gauge("patterns", "Patterns in durable subscriptions."),
		wills:                set.Gauge("wills", "Wills that clients have left, and that have not been sent."),
		willsSent:            set.Counter("wills_sent_total", "Wills that were sent because their clients stayed away."),
		expiredSubscriptions: set.Counter("expired_subscriptions_total", "Durable subscriptions that were deleted because nobody used them."),
		commits:              set.Histogram("commit_seconds", "Time of one group commit.", prometheus.ExponentialBuckets(0.0001, 4, 9)),
	}
}

// countRefusal counts a refused batch. It does nothing if failure is nil.
func (m *metrics) countRefusal(failure *wire.Failure) {
	if failure != nil {
		m.refused.WithLabelValues(failure.Code.Label()).Inc()
	}
}

// updateGauges is called after each turn.
func (e *Engine) updateGauges() {
	m := e.metrics
	deadLetters := e.queues[name.DeadLetters].size.messages
	m.setGauges(gauges{
		e.total.messages, e.total.bytes, m.held, deadLetters, int64(e.countedQueues), m.halfFull,
		e.retained.total.messages, e.retained.total.bytes, m.groups, m.patterns, int64(len(e.wills.byKey)), e.sessions.count,
	})
}

// setGauges replaces this Engine's part of each gauge.
func (m *metrics) setGauges(values gauges) {
	shared := m.Metrics
	for i, gauge := range [...]prometheus.Gauge{
		shared.messages, shared.bytes, shared.unacknowledged, shared.deadLetters, shared.queues, shared.halfFullQueues,
		shared.retained, shared.retainedBytes, shared.groups, shared.patterns, shared.wills, shared.sessions,
	} {
		gauge.Add(float64(values[i] - m.reported[i]))
	}
	m.reported = values
}
