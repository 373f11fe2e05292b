package tracker

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mooring/mooring/internal/frontend/tracker/kv"
	"github.com/mooring/mooring/pkg/device"
)

type metrics struct {
	connected                                    *prometheus.GaugeVec
	positions, commands, faults, refused, panics *prometheus.CounterVec
}

type protocolMetrics struct {
	connected                               prometheus.Gauge
	published, unpublished, refused, panics prometheus.Counter
	commands, faults                        *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	const prefix = "mooring_devices_"
	with := promauto.With(registry)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, append([]string{"protocol"}, labels...))
	}
	return &metrics{
		connected: with.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + "connected", Help: "Devices that are logged in."}, []string{"protocol"}),
		positions: counters("positions_total", "Positions that were published, or refused by a full queue or disk.", "outcome"),
		commands:  counters("commands_total", "Commands to connected devices that have ended.", "outcome"),
		faults:    counters("faults_total", "Bad input that was passed over.", "kind"),
		refused:   counters("refused_total", "Ids and addresses that allow or networks turned away."),
		panics:    counters("panics_total", "Panics of a protocol, each of which closed one device."),
	}
}

func (m *metrics) of(protocol string) *protocolMetrics {
	label := prometheus.Labels{"protocol": protocol}
	p := &protocolMetrics{
		connected:   m.connected.With(label),
		published:   m.positions.WithLabelValues(protocol, "published"),
		unpublished: m.positions.WithLabelValues(protocol, "refused"),
		refused:     m.refused.With(label),
		panics:      m.panics.With(label),
		commands:    m.commands.MustCurryWith(label),
		faults:      m.faults.MustCurryWith(label),
	}
	for _, outcome := range []string{"answered", "failed", "expired"} {
		p.commands.WithLabelValues(outcome)
	}
	for _, fault := range []device.Fault{
		device.Noise, device.BadCheck, device.Malformed, device.UnknownType, device.Unfinished, device.Stranger, device.Unasked, kv.Full,
	} {
		p.faults.WithLabelValues(string(fault))
	}
	return p
}
