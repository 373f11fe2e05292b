package e2e

import (
	"context"
	"errors"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestAStoppedAgentCostsBoundedMemoryAndHoldsUpNobody(t *testing.T) {
	t.Parallel()
	d, ctx := startTiers(t, "--gateway.link-backlog", "4MiB"), rig.Context(t)
	stopped := listen(d, &wire.Claims{Name: "stopped"})
	d.Connect("well", testbed.Echo)
	a := d.Connect("a", nil)
	rig.Check(t, stopped.Cmd.Process.Signal(syscall.SIGSTOP))
	before := d.Gateway.Metric("process_resident_memory_bytes")

	// Offer it 400 MiB, in both non-persistent ways, between requests to another Agent.
	m, waits := &agent.Message{Body: make([]byte, 512<<10)}, 0
	for range 400 {
		short, cancel := context.WithTimeout(ctx, time.Millisecond)
		if errors.Is(a.Notify(short, "stopped", m), agent.ErrTimeout) {
			waits++
		}
		cancel()
		short, cancel = context.WithTimeout(ctx, time.Millisecond)
		_, _ = a.Request(short, "stopped", m)
		cancel()
		_, err := a.Request(ctx, "well", nil)
		rig.Check(t, err)
	}
	if _, err := a.Request(ctx, "stopped", m); !errors.Is(err, agent.ErrBusy) {
		t.Errorf("a request to the stopped Agent: %v, want ErrBusy", err)
	}
	grown := d.Gateway.Metric("process_resident_memory_bytes") - before
	t.Logf("the gateway grew by %.0f MiB", grown/(1<<20))
	if grown > 100<<20 || waits < 390 {
		t.Errorf("memory is not bounded; %d notifications waited for credit", waits)
	}
}

func TestDeadSocketsAreFreed(t *testing.T) {
	t.Parallel()
	d := startTiers(t, "--gateway.ping", "300ms", "--gateway.register-timeout", "2s")
	rig.Eventually(t, "the login servers have joined", func() bool { return d.Gateway.Metric("mooring_gateway_links") == 2 })
	baseline := d.Gateway.Metric("process_open_fds")
	fleet := d.Command("mooring", "simulate", "60", "--server", d.Addr["balancer"]).Start()
	for range 60 {
		silent, err := net.Dial("tcp", d.Gateway.Ready["gateway"])
		rig.Check(t, err)
		defer silent.Close()
	}
	rig.Eventually(t, "they hold descriptors", func() bool { return d.Gateway.Metric("process_open_fds") >= baseline+60 })
	rig.Check(t, fleet.Cmd.Process.Signal(syscall.SIGSTOP))
	rig.Eventually(t, "descriptors are back at their baseline", func() bool { return d.Gateway.Metric("process_open_fds") <= baseline+2 }) // the store may have opened a file
	if idle := d.Gateway.Metric(`mooring_gateway_links_closed_total{reason="idle"}`); idle < 60 {
		t.Errorf("%v links were closed as idle, want 60", idle)
	}
}
