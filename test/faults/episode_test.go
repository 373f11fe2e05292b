//go:build linux

package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// An episode is a subtest in which clients of its own misbehave or meet a fault, beside the
// ordinary load. They run in the test's process, each tied to one gateway. What they send
// and receive joins the run's history, so the checker holds them to the same promises.
type episode struct {
	*testing.T
	cluster *labCluster
	suffix  string // ends the names of all its clients and queues
	admin   *client

	background sync.WaitGroup // goroutines that end with the subtest's context

	mu      sync.Mutex
	clients []*client
	events  []Event
}

// episode plays one, waits for what its clients are owed, and then removes its queues.
func (s *labCluster) episode(name string, play func(*episode)) {
	s.Run(name, func(t *testing.T) {
		e := &episode{T: t, cluster: s, suffix: fmt.Sprint(".", s.episodes.Add(1))}
		t.Cleanup(e.background.Wait)
		e.admin = e.connectAs(&wire.Claims{Name: e.name("admin"), Admin: true}, s.gateways[0], nil)
		e.clients = nil // The admin outlives the others.
		play(e)
		e.awaitPromises()
		var closing sync.WaitGroup
		for _, c := range e.clients {
			closing.Go(c.close)
		}
		closing.Wait()
		e.deleteQueues()
	})
}

// together plays several episodes at the same time.
func (s *labCluster) together(plays map[string]func(*episode)) {
	var playing sync.WaitGroup
	for name, play := range plays {
		playing.Go(func() { s.episode(name, play) })
	}
	playing.Wait()
}

// name makes the name of a client or a destination unique to the episode.
func (e *episode) name(format string, args ...any) string {
	return fmt.Sprintf(format, args...) + e.suffix
}

func (e *episode) record(event Event) {
	event.Time = time.Now()
	e.cluster.note(event)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.events = append(e.events, event)
}

// eventually reports whether a condition came true within the limit.
func eventually(limit time.Duration, condition func() bool) bool {
	for began := time.Now(); !condition(); time.Sleep(50 * time.Millisecond) {
		if time.Since(began) > limit {
			return false
		}
	}
	return true
}

// await ends the episode as a failure unless a condition comes true.
func (e *episode) await(what string, condition func() bool) {
	e.Helper()
	if !eventually(stepTimeout, condition) {
		e.Fatalf("waited %v in vain until %s", stepTimeout, what)
	}
}

// awaitPromises waits until every send has its answer, and every persistent message has arrived.
// If stepTimeout runs out first, the checker will find the same at the end of the run.
func (e *episode) awaitPromises() {
	eventually(stepTimeout, func() bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		return !slices.ContainsFunc(Check(e.events), func(v Violation) bool { return v.Promise == Lost || v.Promise == Unanswered })
	})
}

// awaitClosed waits until a gateway has closed a client's connection, and notes the reason that `who` gives.
func (e *episode) awaitClosed(who string) {
	e.Helper()
	e.await("the link of "+who+" is closed", func() bool {
		terminal, err := e.admin.Who(e.Context(), who)
		if err != nil || terminal.Left == "" {
			return false
		}
		e.Logf("%s was closed: %s", who, terminal.Left)
		e.cluster.observe(terminal.Left)
		return true
	})
}

// deleteQueues gives back what the episode has taken of the cluster's limits.
func (e *episode) deleteQueues() {
	e.await("its queues are deleted", func() bool {
		ctx, cancel := context.WithTimeout(e.Context(), 10*time.Second)
		defer cancel()
		var deleting errgroup.Group
		for q, err := range e.admin.Queues(ctx) {
			deleting.Go(func() error {
				if err == nil && strings.HasSuffix(q.Name, e.suffix) {
					_, err = e.admin.DeleteQueue(ctx, q.Name)
				}
				return err
			})
		}
		return deleting.Wait() == nil
	})
}

func (e *episode) issue(claims *wire.Claims) string {
	tok, err := e.cluster.key.Issue(claims, time.Now())
	rig.Check(e, err)
	return tok.Text()
}

// connect returns an Agent that uses only the given gateway.
func (e *episode) connect(who string, gateway *process) *client {
	e.Helper()
	return e.connectAs(&wire.Claims{Name: e.name("%s", who)}, gateway, nil)
}

// serve is connect for an Agent with one handler for all that is sent to its name.
func (e *episode) serve(who string, gateway *process, handler agent.Handler) *client {
	e.Helper()
	return e.connectAs(&wire.Claims{Name: e.name("%s", who)}, gateway, map[string]agent.Handler{"*": handler})
}

func (e *episode) connectAs(claims *wire.Claims, gateway *process, handlers map[string]agent.Handler) *client {
	e.Helper()
	ctx, cancel := context.WithTimeout(e.Context(), stepTimeout)
	defer cancel()
	network := &faultyNetwork{host: e.cluster.server}
	a, err := agent.Connect(ctx, agent.Config{
		Gateways: []string{gateway.address(agentPort)}, Dial: network.dial, NoLogin: true,
		Token: e.issue(claims), Handlers: handlers,
	})
	rig.Check(e, err)
	c := &client{Agent: a, episode: e, network: network, sent: make(map[string]int)}
	e.Cleanup(c.close)
	e.clients = append(e.clients, c)
	return c
}
