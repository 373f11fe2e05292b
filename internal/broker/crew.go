package broker

import (
	"runtime"
	"sync"
)

// maxIdleWorkers is how many stay, with their grown stacks, while there is no work.
const maxIdleWorkers = 16

// A crew runs the guests' Receivers. A goroutine for each frame would grow a new stack
// every time. While guests wait, one more worker is always on its way, so a burst takes
// a few workers, and one that blocks holds up no other guest.
type crew struct {
	workers sync.WaitGroup
	bell    chan struct{} // calls an idle worker

	mu          sync.Mutex
	first, last *Guest // those that wait, linked by behind
	coming      bool   // a worker has been called, and has not yet looked
	idle        int
}

// add has a worker call guest.receive. It does not block.
func (c *crew) add(guest *Guest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.first == nil {
		c.first = guest
	} else {
		c.last.behind = guest
	}
	c.last = guest
	c.summon()
}

func (c *crew) summon() {
	switch {
	case c.coming || c.first == nil:
		return
	case c.idle > 0:
		c.idle--
		c.bell <- struct{}{}
	default:
		if c.bell == nil {
			c.bell = make(chan struct{}, 1)
		}
		c.workers.Go(c.work)
	}
	c.coming = true
}

func (c *crew) work() {
	for served, summoned := 0, true; ; {
		guest, idle := c.next(summoned)
		summoned = guest == nil
		if guest != nil {
			guest.receive()
			served++
			if served%32 == 0 {
				runtime.Gosched() // nothing here waits, and the queues need the processor too
			}
		} else if !idle {
			return
		} else if _, open := <-c.bell; !open {
			return
		}
	}
}

// next returns the guest that has waited longest. If there is none, it says whether the worker is to wait for the bell.
func (c *crew) next(summoned bool) (guest *Guest, idle bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.coming = c.coming && !summoned
	guest = c.first
	if guest != nil {
		c.first, guest.behind = guest.behind, nil
		if c.first == nil {
			c.last = nil
		}
		c.summon()
	} else if idle = c.idle < maxIdleWorkers; idle {
		c.idle++
	}
	return guest, idle
}

// dismiss ends the workers, once all guests have ended.
func (c *crew) dismiss() {
	c.mu.Lock()
	if c.bell != nil {
		close(c.bell)
	}
	c.mu.Unlock()
	c.workers.Wait()
}
