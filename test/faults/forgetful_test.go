//go:build linux

package faults

import (
	"os"
	"slices"
	"syscall"
	"testing"
)

// TestTheCheckerCatchesAGatewayThatForgetsSessions builds gateways with two mistakes. They resume no
// session that has subscriptions, and they do not recognise a message with QoS 2 on a later connection.
func TestTheCheckerCatchesAGatewayThatForgetsSessions(t *testing.T) {
	if os.Getenv("MOORING_FORGETFUL") == "" {
		t.Skip("takes a minute, and shows only that the fault run can fail; set MOORING_FORGETFUL=1")
	}
	changes := newOverlay(t)
	changes.replace("internal/broker/queue/session.go", "case change.Resume &&", "case change.Resume && len(s.record.Subscriptions) == 0 &&")
	// Otherwise a client that has missed one CONNACK would resume an empty session, and its lanes would stall.
	changes.replace("internal/broker/queue/session.go", "answer.Resumed = s.record.Resumed", "answer.Resumed = false")
	changes.replace("internal/broker/queue/session_received.go", "c.session.noteReceived(b.PacketID)", "")
	changes.replace("internal/broker/queue/session_received.go", "c.session.noteReceived(id)", "_ = id")
	s := startCluster(t, setup{changes: changes})
	s.awaitService()
	for _, p := range s.gateways {
		s.logf("%s is killed", p.name)
		p.stop(syscall.SIGKILL)
		p.start()
		s.awaitRecovery()
	}
	history, _ := s.finish()
	violations := s.check(history)
	for _, v := range violations {
		t.Log(v)
	}
	for _, promise := range []string{BadSession, Lost, NotOnce} {
		if !slices.ContainsFunc(violations, func(v Violation) bool { return v.Promise == promise }) {
			t.Errorf("it did not find that %s", promise)
		}
	}
}
