package queue

import "time"

// maxGroupCommitWait bounds the wait for more calls, however slow the store is.
const maxGroupCommitWait = 4 * time.Millisecond

// groupCommit makes a turn wait briefly for the senders that the previous turn gave receipts to.
// Their next messages arrive in a burst. If the first few had a commit to themselves, the rest
// would wait for two commits. The wait lasts at most as long as that second commit would.
type groupCommit struct {
	expected int // the number of calls that the turn waits for
	deadline time.Time
	timer    *time.Timer
	waited   time.Duration // in this turn
}

// expect prepares the next turn's wait. It is called after each commit, with the time that the commit took.
func (g *groupCommit) expect(calls int, commitTime time.Duration) {
	g.expected = calls
	g.deadline = time.Now().Add(min(commitTime, maxGroupCommitWait))
}

// nextCall returns the next call for a turn that has run callsSoFar, or nil if the turn should end.
func (e *Engine) nextCall(callsSoFar int) func() {
	run := e.calls.next()
	if run != nil {
		return run
	}
	g := &e.groupCommit
	// While bulk work rests (see scheduler.go), the expected calls are mostly ones that this turn would not run.
	if callsSoFar >= g.expected || !e.turn.sync || e.calls.resting {
		return nil
	}
	began := time.Now()
	wait := g.deadline.Sub(began)
	if wait <= 0 {
		return nil
	}
	g.timer.Reset(wait)
	defer func() {
		g.timer.Stop()
		g.waited += time.Since(began)
	}()
	for e.calls.inbox.Len() == 0 {
		select {
		case <-e.calls.inbox.Ready:
		case <-g.timer.C:
			return nil
		}
	}
	return e.calls.next()
}
