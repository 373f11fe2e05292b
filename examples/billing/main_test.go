package main

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestEachCallIsChargedOnceAndABadOneIsSetAside(t *testing.T) {
	key, settings := token.NewKey(), server.DefaultSettings()
	settings.Key, settings.Data, settings.HTTP.Listen = key.Text(), t.TempDir(), "0"
	settings.Balancer.Port, settings.Login.Port, settings.Gateway.Port, settings.Queues.Tries = 0, 0, 0, 1
	cluster, err := server.New(settings, server.All, slog.New(slog.DiscardHandler))
	rig.Check(t, err)
	// background runs work until the function that it returns is called.
	background := func(work func(context.Context) error) func() {
		ctx, stop := context.WithCancel(context.Background())
		done := make(chan error)
		go func() { done <- work(ctx) }()
		return func() { stop(); rig.Check(t, <-done) }
	}
	defer background(cluster.Run)()
	address, ctx := cluster.Addresses().Balancer.String(), rig.Context(t)
	billing, err1 := key.Issue(&wire.Claims{Name: "billing", Shared: true}, time.Now())
	admin, err2 := key.Issue(&wire.Claims{Name: "admin", Admin: true}, time.Now())
	rig.Check(t, errors.Join(err1, err2))

	a, err := agent.Connect(ctx, agent.Config{Server: address, Token: admin.Text()})
	rig.Check(t, err)
	defer a.Close()
	for _, seconds := range []int{95, -1, 60} {
		_, err := a.Send(ctx, "queue:calls", &agent.Message{Properties: map[string]any{"customer": "acme", "seconds": seconds}})
		rig.Check(t, err)
	}
	defer background(func(ctx context.Context) error { return run(ctx, address, billing.Text()) })()

	next := func(sub *agent.Subscription) *agent.Message {
		m, err := sub.Receive(ctx)
		rig.Check(t, err)
		return m
	}
	charges, err1 := a.Subscribe(ctx, "queue:charges", agent.SubscribeOptions{})
	dead, err2 := a.Subscribe(ctx, "queue:dead-letters", agent.SubscribeOptions{})
	rig.Check(t, errors.Join(err1, err2))
	if first, second := next(charges).Text(), next(charges).Text(); first != "acme owes 24 cents" || second != "acme owes 12 cents" {
		t.Errorf("charged %q and %q", first, second)
	}
	if m := next(dead); m.Origin != "queue:calls" || m.Properties["seconds"] != int64(-1) {
		t.Errorf("dead letter %+v", m)
	}
	for m, err := range a.Browse(ctx, "queue:calls", "") {
		t.Errorf("still waiting: %+v, %v", m, err)
	}
}
