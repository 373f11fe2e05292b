package meter

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// A Set makes metrics whose names share a prefix.
type Set struct {
	with   promauto.Factory
	prefix string
}

// NewSet returns one that registers its metrics, unless registry is nil.
func NewSet(registry prometheus.Registerer, prefix string) Set {
	return Set{promauto.With(registry), prefix}
}

// Counter makes one without labels.
func (s Set) Counter(name, help string) prometheus.Counter {
	return s.with.NewCounter(prometheus.CounterOpts{Name: s.prefix + name, Help: help})
}

// Counters makes one for each value of a label. Those given start at 0, since rate misses
// the first event of a series that appears with it.
func (s Set) Counters(name, help, label string, values ...string) *prometheus.CounterVec {
	vec := s.with.NewCounterVec(prometheus.CounterOpts{Name: s.prefix + name, Help: help}, []string{label})
	for _, value := range values {
		vec.WithLabelValues(value)
	}
	return vec
}

// CounterFunc makes one that calls read at each scrape, from any goroutine.
func (s Set) CounterFunc(name, help string, read func() uint64) {
	s.with.NewCounterFunc(prometheus.CounterOpts{Name: s.prefix + name, Help: help}, func() float64 { return float64(read()) })
}

// Gauge makes one without labels.
func (s Set) Gauge(name, help string) prometheus.Gauge {
	return s.with.NewGauge(prometheus.GaugeOpts{Name: s.prefix + name, Help: help})
}

// Gauges is like Counters.
func (s Set) Gauges(name, help, label string, values ...string) *prometheus.GaugeVec {
	vec := s.with.NewGaugeVec(prometheus.GaugeOpts{Name: s.prefix + name, Help: help}, []string{label})
	for _, value := range values {
		vec.WithLabelValues(value)
	}
	return vec
}

// GaugeFunc is like CounterFunc.
func (s Set) GaugeFunc(name, help string, read func() int64) {
	s.with.NewGaugeFunc(prometheus.GaugeOpts{Name: s.prefix + name, Help: help}, func() float64 { return float64(read()) })
}

// Histogram makes one with the given upper bounds.
func (s Set) Histogram(name, help string, buckets []float64) prometheus.Histogram {
	return s.with.NewHistogram(prometheus.HistogramOpts{Name: s.prefix + name, Help: help, Buckets: buckets})
}
