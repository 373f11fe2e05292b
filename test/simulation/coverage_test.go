package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// counts says how often each kind of fault, and each of the effects below, has happened.
type counts map[string]int

// The effects that show that the faults reached the code that they are meant to test.
const (
	sawReceipt        = "messages kept"
	sawTransaction    = "transactions committed"
	sawRedelivery     = "messages redelivered"
	sawResend         = "resends recognised"
	sawCertainRefusal = "refusals that rule out an arrival"
	sawQueueFull      = "refusals with ErrQueueFull"
	sawDiskFull       = "refusals with ErrDiskFull"
	sawBusy           = "refusals with ErrBusy"
	sawTooMuchPending = "refusals at gateway.total-pending"
	sawQuota          = "quotas reached"
	sawRollback       = "refusals with ErrRolledBack"
	sawConflict       = "appends refused by their condition"
	sawLostPartition  = "partitions lost by their owner"
	sawOutbox         = "outbox entries passed between partitions"
	sawCompaction     = "logs compacted"
)

var effects = []string{
	sawReceipt, sawTransaction, sawRedelivery, sawResend, sawQueueFull, sawDiskFull, sawBusy, sawRollback,
	sawCertainRefusal, sawTooMuchPending, sawQuota, sawConflict, sawLostPartition, sawOutbox, sawCompaction,
}

// effectOfMetric names the effects that only a gateway can see.
var effectOfMetric = map[string]string{
	"mooring_gateway_sends_busy_total":  sawTooMuchPending,
	"mooring_queue_quota_reached_total": sawQuota,
	"mooring_queue_resends_total":       sawResend,
	"mooring_partition_lost_total":      sawLostPartition,
	"mooring_partition_letters_total":   sawOutbox,
}

// countMetrics adds the counters of a gateway process that is ending.
func (r *recorder) countMetrics(metrics prometheus.Gatherer) {
	values := r.readMetrics(metrics)
	for name, effect := range effectOfMetric {
		r.count(effect, values[name])
	}
}

// readMetrics returns each counter and gauge by name, summed over its labels.
func (r *recorder) readMetrics(metrics prometheus.Gatherer) map[string]int {
	families, err := metrics.Gather()
	if err != nil {
		r.failf("a gateway's metrics cannot be read: %v", err)
	}
	values := make(map[string]int)
	for _, family := range families {
		for _, m := range family.Metric {
			values[family.GetName()] += int(m.GetCounter().GetValue() + m.GetGauge().GetValue())
		}
	}
	return values
}

func (c counts) add(other counts) {
	for what, n := range other {
		c[what] += n
	}
}

func (c counts) faults() (total int) {
	for _, kind := range faultKinds {
		total += c[kind.name]
	}
	return total
}

// missing returns the kinds of fault and the effects that have not happened.
func (c counts) missing() []string {
	wanted := slices.Clone(effects)
	for _, kind := range faultKinds {
		wanted = append(wanted, kind.name)
	}
	return slices.DeleteFunc(wanted, func(what string) bool { return c[what] > 0 })
}

func (c counts) String() string {
	var text strings.Builder
	for _, what := range slices.Sorted(maps.Keys(c)) {
		fmt.Fprintf(&text, "%8d %s\n", c[what], what)
	}
	return text.String()
}
