package mesh

import "sync"

// errands are calls that are made in order, by a goroutine that lives while there are
// any. They keep a slow store from holding up a trunk. A store that stays slow loses
// its partition, which bounds them.
type errands struct {
	worker sync.WaitGroup

	mu           sync.Mutex
	waiting      []func()
	busy, closed bool
}

func (e *errands) add(call func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return
	}
	e.waiting = append(e.waiting, call)
	if !e.busy {
		e.busy = true
		e.worker.Go(e.work)
	}
}

// close waits for the calls so far. Later ones are dropped: a report may still be at work on the Fleet.
func (e *errands) close() {
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	e.worker.Wait()
}

func (e *errands) work() {
	for calls := e.take(); len(calls) > 0; calls = e.take() {
		for _, call := range calls {
			call()
		}
	}
}

func (e *errands) take() (calls []func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	calls, e.waiting, e.busy = e.waiting, nil, len(e.waiting) > 0
	return calls
}
