package trunk

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// Calls is a table of requests that wait for their results. The caller sends each request with
// the number that Add gives it, and the result comes back with the same number.
//
// There are no timers, because a trunk to a silent gateway ends by itself. The table's user
// then either fails the calls with Close, or sends them elsewhere with the help of Each.
//
// The zero value is ready to use, from any goroutine. Callbacks run without the table's lock.
type Calls[Request, Result any] struct {
	mu       sync.Mutex
	pending  map[uint64]call[Request, Result]
	last     uint64 // the number of the newest call
	finished uint64 // FinishThrough has dealt with all calls up to this number
	closed   bool
}

type call[Request, Result any] struct {
	request Request
	done    func(Result)
}

// Add records a request and returns its number. The table calls done exactly once.
// After Close it does so immediately, with the zero Result.
func (c *Calls[Request, Result]) Add(request Request, done func(Result)) (number uint64) {
	c.mu.Lock()
	c.last++
	number = c.last
	closed := c.closed
	if c.pending == nil {
		c.pending = make(map[uint64]call[Request, Result])
	}
	c.pending[number] = call[Request, Result]{request: request, done: done}
	c.mu.Unlock()
	if closed {
		var zero Result
		c.Finish(number, zero)
	}
	return number
}

// Finish gives a call its result, and reports whether that call was pending.
func (c *Calls[Request, Result]) Finish(number uint64, result Result) bool {
	c.mu.Lock()
	found, pending := c.pending[number]
	delete(c.pending, number)
	c.mu.Unlock()
	if pending {
		found.done(result)
	}
	return pending
}

// All is the argument with which FinishThrough finishes every pending call.
const All = ^uint64(0)

// FinishThrough gives the zero Result to all calls up to and including a number, oldest first.
func (c *Calls[Request, Result]) FinishThrough(number uint64) {
	c.mu.Lock()
	first, last := c.finished+1, min(number, c.last)
	c.finished = max(c.finished, last)
	c.mu.Unlock()
	var zero Result
	for n := first; n <= last; n++ {
		c.Finish(n, zero)
	}
}

// Close gives the zero Result to all pending calls, and to all that are added later.
func (c *Calls[Request, Result]) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	var zero Result
	c.Each(func(number uint64, _ Request) { c.Finish(number, zero) })
}

// Each visits the calls that are pending now, oldest first. The visitor may add and finish calls.
func (c *Calls[Request, Result]) Each(visit func(number uint64, request Request)) {
	c.mu.Lock()
	pending := maps.Clone(c.pending)
	c.mu.Unlock()
	for _, number := range slices.Sorted(maps.Keys(pending)) {
		visit(number, pending[number].request)
	}
}

// Gather starts one call for each target. When all have finished, it passes their results
// to done, in the order of the targets. The calls may finish on any goroutine.
func Gather[Target, Result any](targets []Target, start func(Target, func(Result)), done func([]Result)) {
	results := make([]Result, len(targets))
	var finished atomic.Int64
	for i, target := range targets {
		start(target, func(result Result) {
			results[i] = result
			if finished.Add(1) == int64(len(results)) {
				done(results)
			}
		})
	}
	if len(targets) == 0 {
		done(nil)
	}
}
