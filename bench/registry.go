//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	registrySize = 200_000
	// The history is small, so that the round writes several times as much as it may hold.
	registryHistory = 64 << 20
	auditShare      = registryHistory / 4
	// busyCommands is how many commands one terminal gets among those of all others, so that its history fills a page.
	busyCommands   = 2000
	queriesPerKind = 20
)

func registeredName(i int) string { return fmt.Sprintf("customer-%d/door-%06d", i%10, i) }

// registry measures queries to a gateway with a large registry, and a full audit trail.
func registry(ctx context.Context, r *round) (figures, error) {
	m, err := r.startMooring(setup{tls: true}, fmt.Sprint("--fleet.history-bytes=", registryHistory))
	if err != nil {
		return nil, err
	}
	admin, err := m.admin(ctx)
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	registrations := make([]*wire.Registration, r.scaled(registrySize))
	for i := range registrations {
		registrations[i] = &wire.Registration{Name: registeredName(i), Labels: map[string]string{
			"site": fmt.Sprint("site-", i%500), "model": fmt.Sprint("m", i%4), "floor": fmt.Sprint(i % 30),
		}}
	}
	began := time.Now()
	if _, err := admin.Register(ctx, registrations...); err != nil {
		return nil, err
	}
	found := figures{"import": float64(time.Since(began).Microseconds()) / 1000}
	if err := fillAuditTrail(ctx, admin, len(registrations)); err != nil {
		return nil, err
	}

	queries := map[string]func() error{
		"indexed": whoQuery(ctx, admin, &wire.WhoFilter{Where: "site = 'site-0' AND NOT online"}),
		"scan":    whoQuery(ctx, admin, &wire.WhoFilter{Where: "floor < 10 AND model IN ('m0', 'm1') AND name LIKE '%door%'"}),
		"sorted":  whoQuery(ctx, admin, &wire.WhoFilter{Where: "registered", Sort: "site", Descending: true}),
		"history": func() error {
			page := new(wire.HistoryPage)
			if err := askGateway(ctx, admin, "history", &wire.HistoryQuery{Name: registeredName(0)}, page); err != nil {
				return err
			}
			if len(page.Records) == 0 {
				return fmt.Errorf("%s has no history", registeredName(0))
			}
			return nil
		},
	}
	for figure, query := range queries {
		var took histogram
		for range queriesPerKind {
			began := time.Now()
			if err := query(); err != nil {
				return nil, err
			}
			took.add(time.Since(began))
		}
		found[figure] = took.at(1)
	}
	// The round has next to no history of another kind.
	audit, err := m.sum("mooring_fleet_history_bytes")
	found["history-size"] = audit / auditShare
	found["peak"] = m.running.memory(peakResident)
	return found, err
}

// fillAuditTrail notifies each terminal twice, in no order, and the first terminal many times in between.
func fillAuditTrail(ctx context.Context, admin *agent.Agent, terminals int) error {
	const batch = 1000
	for i := range 2 * terminals {
		to := registeredName(rand.N(terminals))
		if i%max(2*terminals/busyCommands, 1) == 0 {
			to = registeredName(0)
		}
		if err := admin.Notify(ctx, to, &agent.Message{Type: fmt.Sprint("unlock-", i)}); err != nil {
			return err
		}
		if i%batch == 0 { // A query waits for the records so far, so that none is dropped.
			query := &wire.HistoryQuery{Name: to, Limit: 1}
			if err := askGateway(ctx, admin, "history", query, new(wire.HistoryPage)); err != nil {
				return err
			}
		}
	}
	return nil
}

// whoQuery returns a function that gets the first page of a search, with its count.
func whoQuery(ctx context.Context, admin *agent.Agent, filter *wire.WhoFilter) func() error {
	return func() error {
		page := new(wire.WhoPage)
		if err := askGateway(ctx, admin, "who", &wire.WhoQuery{Filter: filter}, page); err != nil {
			return err
		}
		if len(page.Terminals) == 0 || page.Matching < uint64(len(page.Terminals)) {
			return fmt.Errorf("%q gives %d terminals of %d", filter.Where, len(page.Terminals), page.Matching)
		}
		return nil
	}
}

func askGateway(ctx context.Context, a *agent.Agent, operation string, query, answer proto.Message) error {
	body, err := proto.Marshal(query)
	if err != nil {
		return err
	}
	reply, err := a.Request(ctx, name.Gateway, &agent.Message{Type: operation, Body: body})
	if err != nil {
		return err
	}
	return proto.Unmarshal(reply.Body, answer)
}
