package tracker

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/common/meter"
	"github.com/mooring/mooring/internal/frontend/tracker/kv"
	"github.com/mooring/mooring/pkg/device"
)

// metrics are the series of one protocol.
type metrics struct {
	connected                               prometheus.Gauge
	published, unpublished, refused, panics prometheus.Counter
	eventsPublished, eventsRefused          prometheus.Counter
	commands, faults                        *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer, protocol string) *metrics {
	set := meter.NewSet(prometheus.WrapRegistererWith(prometheus.Labels{"protocol": protocol}, registry), "mooring_devices_")
	positions := set.Counters("positions_total", "Positions that were published, or refused by a full queue or disk.", "outcome")
	events := set.Counters("events_total", "Alarms and crossings of geofences that were published, or refused by a full queue or disk.", "outcome")
	m := &metrics{
		eventsPublished: events.WithLabelValues("published"),
		eventsRefused:   events.WithLabelValues("refused"),
		connected:       set.Gauge("connected", "Devices that are logged in."),
		published:       positions.WithLabelValues("published"),
		unpublished:     positions.WithLabelValues("refused"),
		refused:         set.Counter("refused_total", "Ids and addresses that allow or networks turned away."),
		panics:          set.Counter("panics_total", "Panics of a protocol, each of which closed one device."),
		faults:          set.Counters("faults_total", "Bad input that was passed over.", "kind"),
		commands: set.Counters("commands_total", "Commands to connected devices that have ended.",
			"outcome", "answered", "failed", "expired"),
	}
	for _, fault := range []device.Fault{
		device.Noise, device.BadCheck, device.Malformed, device.UnknownType, device.Unfinished, device.Stranger, device.Unasked, kv.Full, overrun,
	} {
		m.faults.WithLabelValues(string(fault))
	}
	return m
}
