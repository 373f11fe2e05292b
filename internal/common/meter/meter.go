// Package meter makes a package's Prometheus metrics, and reads counters back, so that
// a server can report its totals to another without counting anything twice.
package meter

import (
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// Sum adds up the counters. It passes over those that are nil.
func Sum(counters ...prometheus.Counter) (sum uint64) {
	for _, c := range counters {
		var m dto.Metric
		if c != nil && c.Write(&m) == nil {
			sum += uint64(m.GetCounter().GetValue())
		}
	}
	return sum
}
