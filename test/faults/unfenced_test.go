//go:build linux

package faults

import (
	"os"
	"testing"
	"time"
)

// TestTheCheckerCatchesAStoreWithoutFencing builds gateways whose writes to a log have no
// condition, and makes owners carry on after others have taken their place.
func TestTheCheckerCatchesAStoreWithoutFencing(t *testing.T) {
	if os.Getenv("MOORING_UNFENCED") == "" {
		t.Skip("takes minutes, and shows only that the fault run can fail; set MOORING_UNFENCED=1")
	}
	changes := newOverlay(t)
	changes.replace("internal/cluster/journal/journal.go", ", jetstream.WithExpectLastSequence(j.last)", "")
	s := startCluster(t, setup{changes: changes})
	s.awaitService()
	for round := range 6 {
		p := s.gateways[round%len(s.gateways)]
		s.logf("%s is paused", p.name)
		resume := pause(p)
		time.Sleep(8 * time.Second) // longer than a lease
		resume()
		time.Sleep(5 * time.Second)
	}
	history, _ := s.finish() // damaged logs may leave sends waiting for good
	violations := s.check(history)
	for _, v := range violations {
		t.Log(v)
	}
	if len(violations) == 0 {
		t.Error("it found nothing")
	}
}
