// Package meter creates Prometheus metrics with little boilerplate. It also reads counters back,
// so that a server can report its totals to another server without keeping a second set of counts.
package meter

import (
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// Sum returns the total of the counters' values. It skips nil counters.
func Sum(counters ...prometheus.Counter) (sum uint64) {
	for _, c := range counters {
		var m dto.Metric
		if c != nil && c.Write(&m) == nil {
			sum += uint64(m.GetCounter().GetValue())
		}
	}
	return sum
}
