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

// NewSet returns a Set that registers its metrics with registry. A nil registry leaves them unregistered.
func NewSet(registry prometheus.Registerer, prefix string) Set {
	return Set{with: promauto.With(registry), prefix: prefix}
}

// Counter creates a counter without labels.
func (s Set) Counter(name, help string) prometheus.Counter {
	return s.with.NewCounter(prometheus.CounterOpts{Name: s.prefix + name, Help: help})
}

// Counters creates a counter with one label. The series of the given label values start at 0,
// because Prometheus's rate function misses the first event of a series that appears with that event.
func (s Set) Counters(name, help, label string, values ...string) *prometheus.CounterVec {
	vec := s.with.NewCounterVec(prometheus.CounterOpts{Name: s.prefix + name, Help: help}, []string{label})
	for _, value := range values {
		vec.WithLabelValues(value)
	}
	return vec
}

// CounterFunc creates a counter whose value comes from read. Each scrape calls read, from any goroutine.
func (s Set) CounterFunc(name, help string, read func() uint64) {
	s.with.NewCounterFunc(prometheus.CounterOpts{Name: s.prefix + name, Help: help}, func() float64 { return float64(read()) })
}

// Gauge creates a gauge without labels.
func (s Set) Gauge(name, help string) prometheus.Gauge {
	return s.with.NewGauge(prometheus.GaugeOpts{Name: s.prefix + name, Help: help})
}

// Gauges creates a gauge with one label. The series of the given label values start at 0.
func (s Set) Gauges(name, help, label string, values ...string) *prometheus.GaugeVec {
	vec := s.with.NewGaugeVec(prometheus.GaugeOpts{Name: s.prefix + name, Help: help}, []string{label})
	for _, value := range values {
		vec.WithLabelValues(value)
	}
	return vec
}

// GaugeFunc creates a gauge whose value comes from read. Each scrape calls read, from any goroutine.
func (s Set) GaugeFunc(name, help string, read func() int64) {
	s.with.NewGaugeFunc(prometheus.GaugeOpts{Name: s.prefix + name, Help: help}, func() float64 { return float64(read()) })
}

// Histogram creates a histogram whose buckets have the given upper bounds.
func (s Set) Histogram(name, help string, buckets []float64) prometheus.Histogram {
	return s.with.NewHistogram(prometheus.HistogramOpts{Name: s.prefix + name, Help: help, Buckets: buckets})
}
