//go:build linux

package faults

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// TestRollingUpgrade starts the gateways from the program that MOORING_EARLIER_GATEWAY names,
// and replaces them one at a time with this checkout's, under the ordinary load. While the
// versions are mixed it also kills a gateway of each, so that each takes over the other's logs.
func TestRollingUpgrade(t *testing.T) {
	earlier := os.Getenv(earlierVariable)
	if earlier == "" {
		t.Skip("needs the machine to itself; set MOORING_EARLIER_GATEWAY to the absolute path of an earlier release's gateway")
	}
	s := startCluster(t, setup{program: earlier})
	s.awaitService()
	for i, p := range s.gateways {
		s.logf("%s is upgraded", p.name)
		p.stop(syscall.SIGTERM)
		p.args[0] = filepath.Join(s.programs, "gateway")
		p.start()
		s.awaitRecovery()
		if i > 0 {
			continue
		}
		for _, victim := range s.gateways[:2] {
			if took := s.death(victim, false); took > serviceLimit {
				t.Errorf("the limit is %v", serviceLimit)
			}
			s.awaitRecovery()
		}
	}
	s.finishAndCheck()
}
