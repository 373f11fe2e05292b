package queue

import (
	"sync/atomic"
	"time"
)

// The budget bounds each kind of work in one turn, so that no call waits long. One unit is
// about the work of storing or delivering one small message.
const (
	minBudget = 64
	maxBudget = 2048
)

const (
	// targetWorkTime is how long a turn may work even if its commit is faster than that.
	targetWorkTime = time.Millisecond
	// contendedWorkTime takes its place while the Engine is contended; see scheduler.go.
	contendedWorkTime = 250 * time.Microsecond
)

// A budgetController fits the budget to the machine and to the current kind of work. Every call
// waits for the turn before its own, so turns should be short. But each turn also costs a
// commit, so on a slow disk a turn may work for as long as its commit takes.
type budgetController struct {
	units atomic.Int64 // CallCapacity reads it from other goroutines.
	// fastestCommit estimates what a synced commit takes when it is small and nothing is in its way.
	fastestCommit time.Duration
}

// noteSyncedCommit lets fastestCommit follow a faster commit at once, and slower ones gradually.
func (b *budgetController) noteSyncedCommit(took time.Duration) {
	if b.fastestCommit == 0 || took < b.fastestCommit {
		b.fastestCommit = took
	} else {
		b.fastestCommit = min(took, b.fastestCommit+b.fastestCommit/32+1)
	}
}

// adjust sets the next turn's budget. It is given the units of work that the last turn did,
// the time that they took, and the time that a turn is allowed to work.
func (b *budgetController) adjust(work int, workTime, allowed time.Duration) {
	budget := b.units.Load()
	switch {
	case int64(work) < budget/2: // The budget did not limit this turn, so its length says nothing.
	case workTime > allowed:
		budget = max(budget*int64(allowed)/int64(workTime), budget/2, minBudget)
	default:
		budget = min(budget+budget/8, maxBudget)
	}
	b.units.Store(budget)
}

// adjustContended is adjust for a contended Engine. busyTime is workTime plus what the commit took beyond the fastest one.
func (b *budgetController) adjustContended(work int, workTime, busyTime time.Duration) {
	budget := b.units.Load()
	allowed := max(contendedWorkTime, b.fastestCommit)
	switch {
	case budget <= contendedBudget: // So small a turn is not to blame for a slow commit.
		b.adjust(work, workTime, allowed)
	case int64(work) < budget/2: // A burst of bulk work is to start with short turns.
		b.units.Store(max(budget-budget/8, contendedBudget))
	default:
		b.adjust(work, busyTime, allowed)
	}
}

// turnBudget returns the budget of the current turn.
func (e *Engine) turnBudget() int { return int(e.budget.units.Load()) }

// queueBudget returns one queue's part of a turn, so that a long search holds up no other queue.
func (e *Engine) queueBudget() int { return e.turnBudget() / 4 }
