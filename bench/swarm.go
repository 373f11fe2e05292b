//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// perProcess is the most Agents in one process. Each takes up to three file descriptors.
const perProcess = 5000

// A swarm is a large number of complete Agents, with their default settings, in child processes.
type swarm struct {
	size  int
	parts processes
}

// A swarmConfig is what the benchmark first sends to each process of a swarm.
type swarmConfig struct {
	Balancer string
	Tokens   []string
	NoLogin  bool
}

// A swarmStatus is what such a process reports from then on.
type swarmStatus struct {
	Connected   int64 // Agents that have a connection to a gateway
	LoggedIn    int64 // Agents that have a login session
	Disconnects int64 // connections lost so far
	Reached     int64 // messages received so far
}

// startSwarm returns once every Agent has a connection and, unless noLogin is set, a login session.
func (r *round) startSwarm(ctx context.Context, m *mooring, size int, noLogin bool) (*swarm, error) {
	s := &swarm{size: size}
	for first := 0; first < size; first += perProcess {
		config := swarmConfig{Balancer: m.Balancer, NoLogin: noLogin}
		for i := first; i < min(first+perProcess, size); i++ {
			t, err := m.key.Issue(&wire.Claims{Name: named("to", i)}, time.Now())
			if err != nil {
				return nil, err
			}
			config.Tokens = append(config.Tokens, t.Text())
		}
		p, err := r.startRole("swarm", nil)
		if err != nil {
			return nil, err
		}
		s.parts = append(s.parts, p)
		if err := json.NewEncoder(p.in).Encode(config); err != nil {
			return nil, err
		}
		started := int64(first + len(config.Tokens))
		ready := func(now swarmStatus) bool { return now.Connected == started && (noLogin || now.LoggedIn == started) }
		if err := s.await(ctx, ready); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *swarm) count() (sum swarmStatus, err error) {
	for _, p := range s.parts {
		var part swarmStatus
		if err := p.control("", &part); err != nil {
			return sum, err
		}
		sum.Connected += part.Connected
		sum.LoggedIn += part.LoggedIn
		sum.Disconnects += part.Disconnects
		sum.Reached += part.Reached
	}
	return sum, nil
}

func (s *swarm) await(ctx context.Context, done func(swarmStatus) bool) error {
	return await(ctx, func() error {
		now, err := s.count()
		if err == nil && !done(now) {
			err = fmt.Errorf("of %d Agents: %+v", s.size, now)
		}
		return err
	})
}

// checkReachable sends each Agent a message, and fails unless all of them arrive.
func (s *swarm) checkReachable(ctx context.Context, r *round, m *mooring) error {
	caller, err := r.connect(ctx, m, 1, sender)
	if err != nil {
		return err
	}
	return checkReachable(ctx, caller[0], s.size, func() int64 {
		now, _ := s.count() // if a process has died, the count stays too low
		return now.Reached
	})
}

// runSwarm is the main function of one process of a swarm.
func runSwarm() int {
	in := json.NewDecoder(os.Stdin)
	var config swarmConfig
	if err := in.Decode(&config); err != nil {
		log.Fatal(err)
	}
	debug.SetGCPercent(400) // real terminals would not share the server's cores at all
	var connected, loggedIn, disconnects, reached atomic.Int64
	handlers := map[string]agent.Handler{"*": func(context.Context, *agent.Message) (*agent.Message, error) {
		reached.Add(1)
		return nil, nil
	}}
	go func() { // this goroutine and the Agents end with the process
		var connecting errgroup.Group
		connecting.SetLimit(64)
		for _, t := range config.Tokens {
			var hasConnection, hasSession bool
			onChange := func(status agent.Status) {
				if hasConnection && status.Gateway == "" {
					disconnects.Add(1)
				}
				setCounted(&connected, &hasConnection, status.Gateway != "")
				setCounted(&loggedIn, &hasSession, status.State == agent.Heartbeating)
			}
			connecting.Go(func() error {
				_, err := agent.Connect(context.Background(), agent.Config{
					Server: config.Balancer, Token: t, NoLogin: config.NoLogin, Handlers: handlers, OnChange: onChange,
				})
				return err
			})
		}
		if err := connecting.Wait(); err != nil {
			log.Fatal(err)
		}
	}()
	serveControl(in, func() any {
		return swarmStatus{
			Connected: connected.Load(), LoggedIn: loggedIn.Load(), Disconnects: disconnects.Load(), Reached: reached.Load(),
		}
	})
	return 0
}

// setCounted sets a flag, and keeps total equal to the number of flags that are set.
func setCounted(total *atomic.Int64, flag *bool, now bool) {
	if now && !*flag {
		total.Add(1)
	} else if *flag && !now {
		total.Add(-1)
	}
	*flag = now
}

// restart measures the time from a gateway's SIGTERM until every Agent is connected to the restarted gateway.
func restart(ctx context.Context, r *round) (figures, error) {
	m := newMooring(setup{tls: true})
	if err := r.startUDPTiers(m); err != nil {
		return nil, err
	}
	gateway, at, err := r.startTier(m.key, "gateway", "--balancers="+m.Balancer)
	if err != nil {
		return nil, err
	}
	m.gateways = []string{at.Gateway}
	s, err := r.startSwarm(ctx, m, r.scaled(idleConnections), false)
	if err != nil {
		return nil, err
	}
	before, err := s.count()
	if err != nil {
		return nil, err
	}

	began := time.Now()
	swarmCPU := s.parts.cpu()
	gateway.end(syscall.SIGTERM)
	stopped := time.Since(began)
	gateway, _, err = r.startTier(m.key, "gateway", "--balancers="+m.Balancer, "--gateway.port="+port(at.Gateway))
	if err != nil {
		return nil, err
	}
	started := time.Since(began)
	finish, err := r.profile(processes{gateway}, s.parts...)
	if err != nil {
		return nil, err
	}
	all := int64(s.size)
	err = s.await(ctx, func(now swarmStatus) bool { return now.Disconnects-before.Disconnects >= all && now.Connected == all })
	found := figures{
		"seconds": time.Since(began).Seconds(), "stopped": stopped.Seconds(), "started": started.Seconds(),
		"cpu-seconds": processes{gateway}.cpu().Seconds(), "client-cpu-seconds": (s.parts.cpu() - swarmCPU).Seconds(),
	}
	if err := errors.Join(err, finish()); err != nil {
		return nil, err
	}
	return found, s.checkReachable(ctx, r, m)
}
