package gateway

import "iter"

// stacks lends deep stacks, as a pool lends buffers. A guest's Receiver is a new
// goroutine for each frame, which would grow its stack to 16 KiB every time, and
// hold that while it waits for the disk.
type stacks chan *stack

// A stack is a coroutine, so changing to it and back bypasses the scheduler.
type stack struct {
	job    func()
	resume func() (struct{}, bool)
	stop   func()
}

func newStack() *stack {
	s := new(stack)
	s.resume, s.stop = iter.Pull(func(yield func(struct{}) bool) {
		for s.job(); yield(struct{}{}); {
			s.job()
		}
	})
	return s
}

// run calls job on a borrowed stack.
func (spare stacks) run(job func()) {
	var s *stack
	select {
	case s = <-spare:
	default:
		s = newStack()
	}
	s.job = job
	s.resume()
	s.job = nil
	select {
	case spare <- s:
	default:
		s.stop()
	}
}

// release ends the spare stacks, once nothing runs any more.
func (spare stacks) release() {
	for len(spare) > 0 {
		(<-spare).stop()
	}
}
