//go:build linux

package faults

import (
	"io"
	"strings"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// The series that the run reads, as /metrics writes them.
const (
	droppedAsSlow   = `mooring_gateway_dropped_total{reason="slow"}`
	requestsBusy    = `mooring_gateway_requests_failed_total{reason="busy"}`
	refusedAsFull   = `mooring_gateway_links_refused_total{reason="full"}`
	refusedAsIdle   = `mooring_gateway_links_refused_total{reason="idle"}`
	sendsBusy       = `mooring_gateway_sends_busy_total`
	partitionsOwned = `mooring_partition_owned`
	refusedAsGap    = `mooring_queue_refused_total{reason="gap"}`
	overflowed      = `mooring_queue_dropped_total{reason="overflow"}`
	droppedExpired  = `mooring_queue_dropped_total{reason="expired"}`
	deadLetters     = `mooring_queue_dead_lettered_total`
	resends         = `mooring_queue_resends_total`
)

// metric returns the sum of one series over some gateways.
func (e *episode) metric(series string, gateways ...*process) (sum float64) {
	e.Helper()
	for _, p := range gateways {
		response, err := p.get(strings.Replace(p.health, "/readyz", "/metrics", 1), stepTimeout)
		rig.Check(e, err)
		page, err := io.ReadAll(response.Body)
		response.Body.Close()
		rig.Check(e, err)
		value, found := rig.FindMetric(string(page), series)
		if !found {
			e.Fatalf("%s has no metric %s", p.name, series)
		}
		sum += value
	}
	return sum
}

// watch returns a function that reports whether a counter has risen since this call.
// Counters start again at zero with their gateway, so none of these may restart meanwhile.
func (e *episode) watch(series string, gateways ...*process) (risen func() bool) {
	before := e.metric(series, gateways...)
	return func() bool { return e.metric(series, gateways...) > before }
}

// provoke repeats a step until a gateway's counter rises, and takes that as proof of a branch.
// Several branches share a counter, so the caller must provoke only one of those at a time.
func (e *episode) provoke(b branch, series string, p *process, step func()) {
	const maxSteps = 100
	risen := e.watch(series, p)
	for range maxSteps {
		step()
		if risen() {
			e.cluster.reach(b)
			return
		}
	}
	e.Logf("not reached this time: %s", b)
}
