package server

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

// runAll runs every tier until the test ends.
func runAll(t *testing.T) (*token.Key, Addresses) {
	key, settings := token.NewKey(), DefaultSettings()
	settings.Data, settings.Key, settings.HTTP.Listen = t.TempDir(), key.Text(), "0"
	settings.Balancer.Port, settings.Login.Port, settings.Gateway.Port = 0, 0, 0
	s := rig.Must(New(settings, All, nil))
	ended := make(chan error)
	go func() { ended <- s.Run(t.Context()) }()
	t.Cleanup(func() { rig.Check(t, <-ended) })
	return key, s.Addresses()
}

func reportWithin(t *testing.T, r *sessionReporter, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := r.Report(ctx, new(serverpb.SessionReport))
	return err
}

func TestALoginServerLeavesAGatewayThatHangs(t *testing.T) {
	t.Parallel()
	key, bound := runAll(t)
	line := rig.NewProxy(t, bound.Gateway.String())
	r := rig.Must(newSessionReporter(key, []string{bound.Balancer.String()}, []string{bound.Gateway.String(), line.Addr()}, true))
	defer func() { rig.Check(t, r.close()) }()
	rig.Check(t, reportWithin(t, r, rig.Timeout))
	line.Stall()
	if err := reportWithin(t, r, 50*time.Millisecond); !errors.Is(err, agent.ErrTimeout) {
		t.Fatalf("through a gateway that hangs, the report ended with %v", err)
	}
	if r.agent != nil {
		t.Fatal("it waits for the link's pings to fail, by when its sessions count as over")
	}
	rig.Check(t, reportWithin(t, r, rig.Timeout))
	if r.agent.Status().Gateway == line.Addr() {
		t.Error("it has gone back to the same gateway")
	}
}

func TestALoginServerFindsItsGatewayAgainWithoutABalancer(t *testing.T) {
	t.Parallel()
	key, bound := runAll(t)
	line := rig.NewProxy(t, bound.Balancer.String())
	r := rig.Must(newSessionReporter(key, []string{line.Addr()}, nil, true))
	defer func() { rig.Check(t, r.close()) }()
	rig.Check(t, reportWithin(t, r, rig.Timeout))

	line.Stall()
	rig.Check(t, r.close()) // as after a report that the gateway's death cut short
	if err := reportWithin(t, r, 50*time.Millisecond); err == nil {
		t.Fatal("it did not ask the balancer first, which may know a better gateway")
	}
	rig.Eventually(t, "the gateway takes a report", func() bool { return reportWithin(t, r, time.Second) == nil })
}
