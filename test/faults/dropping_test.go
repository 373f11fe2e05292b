//go:build linux

package faults

import (
	"os"
	"slices"
	"testing"
)

// TestTheCheckerCatchesAGatewayThatDropsSends builds gateways with two mistakes. Past
// gateway.total-pending they drop a send without an answer, and they take any resend below
// the highest id that they have stored for one that was stored too.
func TestTheCheckerCatchesAGatewayThatDropsSends(t *testing.T) {
	if os.Getenv("MOORING_DROPPING") == "" {
		t.Skip("takes minutes, and shows only that the fault run can fail; set MOORING_DROPPING=1")
	}
	changes := newOverlay(t)
	changes.replace("internal/broker/enqueue.go", "b.metrics.busy.Inc()", "b.metrics.busy.Inc(); if true { return nil }")
	changes.replace("internal/broker/queue/dedup.go", "return false, errOvertaken", "return true, nil")
	changes.replace("internal/broker/queue/dedup.go", "return false, errGap", "return false, nil")
	s := startCluster(t, setup{changes: changes, settings: scaledLimits})
	s.awaitService()
	s.overload(0)
	history, _ := s.finish() // The ordinary load may be left waiting too.
	violations := s.check(history)
	for _, v := range violations {
		t.Log(v)
	}
	for _, promise := range []string{Unanswered, Lost} {
		if !slices.ContainsFunc(violations, func(v Violation) bool { return v.Promise == promise }) {
			t.Errorf("it did not find that %s", promise)
		}
	}
}
