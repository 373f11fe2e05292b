package queue

import (
	"sync/atomic"
	"time"
)

// A budget bounds each kind of work in one turn, so that no call waits long. Its unit is
// about the work of keeping or delivering one small message.
const (
	minBudget = 64
	maxBudget = 2048
)

// shortTurn is how long a turn may work, however quick its commit.
const shortTurn = time.Millisecond

// A pace fits the budget to the machine and to the kind of work at hand. Every call waits for
// the turn before its own, so turns should be short. Each also costs a commit, so on a slow
// disk a turn may work for as long as its commit takes.
type pace struct {
	budget atomic.Int64 // Depth reads it from other goroutines.
}

// learn adjusts the budget after a turn. It is given the units that the turn did, the time
// that they took, and the time that the commit took.
func (p *pace) learn(done int, working, committing time.Duration) {
	budget, allowed := p.budget.Load(), max(shortTurn, committing)
	switch {
	case int64(done) < budget/2: // The budget was not what made it long or short.
	case working > allowed:
		budget = max(budget*int64(allowed)/int64(working), budget/2, minBudget)
	default:
		budget = min(budget+budget/8, maxBudget)
	}
	p.budget.Store(budget)
}

// turnBudget returns the budget of the present turn.
func (e *Engine) turnBudget() int { return int(e.pace.budget.Load()) }

// queueBudget returns one queue's share of a turn, so that a long search holds up no other.
func (e *Engine) queueBudget() int { return e.turnBudget() / 4 }
