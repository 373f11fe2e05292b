package console

import (
	"fmt"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxAgents is more than all calls in progress can hold, which is one each. So a full pool always has an unused Agent to close.
	maxAgents   = maxCalls + maxStreams + maxTransfers + spareAgents
	spareAgents = 56
	// idleTimeout is how long an Agent stays connected after its last use.
	idleTimeout = 15 * time.Minute
)

// An agentPool holds an Agent for each name, role and scope that has called lately. Each Agent's token has
// just that role and scope, and names the caller. The gateway thus decides what a caller may see and do.
type agentPool struct {
	key    *token.Key
	config agent.Config

	mu      sync.Mutex
	entries map[string]*poolEntry
	closed  bool
}

type poolEntry struct {
	agent *lazyAgent
	calls int       // how many hold it
	used  time.Time // when the last call released it
}

// acquire returns the Agent that acts for a caller. It stays in the pool at least until release is called.
func (p *agentPool) acquire(caller *wire.Claims) (_ *lazyAgent, release func(), _ error) {
	claims := &wire.Claims{
		Name: name.Console, Temporary: true, OnBehalfOf: token.Actor(caller),
		Admin: caller.Admin, Role: caller.Role, Scope: caller.Scope,
	}
	id := fmt.Sprintf("%q %s %q", claims.OnBehalfOf, token.RoleName(claims), claims.Scope)

	var evicted []*lazyAgent
	defer func() { closeAll(evicted) }() // after the lock is released, because closing may wait for the gateway
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, nil, errStopping
	}
	entry := p.entries[id]
	if entry == nil {
		if len(p.entries) >= maxAgents {
			oldest := p.longestUnused()
			evicted = p.removeIf(func(e *poolEntry) bool { return e == oldest })
		}
		entry = &poolEntry{agent: newLazyAgent(p.key, p.config, claims)}
		p.entries[id] = entry
	}
	entry.calls++
	return entry.agent, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		entry.calls--
		entry.used = time.Now()
	}, nil
}

// longestUnused returns the entry that no call has held for the longest time. The caller holds p.mu.
func (p *agentPool) longestUnused() (oldest *poolEntry) {
	for _, e := range p.entries {
		if e.calls == 0 && (oldest == nil || e.used.Before(oldest.used)) {
			oldest = e
		}
	}
	return oldest
}

// removeIf takes entries out of the pool, and returns their Agents. The caller holds p.mu.
func (p *agentPool) removeIf(matches func(*poolEntry) bool) (removed []*lazyAgent) {
	for id, e := range p.entries {
		if matches(e) {
			delete(p.entries, id)
			removed = append(removed, e.agent)
		}
	}
	return removed
}

// closeIdle closes the Agents that have been unused for idleTimeout.
func (p *agentPool) closeIdle(now time.Time) {
	p.mu.Lock()
	idle := p.removeIf(func(e *poolEntry) bool { return e.calls == 0 && now.Sub(e.used) > idleTimeout })
	p.mu.Unlock()
	closeAll(idle)
}

func (p *agentPool) close() {
	p.mu.Lock()
	p.closed = true
	all := p.removeIf(func(*poolEntry) bool { return true })
	p.mu.Unlock()
	closeAll(all)
}

func closeAll(agents []*lazyAgent) {
	var closing sync.WaitGroup
	for _, a := range agents {
		closing.Go(a.close)
	}
	closing.Wait()
}
