package broker

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/common/meter"
	"github.com/mooring/mooring/pkg/wire"
)

type metrics struct {
	messages                         [wire.KindRelay + 1]prometheus.Counter
	patterns                         prometheus.Gauge
	opened, busy, rereads            prometheus.Counter
	closed, refused, dropped, failed *prometheus.CounterVec
	slow                             prometheus.Gauge
}

func newMetrics(b *Broker, registry prometheus.Registerer) *metrics {
	set := meter.NewSet(registry, "mooring_gateway_")
	set.GaugeFunc("links", "Registered connections, of all protocols.", b.registered.Load)
	set.GaugeFunc("online", "Names that have a login session or a connection.", func() int64 {
		all, _ := b.mesh.Online()
		return int64(all)
	})
	set.GaugeFunc("udp_blocked", "Connected terminals that found their UDP blocked.", func() int64 {
		_, blocked := b.mesh.Online()
		return int64(blocked)
	})
	set.GaugeFunc("backlog_bytes", "Notifications that wait for their receivers' credit.", b.heldBytes.Load)
	set.GaugeFunc("disk_full", "1 while sends are refused for want of disk space.", func() int64 {
		if b.queues.CheckSpace() != nil {
			return 1
		}
		return 0
	})

	m := &metrics{
		opened:   set.Counter("links_opened_total", "Connections that registered."),
		busy:     set.Counter("sends_busy_total", "Sends and transactions that were refused because gateway.total-pending was waiting for a stalled store."),
		rereads:  set.Counter("retained_rereads_total", "Times that a subscriber's retained values were read again, because it may have lost a message."),
		patterns: set.Gauge("patterns", "Patterns in the subscriptions of connected clients."),
		slow:     set.Gauge("slow_links", "Clients that non-persistent messages are waiting for."),
		closed: set.Counters("links_closed_total", "Registered connections that closed.", "reason",
			"bye", "cut", "idle", "slow", "protocol", "too_large", "replaced", "refused", "shutdown"),
		refused: set.Counters("links_refused_total", "Connections that ended before they registered.", "reason",
			"refused", "full", "protocol", "too_large", "idle", "cut", "bye"),
		dropped: set.Counters("dropped_total", "Non-persistent messages that were not delivered.", "reason",
			"nobody", "left", "slow", "forbidden", "late", "relay"),
		failed: set.Counters("requests_failed_total", "Requests that ended without a reply.", "reason",
			"nobody", "left", "busy", "handler", "timeout", "forbidden", "invalid", "selector", "queue_full", "disk_full"),
	}
	messages := set.Counters("messages_total", "Messages received.", "kind")
	for kind, label := range map[wire.Kind]string{
		wire.KindNotify: "notify", wire.KindRequest: "request", wire.KindReply: "reply",
		wire.KindKept: "send", wire.KindStaged: "send", wire.KindRelay: "relay",
	} {
		m.messages[kind] = messages.WithLabelValues(label)
	}
	return m
}

func (m *metrics) drop(reason string, count int) {
	m.dropped.WithLabelValues(reason).Add(float64(count))
}
